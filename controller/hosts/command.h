/* Putting a command line together, and running one. */
#ifndef CONTROLLER_HOSTS_COMMAND_H
#define CONTROLLER_HOSTS_COMMAND_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Zeroed, it is empty. */
struct command {
    char **words; /* ends with NULL */
    size_t count;
    size_t capacity;
    bool has_failed; /* for lack of memory */
};

void command_add(struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);
void command_add_words(struct command *command, const char *const *words);
void command_free(struct command *command);

/* Whether there is such a program on the PATH. */
bool command_exists(const char *name);

/* Starts @p words on these two descriptors. It is killed if this process ends. */
pid_t command_start(const char *const *words, int input, int output, struct error *err);

/* Runs @p words to the end, with @p input to read and its output on standard error. */
int command_complete(const char *const *words, const char *input, const char *purpose,
                     struct error *err);

#endif
