#include "tests/support/json_path.h"

#include <stdlib.h>

json_t *path_value(json_t *value, const char *path)
{
    for (const char *at = path; *at; at += *at == '.') {
        size_t length = strcspn(at, ".");

        value = json_is_array(value) ? json_array_get(value, strtoul(at, NULL, 10))
                                     : json_object_getn(value, at, length);
        cr_assert_not_null(value, "nothing at %s", path);
        at += length;
    }
    return value;
}

const char *path_text(json_t *value, const char *path)
{
    const char *text = json_string_value(path_value(value, path));

    cr_assert_not_null(text, "no text at %s", path);
    return text;
}

double path_number(json_t *value, const char *path)
{
    cr_assert(json_is_number(path_value(value, path)), "no number at %s", path);
    return json_number_value(path_value(value, path));
}
