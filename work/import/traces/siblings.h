/* The files in the folder of a given one, among which are the rest of its set. */
#ifndef WORK_IMPORT_TRACES_SIBLINGS_H
#define WORK_IMPORT_TRACES_SIBLINGS_H

#include <stdbool.h>

#include "base/error.h"

struct siblings {
    char **paths; /* of regular files that are not hidden, as `ls -v` orders them */
    size_t count;
    size_t name_at; /* where the name starts, in each path and in the given one */
};

/* There are none if the folder cannot be listed. siblings_free() is safe after any result. */
int siblings_list(const char *path, struct siblings *siblings, struct error *err);
void siblings_free(struct siblings *siblings);

/* The files that are likely to be of the set of @p path, with that one, for the gauge. */
size_t siblings_count_alike(const struct siblings *siblings, const char *path);

/* Less any ".gz". */
bool name_ends_with(const char *name, const char *end);

/* How two names differ if only in their numbers, whether or not one ends in ".gz". */
struct name_change {
    int count;           /* of numbers that differ; -1 if anything else does */
    size_t at;           /* where the last of them starts in the first name */
    unsigned long other; /* and what the second name has there */
};

struct name_change name_compare(const char *name, const char *other);

#endif
