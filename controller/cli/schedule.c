/* `weft schedule`: writes a collective's schedule as a file, or checks such a file. */
#include "base/flags.h"
#include "base/plain_text.h"
#include "collectives/algorithms/bandwidth.h"
#include "collectives/algorithms/catalog.h"
#include "collectives/algorithms/transfers.h"
#include "collectives/algorithms/verify/schedule_file.h"
#include "controller/cli/commands.h"
#include "controller/engines/replay_time.h"
#include "controller/report/progress.h"
#include "topologies/load.h"
#include "topologies/unused_flags.h"

#define DEFAULT_SIZE_BYTES (UINT64_C(16) << 20)

struct schedule_options {
    struct schedule_request request;
    uint64_t bytes;
    const char *out_path;
    const char *check_path;
};

static const struct setting schedule_flags[] = {
    SETTING("collective", parse_collective, struct schedule_options, request.collective,
            .value = "NAME", .help = "as for 'weft bench' (allreduce)"),
    SETTING("algo", parse_algo, struct schedule_options, request.algo, .value = "NAME",
            .help = "ring, multiring, tree, bfb, forest, hierarchical or auto (auto)"),
    SETTING("size", parse_size, struct schedule_options, bytes, .value = "SIZE",
            .help = "the size to suit; the file runs at any size (16M)"),
    SETTING("root", parse_count, struct schedule_options, request.root, .value = "RANK",
            .help = "of a broadcast or a reduce (0)"),
    SETTING("out", parse_text, struct schedule_options, out_path, .value = "FILE",
            .help = "write it there (standard output); with --check, convert the file"),
    SETTING("check", parse_text, struct schedule_options, check_path, .value = "FILE",
            .help = "prove a file, Weft's or MSCCL's XML, right and fit for FABRIC if given"),
    {0},
};

static const struct usage usage = {
    .command = "weft schedule",
    .arguments = "FABRIC [OPTIONS] | --check FILE [FABRIC]",
    .summary = "Write a collective's schedule as a file to edit, or check such a file.",
    .example = "weft schedule topoopt:12 --algo bfb --size 1K --out bfb.yaml",
};

static int check_file(const struct schedule_options *options, const struct fabric *fabric,
                      struct error *err)
{
    const char *path = options->check_path;
    struct schedule *schedule;
    int rc = schedule_file_load(path, fabric, &schedule, err);

    if (rc < 0)
        return rc;
    printf("%s: a correct %s (ranks: %u, transfers: %ju)\n", plain(path).text,
           collective_name(schedule->collective), schedule->ranks,
           (uintmax_t)transfers_count(schedule));
    if (options->out_path)
        rc = file_write(options->out_path, schedule_file_print, schedule, err);
    schedule_file_free(schedule);
    return rc;
}

static int write_schedule(const struct schedule_options *options, const struct fabric *fabric,
                          struct error *err)
{
    struct schedule_request request = options->request;
    struct routes *routes = routes_create(fabric);
    struct catalog *catalog = routes ? catalog_create(routes, NULL, 0, NULL) : NULL;
    const struct schedule *schedule = NULL;

    request.element_bytes = sizeof(float);
    request.block_elements =
        options->bytes / request.element_bytes / size_blocks(request.collective, fabric->hosts);

    progress_topic("finding the schedule");

    int rc = catalog ? catalog_get(catalog, &request, &schedule, err) : error_no_memory(err);

    progress_clear();
    if (rc == 0)
        rc = options->out_path ? file_write(options->out_path, schedule_file_print, schedule, err)
                               : schedule_file_print(stdout, schedule, err);
    catalog_free(catalog);
    routes_free(routes);
    return rc;
}

int command_schedule(int argc, char **argv, struct error *err)
{
    struct schedule_options options = {.bytes = DEFAULT_SIZE_BYTES};
    struct fabric_options fabric_options = COMMAND_FABRIC_OPTIONS;
    const struct flag_group groups[] = {
        {.title = "Options", .settings = schedule_flags, .target = &options},
        {.title = "Fabric options", .settings = fabric_option_table, .target = &fabric_options},
        {0},
    };
    int first = flags_parse(&usage, groups, argc, argv, err);

    if (first <= 0)
        return first;
    if (options.check_path)
        flags_note_unused("collective algo size root",
                          "--check takes the schedule as its file has it");
    if (!collective_has_root(options.request.collective))
        flags_note_unused("root", "this collective has none");
    if (first == argc && options.check_path) {
        unused_flags_note_no_fabric("");
        return check_file(&options, NULL, err);
    }
    if (first != argc - 1)
        return error_input(err, "give one FABRIC: see 'weft schedule --help'");

    progress_topic("making %s", argv[first]);

    struct fabric *fabric = NULL;
    int rc = fabric_load(argv[first], &fabric_options, &fabric, err);

    progress_clear();
    if (rc == 0)
        unused_flags_note(&(struct flag_uses){.options = &fabric_options,
                                              .names = (const char *const *)argv + first,
                                              .fabrics = &fabric,
                                              .fabric_count = 1});
    if (rc == 0)
        rc = fabric_require_connected(fabric, err);
    if (rc == 0)
        rc = options.check_path ? check_file(&options, fabric, err)
                                : write_schedule(&options, fabric, err);
    fabric_free(fabric);
    return rc;
}
