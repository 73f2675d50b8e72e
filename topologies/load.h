/* From what a user types as FABRIC to a fabric. */
#ifndef TOPOLOGIES_LOAD_H
#define TOPOLOGIES_LOAD_H

#include "topologies/options.h"

/* @p text is a spec or a file's path, and may end in @key=value,... which override @p options. */
int fabric_load(const char *text, const struct fabric_options *options, struct fabric **fabric,
                struct error *err);

/*
 * Applies the options at the end of @p text, and gives the rest as @p name. The caller frees it,
 * after its last use of the options.
 */
int fabric_split(const char *text, struct fabric_options *options, char **name, struct error *err);

#endif
