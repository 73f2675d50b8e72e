/* weft plan: how to split a model, make it fit, and patch circuits for its traffic. */
#include "controller/cli/plan.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/flags.h"
#include "base/gauge.h"
#include "base/note.h"
#include "base/system/interrupt.h"
#include "controller/cli/commands.h"
#include "controller/engines/replay_time.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "fabric/graph/fabric_file.h"
#include "fabric/graph/gpus.h"
#include "topologies/generators/specs.h"
#include "topologies/load.h"
#include "topologies/unused_flags.h"
#include "work/import/formats.h"

static const struct setting flag_table[] = {
    SETTING("gpus-per-host", parse_positive, struct plan_flags, gpus_per_host, .value = "N",
            .help = "which share its ports (1)"),
    SETTING("gpu-rate", parse_rate, struct plan_flags, gpu_rate_bps, .value = "RATE",
            .help = "from a GPU to the others in its host (by the device)"),
    SETTING("fabric", parse_text, struct plan_flags, fabric, .value = "FABRIC",
            .help = "plan for this one, with its hosts and GPUs, and find none"),
    SETTING("compare", parse_bool, struct plan_flags, compare,
            .help = "also plan for other fabrics, with their costs"),
    SETTING("out", parse_text, struct plan_flags, out_path, .value = "FILE",
            .help = "write the fabric file there"),
    SETTING("json", parse_bool, struct plan_flags, json,
            .help = "print one JSON object, which --traffic reads"),
    SETTING("csv", parse_bool, struct plan_flags, csv,
            .help = "print a row for each plan and fabric"),
    HTML_ROW(struct plan_flags),
    {0},
};

static const struct usage usage = {
    .command = "weft plan",
    .arguments = "MODEL --hosts N | --fabric FABRIC [OPTIONS]",
    .summary =
        "Split a model over hosts, make it fit, and find the circuits for its traffic. MODEL is a\n"
        "Hugging Face config.json, a PipeDream profile, a trace or other work, or a name such as\n"
        "bert-large, llama3-70b, deepseek-v3, resnet50 or dlrm. What you leave open is searched.\n"
        "Compute, memory and times are modelled.",
    .example =
        "weft plan gpt2-xl --hosts 8 --pp 8 --micro-batch-size 2 --compare --out fabric.yaml",
};

/* The fabrics to compare with. A given one meets only those that are optical. */
static const struct rival {
    const char *kind;
    bool is_found;
    bool pools_ports; /* into one of their whole rate */
    bool equals_cost;
} rivals[PLAN_FABRICS_MAX] = {
    {.kind = "topoopt", .is_found = true},
    {.kind = "switch", .pools_ports = true},
    {.kind = "fattree", .equals_cost = true},
    {.kind = "expander"},
    {.kind = "ring"},
};

/* Every rival trains on the same batch, so that their iterations compare. */
static int plan_rival(const struct plan_result *result, const struct rival *rival,
                      struct plan *plan, struct error *err)
{
    struct plan_request request = result->request;
    struct fabric_settings *settings = &request.fabric_options.settings;
    struct fabric *fabric = NULL;

    progress_topic("planning for %s:%u", rival->kind, request.hosts);
    if (rival->pools_ports) {
        uint32_t degree = settings->degree ?: SPEC_DEFAULT_DEGREE;

        fabric_settings_complete(settings);
        if (__builtin_mul_overflow(settings->rate_bps, degree, &settings->rate_bps))
            settings->rate_bps = RATE_UNLIMITED;
        settings->degree = 1;
    }
    request.fabric_options.equal_cost = rival->equals_cost;

    int rc = rival->is_found ? 0 : plan_load_fabric(&request, rival->kind, &fabric, err);

    request = result->request;
    request.fabric = fabric;
    request.options.batch = (uint32_t)MIN(result->fabrics[0].plan.batch, UINT32_MAX);
    if (rc == 0)
        rc = plan_search(&request, plan, err);
    plan->fabric = fabric ?: plan->fabric;
    return rc;
}

/* A search that stopped at its limit may have missed what a rival's own search has now found. */
static int adopt_if_faster(struct plan_result *result, const struct rival *rival,
                           const struct plan *rival_plan, struct error *err)
{
    struct plan *found = &result->fabrics[result->fabrics[0].is_given].plan;
    struct plan copy = {0};

    if (fabric_of_hosts(rival_plan->fabric)->switches || result->request.options.ring_ports ||
        !rival_plan->fits || rival_plan->iteration_ns >= found->iteration_ns * (1 - PLAN_TIE))
        return 0;

    int rc = plan_rival(result, rival, &copy, err);

    if (rc < 0) {
        plan_free(&copy);
        return rc;
    }
    copy.strategy_count = found->strategy_count;
    copy.priced_count += found->priced_count;
    copy.is_exhaustive &= found->is_exhaustive;
    plan_free(found);
    *found = copy;
    return 0;
}

