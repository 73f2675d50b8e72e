/* `weft work`: says what a file of work holds, and converts it. */
#include <string.h>

#include "base/file.h"
#include "base/flags.h"
#include "controller/cli/commands.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "controller/report/work_summary.h"
#include "fabric/graph/settings.h"
#include "work/export/writers.h"
#include "work/import/work_file.h"

struct work_options {
    struct work_request request;
    const char *out_path;
    const char *chakra_prefix;
    bool json;
    uint64_t seed;
};

static const struct setting work_flags[] = {
    SETTING("groups", parse_text, struct work_options, request.groups_path, .value = "FILE",
            .help = "a Chakra trace's groups, as JSON (a file beside it)"),
    SETTING("ranks", parse_hosts, struct work_options, request.ranks, .value = "N",
            .help = "for a file that does not say how many there are"),
    SETTING("out", parse_text, struct work_options, out_path, .value = "FILE",
            .help = "write it as Weft's own work file"),
    SETTING("chakra", parse_text, struct work_options, chakra_prefix, .value = "PREFIX",
            .help = "write PREFIX.RANK.et and PREFIX.groups.json"),
    SETTING("json", parse_bool, struct work_options, json, .help = "print JSON"),
    SETTING("seed", parse_seed, struct work_options, seed, .value = "N",
            .help = "only recorded: nothing here is random (1)"),
    {0},
};

static const struct usage usage = {
    .command = "weft work",
    .arguments = "FILE [OPTIONS]",
    .summary = "Say what a trace or another file of work holds, and convert it.\n"
               "FILE is a Chakra or PyTorch profiler trace, an AICB workload, Weft's own\n"
               "work file, or any traffic. Name a set of files by its folder or by any one.",
    .example = "weft work examples/ddp-trace.json --out ddp.work",
};

static void print_remarks(const struct work_options *options, const struct work_graph *graph)
{
    if (options->request.ranks && options->request.ranks != graph->ranks)
        flags_note_unused("ranks", "the file says how many there are");
    if (options->request.groups_path && strcmp(graph->format, "chakra") != 0)
        flags_note_unused("groups", "only a Chakra trace takes a file of groups");
    work_print_notes(graph, options->request.path);
}

static int write_and_report(const struct work_options *options, const struct work_graph *graph,
                            struct error *err)
{
    progress_topic("writing");

    int rc = options->out_path ? work_write_text(graph, options->out_path, err) : 0;

    if (rc == 0 && options->chakra_prefix)
        rc = work_write_chakra(graph, options->chakra_prefix, err);
    progress_clear();
    if (rc < 0)
        return rc;
    print_remarks(options, graph);
    return work_summary_report(graph, options->request.path, options->json, options->seed, err);
}

int command_work(int argc, char **argv, struct error *err)
{
    struct work_options options = {.seed = RANDOM_DEFAULT_SEED};
    const struct flag_group groups[] = {
        {.title = "Options", .settings = work_flags, .target = &options},
        {0},
    };
    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (first != argc - 1)
        return error_input(err, "give one FILE, or the folder of a set: see 'weft work --help'");
    if (options.out_path && file_check_writable(options.out_path, err) < 0)
        return -EINVAL;
    options.request.path = argv[first];
    progress_topic("reading %s", argv[first]);

    struct work_graph *graph;
    int rc = work_read(&options.request, &graph, err);

    if (rc == 0)
        rc = write_and_report(&options, graph, err);
    work_graph_free(graph);
    return rc;
}
