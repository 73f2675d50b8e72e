/* A traffic matrix in CSV: bytes, with a row for each sender. docs/topologies.md has the rules. */
#ifndef TOPOLOGIES_MATRIX_H
#define TOPOLOGIES_MATRIX_H

#include "base/error.h"
#include "fabric/traffic.h"

/* Adds the matrix's pairs to @p traffic, and sets its hosts. */
int matrix_parse(const char *path, const char *text, struct traffic *traffic, struct error *err);

#endif
