#include "tests/support/browser.h"

#include <unistd.h>

#define FLAGS                                                                                 \
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " \
    "--disable-component-update --disable-sync --user-data-dir=profile "                      \
    "--enable-logging=stderr --window-size=1200,900"

struct outcome browse_unchecked(void)
{
    /* Chromium does not start as root with its sandbox. */
    return run("{ cat page.html; echo '<script>'; cat '%s'; echo '</script>'; } >probed.html && "
               "HOME=$PWD chromium " FLAGS " %s --dump-dom \"file://$PWD/probed.html\" >dom 2>log "
               "|| { cat log >&2; exit 1; }; grep CONSOLE log >&2; "
               "printf %%b \"$(sed -n 's/%%/\\\\x/g; s/^<html[^>]*>\\(.*\\)<.html>$/\\1/p' dom)\"",
               WEFT_SOURCE_DIR "/tests/support/page_probe.js",
               geteuid() == 0 ? "--no-sandbox" : "");
}

json_t *browse(void)
{
    struct outcome outcome = browse_unchecked();

    cr_assert_str_empty(outcome.err, "the browser said: %s", outcome.err);

    json_t *seen = json_output(outcome);
    const char *name;
    json_t *part;

    cr_assert_eq(json_array_size(path_value(seen, "slips")), 0, "%s", path_text(seen, "slips.0"));
    cr_assert_eq(json_array_size(path_value(seen, "blemishes")), 0, "%s",
                 path_text(seen, "blemishes.0"));
    cr_assert_eq(json_number_at(seen, "intruders"), 0);
    json_object_foreach (seen, name, part) {
        const char *labels = json_string_value(json_object_get(part, "labels"));

        cr_assert(!labels || strstr(labels, "measured") || strstr(labels, "modelled") ||
                      strstr(labels, "synthetic") || strstr(labels, "input"),
                  "%s has no origin", name);
    }
    return seen;
}
