/* One line of `weft doctor`. */
#ifndef CONTROLLER_HOSTS_FINDING_H
#define CONTROLLER_HOSTS_FINDING_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/macros.h"

enum finding_state {
    FINDING_OK,
    FINDING_NOTE, /* missing, but nothing that was asked for needs it */
    FINDING_FAIL,
};

/* Appends one to a list. The @p remedy, which may be NULL, is left out if all is well. */
void finding_add(json_t *findings, enum finding_state state, const char *topic, const char *remedy,
                 const char *format, ...) PRINTF_LIKE(5, 6);

bool finding_is_failure(const json_t *finding);
void finding_print(FILE *out, const json_t *finding);

#endif
