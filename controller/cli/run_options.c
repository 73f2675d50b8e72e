#include "controller/cli/run_options.h"

#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "controller/cli/engine_flags.h"
#include "controller/engines/replay_time.h"
#include "controller/workload/plan.h"

#define SLOT_UNSET INT64_C(-1)
#define SETTING_TIME_MAX_NS (NS_PER_S * 3600 * 24 * 365)

static const struct usage usage = {
    "weft run",
    "JOBS --hosts N [OPTIONS]",
    "Schedule jobs on a cluster, and re-patch its panel as they come and go. JOBS is a jobs file;\n"
    "a trace of Philly, Gavel, Tiresias, Alibaba, Helios or Acme; or paper:N, for N jobs like\n"
    "those of GADGET's paper.",
    "weft run examples/jobs.yaml --hosts 12 --policy gadget,gadget-sticky,fifo --panel patch-panel",
};

/* Parses each item of a list with commas into the next element, and returns their count. */
static int parse_list(const char *text, parse_fn *parse, void *items, size_t size, size_t most,
                      struct error *err)
{
    for (size_t count = 0; count < most; text++) {
        int length = (int)strcspn(text, ",");
        char item[64];

        snprintf(item, sizeof(item), "%.*s", length, text);
        if (parse(item, (char *)items + size * count++, err) < 0)
            return -EINVAL;
        text += length;
        if (!*text)
            return (int)count;
    }
    return error_input(err, "a longer list than the limit of %zu", most);
}

static int parse_policies(const char *text, void *field, struct error *err)
{
    struct policy_list *list = field;
    int count = parse_list(text, parse_policy, list->policies + list->count,
                           sizeof(*list->policies), RUN_POLICIES_MAX - list->count, err);

    list->count += (size_t)MAX(count, 0);
    return MIN(count, 0);
}

static int parse_gpus(const char *text, void *field, struct error *err)
{
    uint64_t gpus = 0;
    int rc = parse_integer(text, 1, PLAN_GPUS_PER_HOST_MAX, &gpus, err);

    *(uint32_t *)field = (uint32_t)gpus;
    return rc;
}

static int parse_gpu_counts(const char *text, void *field, struct error *err)
{
    struct gpu_counts *kinds = field;
    int count =
        parse_list(text, parse_gpus, kinds->gpus, sizeof(*kinds->gpus), SITE_KINDS_MAX, err);

    kinds->count = (uint32_t)MAX(count, 0);
    return MIN(count, 0);
}

static int check_transport(const char *text, void *unused, struct error *err)
{
    (void)unused;
    if (strcmp(text, "dpdk") != 0)
        return error_input(err, "jobs share one daemon, so their transport is dpdk");
    return 0;
}

#define FLAG(name, parser, member, value_name, text) \
    SETTING(name, parser, struct run_options, member, .value = (value_name), .help = (text))

static const struct setting cluster_table[] = {
    FLAG("hosts", parse_hosts, site.hosts, "N", "in the cluster"),
    FLAG("gpus-per-host", parse_gpu_counts, site.kinds, "N", "(1); a list such as 1,2,4,8 repeats"),
    FLAG("fabric", parse_text, fabric, "FABRIC", "share this fixed fabric, in place of a panel"),
    FLAG("limit", parse_positive, limit, "N", "take only the first N jobs"),
    FLAG("load", parse_number, load, "F", "divide the arrival times by this (1)"),
    {0},
};

static const struct setting policy_table[] = {
    FLAG("policy", parse_policies, policies, "LIST",
         "of gadget (the default), gadget-sticky, exact, fifo, drf, las"),
    FLAG("slot", parse_time, slot_ns, "TIME", "between chances to move jobs (by the jobs' length)"),
    FLAG("restart", parse_time, restart_ns, "TIME", "that a job needs to start or resume (0s)"),
    FLAG("tune", parse_bool, tune, NULL,
         "tune each job's system settings as it starts: see 'weft tune'"),
    STORE_ROW(struct run_options),
    {0},
};

static const struct setting engine_table[] = {
    FLAG("engine", parse_engine, engine.ops, "NAME", "model (the default), sim, or live"),
    FLAG("transport", check_transport, engine, "NAME", "dpdk"),
    FLAG("dilation", parse_dilation, engine.options.dilation, "N|auto",
         "live: slow the fabric N times so that this machine keeps up (auto)"),
    FLAG("shrink", parse_factor, shrink, "F",
         "run iterations with 1/F of their bytes and compute, and count F times their time"),
    FLAG("check", parse_bool, engine.options.check, NULL,
         "sim: carry and check data, as live always does"),
    FLAG("relay-latency", parse_latency, costs.relay_latency_ns, "TIME",
         "sim, model: added at each relaying host (0)"),
    FLAG("reduce-rate", parse_rate, costs.reduce_rate_bps, "RATE",
         "sim, model: how fast a host reduces (unlimited)"),
    FLAG("json", parse_bool, json, NULL, "print one JSON object"),
    HTML_ROW(struct run_options),
    TIMELINE_ROW(struct run_options),
    {0},
};

static int check_combination(const struct run_options *options, struct error *err)
{
    const struct fabric_options *fabric = &options->site.options;
    const struct panel_settings *panel = &fabric->settings.panel;

    if (!options->site.hosts && !options->fabric)
        return error_input(err, "say how many --hosts the cluster has");
    if (options->store && !options->tune)
        return error_input(err, "--store is for --tune, which is not given");
    if (options->load == 0 || options->slot_ns == 0)
        return error_input(err, "--load and --slot must be above 0");
    if (MAX(options->slot_ns, options->restart_ns) > SETTING_TIME_MAX_NS)
        return error_input(err, "--slot and --restart are at most a year");
    if (fabric->traffic_path && !options->fabric)
        return error_input(err, "each job brings its own traffic, so --traffic needs --fabric");
    if (options->fabric && (panel->kind || panel->lookahead || panel->switch_ns != LATENCY_UNSET ||
                            panel->link_up_ns != LATENCY_UNSET))
        return error_input(err, "a fixed --fabric is never re-patched, so it has no panel");
    return check_engine_flags(&options->engine, &options->costs, err);
}

int run_options_parse(int argc, char **argv, struct run_options *options, struct error *err)
{
    const struct flag_group groups[] = {
        {"The cluster and its jobs", cluster_table, options},
        {"How to decide", policy_table, options},
        {"How to run it", engine_table, options},
        {"Fabric options", fabric_option_table, &options->site.options},
        {0},
    };

    *options = (struct run_options){
        .load = 1,
        .site = {.kinds = {{1}, 1}, .options = COMMAND_FABRIC_OPTIONS},
        .slot_ns = SLOT_UNSET,
        .engine = {&model_engine, {.iterations = 1}},
        .shrink = 1,
    };

    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (argc - first != 1)
        return error_input(err, "name one JOBS: see 'weft run --help'");
    if (check_combination(options, err) < 0)
        return -EINVAL;
    options->jobs = argv[first];
    options->slot_ns = MAX(options->slot_ns, 0);
    options->engine.options.seed = options->site.options.seed;
    return options->policies.count || parse_policies("gadget", &options->policies, err) == 0
               ? 1
               : -EINVAL;
}
