#include <signal.h>
#include <stdio.h>

#include "base/flags.h"
#include "base/private_folder.h"
#include "controller/cli/commands.h"
#include "controller/daemon/dir.h"
#include "controller/daemon/job.h"
#include "controller/daemon/launch.h"

#define PATIENCE_NS (5 * NS_PER_S)

struct down_options {
    const char *dir;
};

static const struct setting option_table[] = {DAEMON_DIR_ROW(struct down_options), {0}};

static const struct usage usage = {
    .command = "weft down",
    .arguments = "[OPTIONS]",
    .summary = "Stop the daemon. Its fabric stays saved in DIR, for 'weft up'.",
    .example = "weft down --dir /tmp/panel",
};

static int stop(struct daemon_client *client, struct error *err)
{
    int64_t deadline = clock_now() + PATIENCE_NS;

    client->timeout_ns = PATIENCE_NS;
    daemon_call(client, "shutdown", NULL, NULL, err);
    if (client->pid > 0 && process_await_end(client->pid, deadline))
        return 0;
    /* The kernel named this process as the one that serves our socket. Its state is on disk. */
    if (client->pid > 0 && kill(client->pid, SIGKILL) == 0 &&
        process_await_end(client->pid, clock_now() + PATIENCE_NS))
        return 0;
    return error_set(err, ETIMEDOUT, "the daemon (process %d) does not stop", client->pid);
}

int command_down(int argc, char **argv, struct error *err)
{
    struct down_options options = {daemon_default_dir()};
    const struct flag_group groups[] = {{"Options", option_table, &options}, {0}};
    struct daemon_client client;
    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (first < argc)
        return error_input(err, "'weft down' takes no argument: name the directory with --dir");

    int rc = daemon_connect(&client, options.dir, err);

    if (rc == -ENOENT) {
        fprintf(stderr, "weft: no daemon is running in %s\n", options.dir);
        return 0;
    }
    if (rc == 0)
        rc = stop(&client, err);
    if (rc == 0)
        private_folder_sweep(options.dir, JOB_FILE_PATTERN);
    daemon_disconnect(&client);
    return rc;
}
