#include "controller/scheduler/policies/linear_program.h"

#include <float.h>
#include <stdlib.h>

#include "base/array.h"

/* The rows are the jobs', two for each class, and then the circuits'. */
static int gpu_row(const struct program *program, uint32_t host)
{
    return (int)(program->round->demand_count + 2 * program->class_of[host]);
}

static int port_row(const struct program *program, uint32_t host)
{
    return gpu_row(program, host) + 1;
}

static int circuit_row(const struct program *program, uint32_t circuit)
{
    return (int)(program->round->demand_count + 2 * program->class_count + circuit);
}

/* A circuit's row counts in shares of its rate. */
static double circuit_share(const struct links *links, uint32_t circuit, double bps)
{
    return bps / (double)links->fabric->circuits[circuit].rate_bps;
}

static void find_classes(struct program *program, uint32_t class_gpus_max)
{
    const struct capacity *capacity = program->round->capacity;

    for (uint32_t host = 0; host < capacity->hosts; host++) {
        struct host_capacity spare = capacity->free[host];
        uint32_t like = capacity->links || spare.gpus > class_gpus_max ? host : 0;

        while (capacity->free[like].gpus != spare.gpus || capacity->free[like].ports != spare.ports)
            like++;
        program->class_of[host] = like < host ? program->class_of[like] : program->class_count++;
    }
}

int program_init(struct program *program, const struct round *round, uint32_t class_gpus_max,
                 struct error *err)
{
    const struct capacity *capacity = round->capacity;
    uint32_t circuits = capacity->links ? capacity->links->fabric->circuit_count : 0;

    *program = (struct program){round, ARRAY_NEW(uint32_t, capacity->hosts), .gain_unit = DBL_MIN,
                                .is_used = ARRAY_NEW(bool, capacity->hosts)};
    if (!program->class_of || !program->is_used ||
        !ARRAY_RESERVE(program->starts, program->capacity.starts, 1))
        return error_no_memory(err);
    program->starts[0] = 0;
    find_classes(program, class_gpus_max);
    program->row_count = circuit_row(program, circuits);
    program->limits = ARRAY_NEW(double, (size_t)program->row_count);
    if (!program->limits)
        return error_no_memory(err);
    for (uint32_t i = 0; i < round->demand_count; i++) {
        program->limits[i] = 1;
        for (uint32_t offer = 0; offer < round->demands[i].offer_count; offer++)
            program->gain_unit = MAX(program->gain_unit, round->demands[i].offers[offer].gain);
    }
    for (uint32_t host = 0; host < capacity->hosts; host++) {
        program->limits[gpu_row(program, host)] += capacity->free[host].gpus;
        program->limits[port_row(program, host)] += capacity->free[host].ports;
    }
    for (uint32_t i = 0; i < circuits; i++)
        program->limits[circuit_row(program, i)] =
            circuit_share(capacity->links, i, MAX(capacity->free_bps[i], 0));
    return 0;
}

void program_free(struct program *program)
{
    free(program->class_of);
    free(program->limits);
    free(program->columns);
    free(program->parts);
    free(program->costs);
    free(program->starts);
    free(program->rows);
    free(program->values);
    free(program->is_used);
}

static bool reserve_column(struct program *program, uint32_t parts, uint32_t circuits)
{
    size_t columns = (size_t)program->column_count + 1;
    size_t entries = (size_t)program->starts[program->column_count] + 1 + 2 * parts + circuits;

    return ARRAY_RESERVE(program->columns, program->capacity.columns, columns) &&
           ARRAY_RESERVE(program->costs, program->capacity.costs, columns) &&
           ARRAY_RESERVE(program->starts, program->capacity.starts, columns + 1) &&
           ARRAY_RESERVE(program->parts, program->capacity.parts, program->part_count + parts) &&
           ARRAY_RESERVE(program->rows, program->capacity.rows, entries) &&
           ARRAY_RESERVE(program->values, program->capacity.values, entries);
}

/* Of a row that the last column does not have yet. */
static void append_entry(struct program *program, int row, double value)
{
    int at = program->starts[program->column_count]++;

    program->rows[at] = row;
    program->values[at] = value;
}

