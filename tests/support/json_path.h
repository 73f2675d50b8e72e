/* These follow a path such as "runs.0.policy" into JSON, and assert that it leads somewhere. */
#ifndef TESTS_SUPPORT_JSON_PATH_H
#define TESTS_SUPPORT_JSON_PATH_H

#include "tests/support/support.h"

json_t *path_value(json_t *value, const char *path);
const char *path_text(json_t *value, const char *path);
double path_number(json_t *value, const char *path);

#endif