static double count_searches(const struct plan_result *result)
{
    if (!result->compares)
        return 1;
    return result->fabrics[0].is_given ? PLAN_FABRICS_MAX - 1 : PLAN_FABRICS_MAX;
}

static int compare_rivals(struct plan_result *result, struct error *err)
{
    int rc = 0;

    for (const struct rival *rival = rivals; rc == 0 && rival < rivals + ARRAY_SIZE(rivals);
         rival++) {
        if (result->fabrics[0].is_given ? rival->pools_ports || rival->equals_cost
                                        : rival->is_found)
            continue;

        struct compared_fabric *compared = &result->fabrics[result->fabric_count++];

        compared->name = rival->kind;
        gauge_grant((double)result->fabric_count - 1, 1, count_searches(result));
        rc = plan_rival(result, rival, &compared->plan, err)
                 ?: adopt_if_faster(result, rival, &compared->plan, err);
        if (rc == -EINTR) {
            note_print("interrupted, so %s and any fabric after it are left out", rival->kind);
            plan_free(&compared->plan);
            result->fabric_count--;
            return 0;
        }
    }
    return rc;
}

int plan_job_find(struct plan_job *job, struct error *err)
{
    struct plan_result *result = &job->result;
    struct compared_fabric *found = &result->fabrics[0];

    progress_topic("planning for %s", found->name);
    gauge_begin();
    gauge_grant(0, 1, count_searches(result));

    int rc = plan_search(&result->request, &found->plan, err);

    if (found->is_given)
        found->plan.fabric = (struct fabric *)result->request.fabric;
    if (rc == 0 && !found->plan.fits) {
        result->compares = false;
        result->advice = advice_find(&result->request, &found->plan);
        rc = interrupt_check(err);
    }
    if (rc == 0 && result->compares)
        rc = compare_rivals(result, err);
    for (size_t i = 0; rc == 0 && i < result->fabric_count; i++) {
        struct compared_fabric *compared = &result->fabrics[i];

        compared->cost_usd = round(cost_of_fabric(&result->prices, compared->plan.fabric));
        plan_name_fabric(compared, &result->request);
    }
    gauge_set(1, 1);
    if (rc == 0)
        rc = plan_detail_find(&result->detail, &found->plan, found->plan.fabric, err);
    gauge_end();
    progress_clear();
    return rc;
}

int plan_job_require_fit(const struct plan_job *job, struct error *err)
{
    const struct plan_result *result = &job->result;
    const struct advice *advice = &result->advice;

    if (result->fabrics[0].plan.fits)
        return 0;
    error_format(
        err, "%.200s does not fit: its fullest device is %s short. %s", result->request.model->name,
        plan_format_bytes((double)result->fabrics[0].plan.shortfall_bytes).text,
        advice->count ? "It would fit with"
                      : "No one change makes it fit: try larger devices together with more hosts");
    for (size_t i = 0; i < advice->count; i++) {
        size_t used = strlen(err->text);

        snprintf(err->text + used, sizeof(err->text) - used, "%s %s", i ? "; or" : "",
                 advice->remedies[i]);
    }
    return -ENOSPC;
}

static int print_csv(const struct plan_job *job, struct error *err)
{
    struct error shortfall;
    json_t *plan = plan_summary_json(&job->result);

    if (plan_job_require_fit(job, &shortfall) < 0)
        json_object_set_new(plan, "error", report_text(shortfall.text));

    json_t *rows = plan ? plan_rows_json(plan) : NULL;
    int rc = rows ? 0 : error_no_memory(err);

    plan_print_csv_header(NULL);
    plan_print_csv_rows(rows, NULL);
    json_decref(rows);
    json_decref(plan);
    return rc;
}

