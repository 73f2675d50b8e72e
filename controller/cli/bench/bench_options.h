/* The command line of `weft bench`. */
#ifndef CONTROLLER_CLI_BENCH_BENCH_OPTIONS_H
#define CONTROLLER_CLI_BENCH_BENCH_OPTIONS_H

#include "controller/engines/program.h"
#include "controller/report/files.h"
#include "controller/sweep/lists.h"
#include "controller/sweep/pool.h"

#define BENCH_SIZES_MAX 1024
#define BENCH_ALGOS_MAX 16

struct size_list {
    uint64_t bytes[BENCH_SIZES_MAX];
    size_t count;
};

struct algo_list {
    enum algo algos[BENCH_ALGOS_MAX];
    size_t count;
};

struct bench_options {
    struct fabric_options fabric; /* at the first point of the lists */
    struct sweep_lists lists;
    size_t point_count;
    struct pool_options pool;
    struct engine engine;
    struct host_costs costs;
    struct fault_list faults;
    struct collective_spec spec; /* its algorithm and size come from the lists */
    bool names_collective;
    struct algo_list algos;
    struct size_list sizes;
    uint64_t largest_bytes;
    const char *schedule_path;
    double shrink;
    double compute_scale;
    struct program program;
    bool json;
    bool csv;
    struct report_paths paths;

    char *const *typed_names;
    size_t typed_count;
    /* The caller's: for each fabric that it has made, its name and its point of the lists. */
    const char **fabric_names;
    size_t *fabric_points;
    size_t fabric_count;
};

/* Returns 1, or 0 after --help, or a negative errno. Every list then has at least one entry. */
int bench_options_parse(int argc, char **argv, struct bench_options *options, struct error *err);

/* Makes the fabric at @p index, for @p traffic unless that is NULL. */
int bench_load_fabric(const struct bench_options *options, size_t index,
                      const struct traffic *traffic, struct fabric **fabric, struct error *err);

/* Whether the FABRIC of that name is wired for the work that it is to carry. */
bool bench_is_laid_for_work(const char *name);

/* Once the fabrics are loaded, and a schedule has said which collective it is. */
void bench_options_note_unused(const struct bench_options *options, struct fabric *const *fabrics,
                               bool has_ops);

#endif
