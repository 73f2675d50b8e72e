#include "tests/support/installed.h"

/*
 * It goes through links to the build folder, because the log that meson writes in it is what
 * `ninja uninstall` reads.
 */
const char *install(void)
{
    struct outcome outcome =
        run("set -e; mkdir -p build/meson-{logs,private}; built='%s'; "
            "shopt -s extglob\n ln -st build \"$built\"/!(meson-*); "
            "ln -st build/meson-private \"$built\"/meson-private/*; "
            "meson install -C build --no-rebuild --quiet --destdir \"$PWD/root\" >&2; "
            "pc=$(find \"$PWD/root\" -name weft.pc); ln -s \"${pc%%/*}\" pkgconfig; "
            "sed -i \"s|^prefix=|&$PWD/root|\" \"$pc\"; "
            "printf %%s \"$(pkg-config --variable=prefix \"$pc\")\"",
            WEFT_BUILD_DIR);

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    return outcome.out;
}

const char *with_installed(const char *prefix, const char *script)
{
    return format_text(
        "export prefix='%s'; export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$PWD/pkgconfig "
        "WEFT_DIR=$PWD/d XDG_STATE_HOME=$PWD/state; trap 'weft down 2>/dev/null || :' EXIT; "
        "set -eo pipefail; %s",
        prefix, script);
}

const char *run_installed(const char *prefix, const char *script)
{
    struct outcome outcome = run("%s", with_installed(prefix, script));

    cr_assert_eq(outcome.status, 0, "%s\n%s%s", script, outcome.out, outcome.err);
    return outcome.out;
}
