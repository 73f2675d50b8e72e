#include "controller/cli/ctl/ctl.h"

#include <string.h>

#include "base/flags.h"
#include "base/system/interrupt.h"
#include "controller/cli/commands.h"
#include "controller/engines/replay_time.h"
#include "fabric/graph/settings.h"
#include "switchd/client/dir.h"

#define PREFIX "weft ctl "
#define INTERRUPT_CHECK_NS (50 * NS_PER_MS)

static const struct setting option_table[] = {
    DAEMON_DIR_ROW(struct ctl),
    SETTING("json", parse_bool, struct ctl, json, .help = "print the result as JSON"),
    {0},
};

static const struct setting status_table[] = {
    SETTING("reset", parse_bool, struct ctl, reset,
            .help = "afterwards, start peaks and host_limited afresh"),
    {0},
};

static const struct setting top_table[] = {
    SETTING("interval", parse_time, struct ctl, interval_ns, .value = "TIME",
            .help = "between tables, on the wall clock (1s)"),
    SETTING("count", parse_positive, struct ctl, count, .value = "N",
            .help = "stop after this many tables (no end on a terminal, else 1)"),
    {0},
};

static const struct setting change_table[] = {
    SETTING("hosts", parse_text, struct ctl, hosts, .value = "LIST",
            .help = "patch only these hosts, such as h4-h7, as a shard"),
    SETTING("any-ports", parse_bool, struct ctl, any_ports,
            .help = "renumber each host's ports so that fewer circuits move"),
    SETTING("dilation", parse_factor, struct ctl, dilation, .value = "N",
            .help = "change it, while no job runs"),
    SETTING("generation", parse_positive, struct ctl, generation, .value = "N",
            .help = "refuse if these hosts were patched after that generation"),
    SETTING("wait", parse_bool, struct ctl, wait,
            .help = "return only when the panel has finished"),
    {0},
};

#define LIMIT_ROWS                                                                \
    SETTING("count", parse_positive, struct ctl, count, .value = "N",             \
            .help = "stop after this many"),                                      \
        SETTING("duration", parse_time, struct ctl, duration_ns, .value = "TIME", \
                .help = "stop after this long on the wall clock")

static const struct setting limit_table[] = {LIMIT_ROWS, {0}};

static const struct setting capture_table[] = {
    LIMIT_ROWS,
    SETTING("snap", parse_positive, struct ctl, snap_bytes, .value = "N",
            .help = "keep only the first N bytes of each frame; 48 are Weft's header"),
    {0},
};

static const struct action {
    ctl_action_fn *run;
    const struct setting *flags; /* beside those of every action; may be NULL */
    bool takes_fabric;
    int argument_count;
    struct usage usage;
} actions[] = {
    {.run = ctl_status,
     .flags = status_table,
     .usage = {.command = PREFIX "status",
               .arguments = "[OPTIONS]",
               .summary = "Show each circuit's state and what it has carried and dropped.",
               .example = "weft ctl --json status"}},
    {.run = ctl_top,
     .flags = top_table,
     .usage = {.command = PREFIX "top",
               .arguments = "[OPTIONS]",
               .summary = "Show each circuit's use and drops as they change, until Ctrl-C.\n"
                          "With --json, print the last interval alone.",
               .example = "weft ctl top --interval 500ms"}},
    {.run = ctl_apply,
     .flags = change_table,
     .takes_fabric = true,
     .argument_count = 1,
     .usage = {.command = PREFIX "apply",
               .arguments = "FABRIC [OPTIONS]",
               .summary =
                   "Re-patch the running fabric, whole or not at all. Circuits that stay lose "
                   "nothing.\nThe panel stays as it is, unless FABRIC or an option changes it.",
               .example = "weft ctl apply ring:4 --hosts h4-h7 --rate 25G"}},
    {.run = ctl_stage,
     .flags = change_table,
     .takes_fabric = true,
     .argument_count = 1,
     .usage = {.command = PREFIX "stage",
               .arguments = "FABRIC [OPTIONS]",
               .summary = "Check FABRIC against the running daemon, and change no circuit. With "
                          "look-ahead, start to\npatch it on the standby side, so that "
                          "'weft ctl apply' of it is only a flip.",
               .example = "weft ctl stage circulant:8:1,3 --wait"}},
    {.run = ctl_cut,
     .argument_count = 1,
     .usage =
         {.command = PREFIX "cut",
          .arguments = "PORT|HOST|SWITCH [OPTIONS]",
          .summary =
              "Cut the circuit that starts at PORT, or all those of a host or a switch. Ranks, "
              "namespaces\nand guests go round it. The other way of PORT's duplex link stays up.",
          .example = "weft ctl cut h0.1"}},
    {.run = ctl_restore,
     .argument_count = 1,
     .usage = {.command = PREFIX "restore",
               .arguments = "PORT|HOST|SWITCH|all [OPTIONS]",
               .summary = "Undo the cut and the impairment of those circuits.",
               .example = "weft ctl restore h0.1"}},
    {.run = ctl_impair,
     .flags = impairment_table,
     .argument_count = 1,
     .usage = {.command = PREFIX "impair",
               .arguments = "PORT|HOST|SWITCH|all [OPTIONS]",
               .summary = "Impair those circuits, in place of any earlier impairment.",
               .example = "weft ctl impair h0.1 --loss 1% --latency 20us"}},
    {.run = ctl_capture,
     .flags = capture_table,
     .argument_count = 2,
     .usage = {.command = PREFIX "capture",
               .arguments = "PORT FILE [OPTIONS]",
               .summary =
                   "Write the frames that PORT sends and receives to a pcap file, until Ctrl-C.",
               .example = "weft ctl capture h0.1 h0.pcap --count 1000"}},
    {.run = ctl_events,
     .flags = limit_table,
     .usage = {.command = PREFIX "events",
               .arguments = "[OPTIONS]",
               .summary =
                   "Print commits, faults, and clients that come and go, one JSON object a line, "
                   "until Ctrl-C.",
               .example = "weft ctl events --duration 1min"}},
};

