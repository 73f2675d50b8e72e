/* Weft as `meson install` leaves it, in the scratch folder. */
#ifndef TESTS_SUPPORT_INSTALLED_H
#define TESTS_SUPPORT_INSTALLED_H

#include "tests/support/support.h"

/* Returns the prefix. */
const char *install(void);

/* The script, made to stop at an error, with the installed files first on every path. */
const char *with_installed(const char *prefix, const char *script);

/* Runs such a script, which must succeed, and returns its standard output. */
const char *run_installed(const char *prefix, const char *script);

#endif