/* Hosts of one class share their rows. */
static void add_entry(struct program *program, int row, double value)
{
    const int *end = &program->starts[program->column_count];
    int at = end[-1];

    while (at < *end && program->rows[at] != row)
        at++;
    if (at == *end)
        append_entry(program, row, value);
    else
        program->values[at] += value;
}

bool program_add(struct program *program, uint32_t demand, const struct offer *offer,
                 const struct placement *where)
{
    struct links *links = program->round->capacity->links;
    int index = program->column_count;

    if (links)
        links_load(links, where, offer->shape.rate_bps);
    if (!reserve_column(program, where->count, links ? links->loaded_count : 0))
        return false;
    program->columns[index] = (struct column){demand, offer, program->part_count, where->count};
    program->costs[index] = -offer->gain / program->gain_unit;
    program->starts[++program->column_count] = program->starts[index];
    append_entry(program, (int)demand, 1);
    for (uint32_t i = 0; i < where->count; i++) {
        struct part part = where->parts[i];

        program->parts[program->part_count++] = part;
        add_entry(program, gpu_row(program, part.host), part.workers);
        if (where->count > 1)
            add_entry(program, port_row(program, part.host), offer->shape.ports);
    }
    for (uint32_t i = 0; links && i < links->loaded_count; i++) {
        uint32_t circuit = links->loaded[i];

        append_entry(program, circuit_row(program, circuit),
                     circuit_share(links, circuit, links->load_bps[circuit]));
    }
    return true;
}

void program_drop_last(struct program *program)
{
    program->part_count = program->columns[--program->column_count].first_part;
}

void program_host_prices(const struct program *program, const double *duals,
                         struct host_price *prices)
{
    const struct capacity *capacity = program->round->capacity;
    const struct fabric *fabric = capacity->links ? capacity->links->fabric : NULL;

    for (uint32_t host = 0; host < capacity->hosts; host++)
        prices[host] =
            (struct host_price){-duals[gpu_row(program, host)], -duals[port_row(program, host)]};
    for (uint32_t i = 0; fabric && i < fabric->circuit_count; i++) {
        double price = circuit_share(capacity->links, i, -duals[circuit_row(program, i)]);
        uint32_t from = fabric->circuits[i].from.node;
        uint32_t to = fabric->circuits[i].to.node;

        if (from < capacity->hosts)
            prices[from].bps += price / (fabric->first_out[from + 1] - fabric->first_out[from]);
        if (to < capacity->hosts)
            prices[to].bps += price / (fabric->first_in[to + 1] - fabric->first_in[to]);
    }
}

/* Moves a part to the fullest unused host of its class that has room for it. */
static bool move_within_class(const struct program *program, const struct capacity *capacity,
                              uint32_t ports, struct part *part)
{
    uint32_t class = program->class_of[part->host];
    uint32_t least = UINT32_MAX;

    for (uint32_t host = 0; host < capacity->hosts && least > part->workers; host++) {
        struct host_capacity spare = capacity->free[host];

        if (program->class_of[host] == class && !program->is_used[host] &&
            spare.gpus >= part->workers && spare.ports >= ports && spare.gpus < least) {
            least = spare.gpus;
            part->host = host;
        }
    }
    program->is_used[part->host] = true;
    return least != UINT32_MAX;
}

bool program_grant(const struct program *program, int column, struct allocation *allocation)
{
    const struct column *chosen = &program->columns[column];
    uint32_t ports = chosen->part_count > 1 ? chosen->offer->shape.ports : 0;
    struct placement *where = &allocation->trial;
    bool fits = true;

    placement_copy(where,
                   &(struct placement){program->parts + chosen->first_part, chosen->part_count});
    for (uint32_t i = 0; i < where->count && fits && !chosen->offer->stays; i++)
        fits = move_within_class(program, &allocation->capacity, ports, &where->parts[i]);
    for (uint32_t i = 0; i < where->count; i++)
        program->is_used[where->parts[i].host] = false;
    placement_sort(where);
    return fits && allocation_grant(allocation, chosen->demand, chosen->offer, where);
}
