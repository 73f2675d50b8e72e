#include <signal.h>
#include <stdio.h>

#include "base/flags.h"
#include "controller/cli/commands.h"
#include "controller/cli/fabric_argument.h"
#include "controller/engines/replay_time.h"
#include "controller/hosts/hosts.h"
#include "controller/panels/driver.h"
#include "controller/report/json.h"
#include "switchd/client/dir.h"
#include "switchd/client/launch.h"
#include "topologies/unused_flags.h"

struct up_options {
    const char *dir;
    struct testbed *testbed;
    struct hosts_options hosts;
    struct daemon_options daemon;
    struct fabric_options fabric;
};

static const struct setting option_table[] = {
    DAEMON_DIR_ROW(struct up_options),
    SETTING("as", parse_hosts_form, struct up_options, hosts.form, .value = "sockets|netns|vm",
            .help = "hosts are vhost-user sockets in DIR, namespaces or guests (sockets)"),
    TESTBED_ROW(struct up_options),
    SETTING("dilation", parse_factor, struct up_options, daemon.dilation, .value = "N",
            .help = "divides rates and multiplies delays (1)"),
    SETTING("cores", parse_text, struct up_options, daemon.cores, .value = "LIST",
            .help = "run the daemon only on these cores, such as 2-3"),
    SETTING("busy-poll", parse_bool, struct up_options, daemon.busy_poll,
            .help = "the daemon never sleeps: it takes a core, and answers sooner"),
    {0},
};

static const struct setting guest_table[] = {
    SETTING("memory", parse_size, struct hosts_options, memory_bytes, .value = "SIZE",
            .help = "of each guest (512M)"),
    SETTING("cpus", parse_positive, struct hosts_options, cpus, .value = "N",
            .help = "of each guest (1)"),
    SETTING("share", parse_text, struct hosts_options, share, .value = "FOLDER",
            .help = "where what guests write reaches this machine"),
    {0},
};

static const struct usage usage = {
    .command = "weft up",
    .arguments = "[FABRIC] [OPTIONS]",
    .summary = "Start a daemon that emulates FABRIC, and leave it running until 'weft down'.\nWith "
               "no FABRIC, start the one saved in DIR.",
    .example = "weft up ring:4 --rate 25G --dilation 50 --panel mems-3d",
};

static volatile sig_atomic_t unfinished_daemon;

static void abandon(int number)
{
    if (unfinished_daemon > 0)
        kill(unfinished_daemon, SIGTERM);
    signal(number, SIG_DFL);
    raise(number);
}

/* Guests take a while, and a user who gives up on them wants none left running. */
static int start_hosts(const struct up_options *options, pid_t daemon, struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};

    unfinished_daemon = daemon;
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (signal(numbers[i], abandon) == SIG_IGN)
            signal(numbers[i], SIG_IGN);

    int rc = hosts_start(options->dir, &options->hosts, err);

    unfinished_daemon = 0;
    return rc;
}

static int start(const struct up_options *options, struct error *err)
{
    struct daemon_client client;
    json_t *status;
    int rc = daemon_start_detached(&client, options->dir, &options->daemon, err);

    if (rc < 0)
        return rc;
    rc = start_hosts(options, client.pid, err);
    if (rc < 0) {
        daemon_stop(&client, &(struct error){""});
        hosts_clear(options->dir);
    }
    if (rc == 0)
        rc = daemon_call(&client, "status", NULL, &status, err);
    if (rc == 0) {
        json_int_t gpus = report_integer_at(status, "gpus_per_host");

        printf("%lld hosts", report_integer_at(status, "hosts"));
        if (gpus > 1)
            printf(" of %lld GPUs", gpus);
        printf(" and %zu circuits are up in %s, at dilation %g (process %d)\n",
               json_array_size(json_object_get(status, "circuits")), options->dir,
               report_number_at(status, "dilation"), client.pid);
        json_decref(status);
    }
    daemon_disconnect(&client);
    return rc;
}

static int patch_by_hand(const struct up_options *options, struct error *err)
{
    const struct daemon_options *wanted = &options->daemon;
    struct panel_driver panel = {&(struct rank_placement){.testbed = options->testbed}};

    if (fabric_is_on_ethernet(wanted->fabric))
        return error_input(err,
                           "--panel ethernet has nothing to bring up: run a program on it with "
                           "'weft bench FABRIC --panel ethernet --testbed FILE -- COMMAND'");
    if (!wanted->testbed)
        return error_input(err, "--panel external needs --testbed FILE, to know the hosts' ports");
    if (wanted->dilation != 0 || wanted->cores || wanted->busy_poll)
        return error_input(err, "--panel external has no daemon, so no --dilation, --cores or "
                                "--busy-poll");

    int rc = panel_driver_apply(&panel, wanted->fabric, &(struct repatch){0}, err);

    panel_driver_close(&panel);
    if (rc == 0)
        printf("%u hosts and %u circuits are patched and checked\n", wanted->fabric->hosts,
               wanted->fabric->circuit_count);
    return rc;
}

int command_up(int argc, char **argv, struct error *err)
{
    struct up_options options = {.dir = daemon_default_dir(), .fabric = COMMAND_FABRIC_OPTIONS};
    const struct flag_group groups[] = {
        {"Options", option_table, &options},
        {"Guests", guest_table, &options.hosts},
        {"Fabric options", fabric_option_table, &options.fabric},
        {0},
    };
    struct fabric *fabric = NULL;
    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;

    int rc = fabric_argument_load(argv + first, &options.fabric, &fabric, err);

    if (rc == 0 && !fabric)
        rc = fabric_settings_refuse_unused(&options.fabric.settings, err);
    if (rc == 0 && !fabric)
        unused_flags_note_no_fabric("");
    else if (rc == 0)
        unused_flags_note(&(struct flag_uses){.options = &options.fabric,
                                              .names = (const char *const *)argv + first,
                                              .fabrics = &fabric,
                                              .fabric_count = 1,
                                              .changes_daemon = true});
    options.daemon.fabric = fabric;
    options.daemon.testbed = options.testbed;
    if (rc == 0)
        rc = hosts_prepare(&options.hosts, &options.daemon, err);
    if (rc == 0)
        rc = fabric && fabric_is_external(fabric) ? patch_by_hand(&options, err)
                                                  : start(&options, err);
    testbed_free(options.testbed);
    fabric_free(fabric);
    return rc;
}
