/* Running programs as the ranks of a fabric that is up for one command. */
#ifndef TESTS_SUPPORT_RANKS_H
#define TESTS_SUPPORT_RANKS_H

#include "tests/support/support.h"

#define LIBRARY_PROGRAMS WEFT_BUILD_DIR "/tests/programs/library"

/* Runs a shell command between `weft up FABRIC --dir d` and `weft down`. */
struct outcome run_on_fabric(const char *fabric, const char *command);

/* The same for a bash script that runs once on each host, with $WEFT_RANK set. */
struct outcome run_on_ranks(const char *fabric, const char *script);

/* How many times @p part occurs in @p text. */
int occurrences(const char *text, const char *part);

#endif
