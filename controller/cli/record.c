/* `weft record`: runs a program once, and keeps its work for any fabric. */
#include "base/file.h"
#include "base/flags.h"
#include "base/system/interrupt.h"
#include "controller/cli/commands.h"
#include "controller/engines/program.h"
#include "controller/ranks/fake_tensors.h"
#include "controller/report/json.h"
#include "controller/report/work_summary.h"
#include "fabric/graph/settings.h"
#include "work/export/writers.h"
#include "work/import/work_file.h"

struct record_options {
    struct program program;
    uint32_t ranks;
    const char *out_path;
    struct device device;
    bool every_rank;
    bool json;
    uint64_t seed;
};

static const struct setting record_flags[] = {
    SETTING("ranks", parse_hosts, struct record_options, ranks, .value = "N",
            .help = "how many there are"),
    SETTING("out", parse_text, struct record_options, out_path, .value = "FILE",
            .help = "the work file to write"),
    SETTING("device", parse_gpu_device, struct record_options, device, .value = "NAME|FILE",
            .help = "run PyTorch on fake tensors, and model its compute on this GPU"),
    SETTING("every-rank", parse_bool, struct record_options, every_rank,
            .help = "with --device, run each rank, and not one for each role"),
    SETTING("json", parse_bool, struct record_options, json, .help = "print JSON"),
    SETTING("seed", parse_seed, struct record_options, seed, .value = "N",
            .help = "only recorded: nothing here is random (1)"),
    {0},
};

static const struct usage usage = {
    .command = "weft record",
    .arguments = "--ranks N --out FILE [OPTIONS] -- COMMAND...",
    .summary = "Run COMMAND once for each rank, at full speed, and write its calls, its waits and\n"
               "the compute between them. 'weft bench --traffic FILE' replays that on any fabric.",
    .example = "weft record --ranks 4 --mpi --out stencil.work -- ./stencil",
};

static int record(const struct record_options *options, struct work_graph **graph,
                  struct error *err)
{
    if (options->device.name[0] && options->program.uses_mpi)
        return error_input(err,
                           "--device is for PyTorch on fake tensors, and cannot go with --mpi");
    if (options->device.name[0])
        return record_on_fake_tensors(
            &(struct fake_request){options->program.command, options->ranks, &options->device,
                                   options->every_rank, options->program.timeout_ns},
            graph, err);
    if (options->every_rank)
        flags_note_unused("every-rank", "without --device every rank runs");

    struct program_run run;
    int rc = program_record(&options->program, options->ranks, NULL, NULL, 1, &run, err);

    *graph = run.graph;
    if (rc == 0 && !run.is_recorded)
        return error_set(err, EIO, "cannot record %s: %.600s", options->program.command[0],
                         run.unrecorded.text);
    if (rc == 0)
        program_note_gaps(&run);
    return rc;
}

static int write_and_report(const struct record_options *options, const struct work_graph *graph,
                            struct error *err)
{
    int rc = work_write_text(graph, options->out_path, err);

    if (rc < 0)
        return rc;
    work_print_notes(graph, options->out_path);
    return work_summary_report(graph, options->out_path, options->json, options->seed, err);
}

int command_record(int argc, char **argv, struct error *err)
{
    struct record_options options = {.seed = RANDOM_DEFAULT_SEED};
    const struct flag_group groups[] = {
        {"Options", record_flags, &options},
        {"The program", program_flag_table, &options.program},
        {0},
    };
    int dashes = flags_find_dashes(argc, argv);
    int first = flags_parse(&usage, groups, dashes, argv, err);

    if (first <= 0)
        return first;
    if (first != dashes || dashes + 1 >= argc || !options.ranks || !options.out_path)
        return error_input(err, "give --ranks and --out, then '--' and a command: %s",
                           usage.example);
    if (file_check_writable(options.out_path, err) < 0)
        return -EINVAL;
    options.program.command = (const char *const *)argv + dashes + 1;
    interrupt_catch();

    struct work_graph *graph = NULL;
    int rc = record(&options, &graph, err);

    if (rc == 0)
        rc = write_and_report(&options, graph, err);
    work_graph_free(graph);
    interrupt_raise();
    return rc;
}
