#include "tests/support/ranks.h"

struct outcome run_on_fabric(const char *fabric, const char *command)
{
    return run("weft up %s --dir d >&2 || exit; trap 'weft down --dir d >&2' EXIT; "
               "PATH=\"%s:$PATH\"; %s",
               fabric, LIBRARY_PROGRAMS, command);
}

struct outcome run_on_ranks(const char *fabric, const char *script)
{
    scratch_file("rank.sh", script);
    return run_on_fabric(fabric, "weft exec --dir d all -- bash rank.sh");
}

int occurrences(const char *text, const char *part)
{
    int count = 0;

    for (; (text = strstr(text, part)) != NULL; text += strlen(part))
        count++;
    return count;
}
