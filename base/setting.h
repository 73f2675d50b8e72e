/* Named settings. One table serves a command's flags, its help, and the keys of a file. */
#ifndef BASE_SETTING_H
#define BASE_SETTING_H

#include "base/units.h"

/* A table of these ends with {0}. */
struct setting {
    const char *name;
    parse_fn *parse;   /* NULL for a file key that holds a list or a map: see yaml_read_map() */
    size_t offset;     /* of the field in the table's struct */
    const char *value; /* the value's name in --help; NULL for a flag that takes none */
    const char *help;
    char letter; /* the short flag, if any */
};

#define SETTING(key, parser, type, member, ...)                                         \
    {                                                                                   \
        .name = (key), .parse = (parser), .offset = offsetof(type, member), __VA_ARGS__ \
    }

/* Returns the index of the setting called @p name. The error lists the known ones. */
int setting_find(const struct setting *table, const char *name, struct error *err);

int setting_apply(const struct setting *setting, void *target, const char *text, struct error *err);

#endif