static const struct usage ctl_usage = {
    .command = "weft ctl",
    .arguments = "[OPTIONS] ACTION [ARGUMENTS]",
    .summary = "Inspect, re-patch or impair the running fabric. Each action has its own --help.\n\n"
               "  status             each circuit's state and counters\n"
               "  top                each circuit's use and drops, live\n"
               "  apply FABRIC       re-patch the panel, whole or on some hosts\n"
               "  stage FABRIC       check a fabric and, with look-ahead, patch it on standby\n"
               "  cut PORT           cut the circuit from a port such as h0.1, or all of a host's\n"
               "  impair PORT        give it loss, added delay or a lower rate\n"
               "  restore PORT       undo both; 'restore all' does so everywhere\n"
               "  capture PORT FILE  write a port's frames to a file that Wireshark opens\n"
               "  events             print commits, faults and clients as they come",
    .example = "weft ctl apply circulant:8:1,3 --rate 25G",
    .stop_at_argument = true,
};

int ctl_next_event(struct ctl *ctl, int64_t deadline, json_t **event, struct error *err)
{
    json_t *message = NULL;
    int rc = -ETIMEDOUT;

    while (rc == -ETIMEDOUT && !interrupted && clock_now() < deadline)
        rc = daemon_receive(&ctl->client, MIN(deadline, clock_now() + INTERRUPT_CHECK_NS), &message,
                            err);
    *event = json_incref(json_object_get(message, "params"));
    json_decref(message);
    return rc;
}

int ctl_call(struct ctl *ctl, const char *method, json_t *params, json_t **result,
             struct error *err)
{
    int rc = ctl->client.socket < 0 ? daemon_connect(&ctl->client, ctl->dir, err) : 0;

    if (rc == 0)
        return daemon_call(&ctl->client, method, params, result, err);
    json_decref(params);
    return rc;
}

int ctl_report(const struct ctl *ctl, json_t *result, struct error *err, const char *format, ...)
{
    va_list arguments;

    if (ctl->json)
        return report_print(report_join(report_start(ctl->fabric.seed), result), err);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    json_decref(result);
    return 0;
}

static int run_action(struct ctl *ctl, const struct action *action, int argc, char **argv,
                      struct error *err)
{
    const struct usage *usage = &action->usage;
    struct flag_group groups[4] = {0};
    struct flag_group *group = groups;

    if (action->flags)
        *group++ =
            (struct flag_group){"Options", action->flags,
                                action->flags == impairment_table ? (void *)&ctl->impairment : ctl};
    if (action->takes_fabric)
        *group++ = (struct flag_group){"Fabric options", fabric_option_table, &ctl->fabric};
    *group = (struct flag_group){"Options of every action", option_table, ctl};

    int first = flags_parse(usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (argc - first != action->argument_count)
        return error_input(err, "usage: %s %s", usage->command, usage->arguments);

    int rc = action->run(ctl, argv + first, err);

    daemon_disconnect(&ctl->client);
    return rc;
}

int command_ctl(int argc, char **argv, struct error *err)
{
    struct ctl ctl = {.dir = daemon_default_dir(),
                      .client.socket = -1,
                      .fabric = COMMAND_FABRIC_OPTIONS,
                      .impairment.seed = RANDOM_DEFAULT_SEED,
                      .interval_ns = NS_PER_S,
                      .duration_ns = TIME_NEVER};
    const struct flag_group groups[] = {
        {.title = "Options", .settings = option_table, .target = &ctl}, {0}};
    int first = flags_parse(&ctl_usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (first == argc)
        return error_input(err, "name an action, such as status: see 'weft ctl --help'");
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        if (strcmp(argv[first], actions[i].usage.command + strlen(PREFIX)) == 0)
            return run_action(&ctl, &actions[i], argc - first, argv + first, err);
    return error_input(err, "unknown action '%s': see 'weft ctl --help'", argv[first]);
}