static int run_plan(struct plan_job *job, const struct plan_flags *flags, struct error *err)
{
    const struct plan_result *result = &job->result;
    const struct plan *plan = &result->fabrics[0].plan;
    struct report_files files;
    int rc = report_files_open(&files, flags->paths, "plan", flags->fabric_options.seed, err);

    /* Ctrl-C then keeps the fabrics that have been planned for. */
    if (flags->compare)
        interrupt_catch();
    if (rc == 0)
        rc = plan_job_find(job, err);
    if (rc == 0 && plan->fits && flags->out_path)
        rc = fabric_file_write(flags->out_path, plan->fabric, err);
    if (rc == 0 && flags->json)
        rc = plan_print_json(result, err);
    else if (rc == 0 && flags->csv)
        rc = print_csv(job, err);
    else if (rc == 0)
        plan_print_text(result);
    if (rc == 0 && files.page)
        rc = plan_write_page(result, &files, err);
    report_files_close(&files);
    interrupt_raise();
    return rc ?: plan_job_require_fit(job, err);
}

static int check_request(const struct plan_request *request, const struct plan_flags *flags,
                         struct error *err)
{
    const struct fabric_options *options = &request->fabric_options;

    if (!request->hosts)
        return error_input(err,
                           "say how many hosts there are, such as --hosts 8, or give a --fabric");
    if (options->traffic_path)
        return error_input(err, "--traffic is not for plan, which works the traffic out");
    if (!flags->compare && !flags->fabric && (options->equal_cost || options->oversubscribe > 1))
        return error_input(err,
                           "--equal-cost and --oversubscribe are for the fat-tree of --compare");
    if (flags->compare && request->hosts < 2)
        return error_input(err, "--compare needs two hosts or more");
    return 0;
}

/* Optical rivals get the given fabric's links. Too few ports for a choice of wiring are split. */
static void take_links(const struct fabric *fabric, struct fabric_settings *settings)
{
    const struct fabric_settings own = fabric_host_settings(fabric);
    struct fabric_settings usual = *settings;
    double host_bps = 0;

    fabric = fabric_of_hosts(fabric);
    for (uint32_t i = 0; i < fabric->first_out[fabric->hosts]; i++)
        host_bps += (double)fabric->circuits[i].rate_bps / fabric->hosts;
    settings->degree = own.degree < 2 ? SPEC_DEFAULT_DEGREE : own.degree;
    settings->rate_bps = own.rate_bps == RATE_UNLIMITED || host_bps < settings->degree
                             ? own.rate_bps
                             : (uint64_t)fmin(round(host_bps / settings->degree), 0x1p63);
    fabric_settings_complete(&usual);
    if (own.latency_ns != usual.latency_ns)
        settings->latency_ns = own.latency_ns;
    settings->gpu_rate_bps = own.gpu_rate_bps;
}

/* The fabric brings its hosts, its GPUs and their kind. A flag overrides a file's. */
static int load_given(const struct plan_flags *flags, struct plan_request *request,
                      struct device *device, struct fabric **fabric, struct error *err)
{
    struct fabric_options options = request->fabric_options;
    uint32_t asked_hosts = request->hosts;

    options.settings.gpus_per_host = flags->gpus_per_host;
    if (request->options.device)
        options.settings.device = *device;

    int rc = fabric_load(flags->fabric, &options, fabric, err);

    if (rc < 0)
        return rc;
    request->fabric = *fabric;
    request->hosts = fabric_of_hosts(*fabric)->hosts;
    request->gpus_per_host = fabric_gpus_per_host(*fabric);
    if ((*fabric)->of_hosts || (*fabric)->settings.device.name[0])
        *device = fabric_device(*fabric);
    if (device->is_preset)
        request->options.device = NULL;
    take_links(*fabric, &request->fabric_options.settings);
    if (asked_hosts && asked_hosts != request->hosts)
        return error_input(err, "%s has %u hosts, not the %u of --hosts", flags->fabric,
                           request->hosts, asked_hosts);
    return 0;
}

void plan_job_note_unused(const struct plan_job *job, const struct plan_flags *flags)
{
    const struct plan_request *request = &job->result.request;
    struct fabric *given = job->given;
    const struct plan_options *options = &request->options;

    unused_flags_note(&(struct flag_uses){.options = &request->fabric_options,
                                          .names = &flags->fabric,
                                          .fabrics = &given,
                                          .fabric_count = given && !flags->compare,
                                          .plans = true,
                                          .compares = flags->compare,
                                          .writes_fabric = flags->out_path,
                                          .shows_cost = true,
                                          .is_random = true});
    if (request->gpus_per_host == 1 && !given)
        flags_note_unused("gpu-rate", "each host has one GPU");
    if (given && !flags->compare)
        flags_note_unused("ring-ports", "no fabric is laid");
    if (options->tp == 1)
        flags_note_unused("sequence-parallel", "tp is 1");
    if (options->dp == 1 && options->cp <= 1)
        flags_note_unused("zero", "there is one replica");
    if (options->zero.level >= ZERO_GRADIENTS)
        flags_note_unused("bucket", "ZeRO 2 and 3 reduce layer by layer");
}

/* A file may be a pipe, so it is read again only for a trace, whose ranks may follow the hosts. */
static int load_model(struct plan_job *job, const struct plan_flags *flags,
                      const struct plan_job *first, struct error *err)
{
    struct plan_request *request = &job->result.request;
    const struct work_request work = {flags->model, request->fabric_options.groups_path,
                                      request->hosts * request->gpus_per_host,
                                      request->gpus_per_host};
    bool borrows = first && (!first->model->task_graph || !request->hosts ||
                             request->hosts == first->result.request.hosts);
    int rc = borrows ? 0 : model_load_for(&work, &job->model, err);

    if (rc < 0)
        return rc;

    const struct model *model = request->model = borrows ? first->model : job->model;

    if (!request->hosts && model->task_graph)
        request->hosts = DIV_ROUND_UP(model->task_graph->ranks,
                                      model->task_graph->counts_hosts ? 1 : request->gpus_per_host);
    return 0;
}

int plan_job_open(struct plan_job *job, const struct plan_flags *flags, size_t point,
                  const struct plan_job *first, struct error *err)
{
    const struct sweep_point at = sweep_point_at(&flags->lists, point, &flags->fabric_options);
    struct plan_request *request = &job->result.request;
    int rc = 0;

    *job = (struct plan_job){{
        .request = {.device = &job->device,
                    .hosts = at.hosts,
                    .gpus_per_host = MAX(flags->gpus_per_host, 1),
                    .options = flags->options,
                    .fabric_options = at.options,
                    .progress = progress_step},
        .fabrics = {{flags->fabric ?: "topoopt", .is_given = flags->fabric}},
        .fabric_count = 1,
        .compares = flags->compare,
    }};
    if (first) {
        job->device = first->device;
        job->result.prices = first->result.prices;
    } else {
        rc = device_load(flags->options.device, &job->device, err)
                 ?: prices_read(at.options.prices_path, &job->result.prices, err);
    }
    request->fabric_options.settings.gpu_rate_bps = flags->gpu_rate_bps;
    job->device.link_bps = flags->gpu_rate_bps ?: job->device.link_bps;
    if (rc == 0 && flags->fabric)
        rc = load_given(flags, request, &job->device, &job->given, err);
    return rc ?: load_model(job, flags, first, err) ?: check_request(request, flags, err);
}

void plan_job_close(struct plan_job *job)
{
    struct plan_result *result = &job->result;

    if (result->fabrics[0].is_given)
        result->fabrics[0].plan.fabric = NULL;
    plan_detail_free(&result->detail);
    for (size_t i = 0; i < result->fabric_count; i++)
        plan_free(&result->fabrics[i].plan);
    model_free(job->model);
    fabric_free(job->given);
}

int command_plan(int argc, char **argv, struct error *err)
{
    struct plan_flags flags = {.fabric_options = COMMAND_FABRIC_OPTIONS};
    const struct flag_group groups[] = {
        {"Hosts", sweep_hosts_table, &flags.lists},
        {"Options", flag_table, &flags},
        {"The job", plan_option_table, &flags.options},
        {"Fabric options that take lists, with --csv or --json", sweep_fabric_table, &flags.lists},
        {"The plans of a list, side by side", pool_option_table, &flags.pool},
        {"Fabric options", planned_fabric_option_table, &flags.fabric_options},
        {0},
    };
    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (argc - first != 1)
        return error_input(err, "plan takes one MODEL, such as gpt2-xl: see 'weft plan --help'");
    if (flags.json && flags.csv)
        return error_input(err, "give --json or --csv, but not both");
    flags.model = argv[first];
    report_forget_flag("parallel");
    report_forget_flag("launcher");

    int points = sweep_count_points(&flags.lists, err);

    if (points != 1)
        return points < 0 ? points : plan_sweep(&flags, (size_t)points, err);

    progress_topic("reading the input");

    struct plan_job job;
    int rc = plan_job_open(&job, &flags, 0, NULL, err);

    progress_clear();
    if (rc == 0) {
        plan_job_note_unused(&job, &flags);
        flags_note_unused("parallel launcher", "with no list there is one plan");
        rc = run_plan(&job, &flags, err);
    }
    plan_job_close(&job);
    return rc;
}
