/*
 * A program may keep many versions of a chunk, in scratch. A rank of a schedule keeps one. So the
 * sums that a rank sends or ends with are put in a row in which each adds to the last or replaces
 * it, and each message is received or reduced just before the first sum that needs it.
 */
#include "collectives/algorithms/verify/msccl/msccl.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "collectives/algorithms/verify/msccl/dataflow.h"

/* One pass settles the rounds of most files. Those that never settle wait in a cycle. */
#define PASSES_MAX 200

/* Ordered by its key, as a dictionary is. */
struct sorted {
    uint32_t key[5];
};

enum {
    NEED_RANK,
    NEED_CHUNK,
    NEED_ROUND,
    NEED_TERMS,
    NEED_SUM
};

struct need {
    struct sorted order;
    uint32_t message; /* that sends the sum; MSCCL_NONE if the rank only has to have it */
    uint32_t line;
};

struct use {
    struct sorted order;
    uint32_t rank;
    uint32_t chunk;
    uint32_t message;
    enum step_kind kind;
};

struct translation {
    const struct msccl_program *program;
    struct msccl_dataflow flow;
    struct need *needs;
    uint32_t need_count;
    struct use *uses; /* both ends of each message, by rank and chunk and then in order */
    uint32_t use_count;
    uint32_t *terms; /* of one sum: messages, and MSCCL_NONE for the rank's own input */
    uint32_t *stack;

    /* A version lasts until the chunk is replaced. */
    uint32_t version;
    uint32_t *version_of; /* each message's; 0 until it is used */
    uint32_t own_version;
    uint32_t held_terms;
};

static int compare_sorted(const void *a, const void *b)
{
    const uint32_t *first = ((const struct sorted *)a)->key;
    const uint32_t *second = ((const struct sorted *)b)->key;
    size_t at = 0;

    while (at + 1 < ARRAY_SIZE(((struct sorted *)0)->key) && first[at] == second[at])
        at++;
    return COMPARE(first[at], second[at]);
}

static void add_need(struct translation *translation, uint32_t rank, uint32_t number,
                     uint32_t round, uint32_t message, uint32_t line)
{
    const struct msccl_sum *sum = &translation->flow.sums[number];

    translation->needs[translation->need_count++] = (struct need){
        .order.key = {[NEED_RANK] = rank,
                      [NEED_CHUNK] = sum->chunk,
                      [NEED_ROUND] = round,
                      [NEED_TERMS] = sum->terms,
                      [NEED_SUM] = number},
        .message = message,
        .line = line,
    };
}

static void list_needs(struct translation *translation)
{
    const struct msccl_dataflow *flow = &translation->flow;

    for (uint32_t i = 0; i < flow->message_count; i++) {
        const struct msccl_message *message = &flow->messages[i];

        add_need(translation, message->from, message->sum, flow->sums[message->sum].round, i,
                 message->send_line);
    }
    if (collective_reduces(translation->program->collective)) {
        for (uint32_t i = 0; i < flow->result_count; i++)
            add_need(translation, flow->results[i].rank, flow->results[i].sum, UINT32_MAX,
                     MSCCL_NONE, translation->program->gpus[flow->results[i].rank].line);
        return;
    }
    /* All versions are alike, and each message takes its time even if it brings nothing new. */
    for (uint32_t i = NO_SUM + 1; i < flow->sum_count; i++) {
        if (flow->sums[i].message == MSCCL_NONE)
            continue;

        const struct msccl_message *message = &flow->messages[flow->sums[i].message];

        add_need(translation, message->to, i, flow->sums[i].round, MSCCL_NONE,
                 message->receive_line);
    }
}

/* In the order in which the file adds them. */
static uint32_t list_terms(struct translation *translation, uint32_t number)
{
    uint32_t count = 0;
    uint32_t depth = 0;

    translation->stack[depth++] = number;
    while (depth > 0) {
        const struct msccl_sum *sum = &translation->flow.sums[translation->stack[--depth]];

        if (sum->terms == 1) {
            translation->terms[count++] = sum->message;
        } else {
            translation->stack[depth++] = sum->parts[1];
            translation->stack[depth++] = sum->parts[0];
        }
    }
    return count;
}

static uint32_t *version_of(struct translation *translation, uint32_t term)
{
    return term == MSCCL_NONE ? &translation->own_version : &translation->version_of[term];
}

static void add_use(struct translation *translation, const struct need *need, uint32_t message,
                    enum step_kind kind)
{
    translation->uses[translation->use_count++] = (struct use){.rank = need->order.key[NEED_RANK],
                                                               .chunk = need->order.key[NEED_CHUNK],
                                                               .message = message,
                                                               .kind = kind};
}

static int make_sum(struct translation *translation, const struct need *need, struct error *err)
{
    uint32_t count = list_terms(translation, need->order.key[NEED_SUM]);
    uint32_t held = 0;
    uint32_t fresh = 0;

    for (uint32_t i = 0; i < count; i++) {
        held += *version_of(translation, translation->terms[i]) == translation->version;
        fresh += *version_of(translation, translation->terms[i]) == 0;
    }
    if (held + fresh != count || (held && held != translation->held_terms))
        return msccl_error(translation->program, need->line, err,
                           "GPU %u needs two partial sums of chunk %u at once, and a rank of a "
                           "schedule keeps one",
                           need->order.key[NEED_RANK], need->order.key[NEED_CHUNK]);
    translation->version += !held;
    translation->held_terms = held;
    for (uint32_t i = 0; i < count; i++) {
        if (*version_of(translation, translation->terms[i]))
            continue;
        *version_of(translation, translation->terms[i]) = translation->version;
        add_use(translation, need, translation->terms[i],
                translation->held_terms++ ? STEP_REDUCE : STEP_RECEIVE);
    }
    if (translation->held_terms != count)
        return msccl_error(translation->program, need->line, err,
                           "GPU %u's sum of chunk %u holds a contribution more than once",
                           need->order.key[NEED_RANK], need->order.key[NEED_CHUNK]);
    return 0;
}

static int list_uses(struct translation *translation, struct error *err)
{
    list_needs(translation);
    qsort(translation->needs, translation->need_count, sizeof(*translation->needs), compare_sorted);
    for (const struct need *need = translation->needs;
         need < translation->needs + translation->need_count; need++) {
        const uint32_t *key = need->order.key;
        const uint32_t *last = need > translation->needs ? need[-1].order.key : NULL;

        if (!last || memcmp(key, last, NEED_ROUND * sizeof(*key)) != 0) {
            translation->own_version = ++translation->version;
            translation->held_terms = 1;
        }
        if ((!last || key[NEED_SUM] != last[NEED_SUM]) && make_sum(translation, need, err) < 0)
            return -EINVAL;
        if (need->message != MSCCL_NONE)
            add_use(translation, need, need->message, STEP_SEND);
    }
    for (uint32_t i = 0; i < translation->flow.message_count; i++)
        if (!translation->version_of[i])
            return msccl_error(translation->program, translation->flow.messages[i].receive_line,
                               err, "what this step receives is never used");
    return 0;
}

/* A round's sends come first, so a send follows a write by a round. Gives a use that moved. */
static const struct use *delay_messages(struct translation *translation)
{
    const struct use *moved = NULL;
    uint32_t first_send = 0;
    uint32_t first_write = 0;

    for (const struct use *use = translation->uses;
         use < translation->uses + translation->use_count; use++) {
        uint32_t *round = &translation->flow.messages[use->message].round;

        if (use > translation->uses && (use->rank != use[-1].rank || use->chunk != use[-1].chunk))
            first_send = first_write = 0;

        uint32_t first = use->kind == STEP_SEND ? first_send : first_write;

        moved = *round < first ? use : moved;
        *round = MAX(*round, first);
        first_write = MAX(first_write, *round);
        first_send = use->kind == STEP_SEND ? first_send : *round + 1;
    }
    return moved;
}

static int list_steps(struct translation *translation, struct listed_schedule *listed,
                      struct error *err)
{
    const struct use *moved;
    int rc = 0;

    for (int pass = 0; (moved = delay_messages(translation)); pass++)
        if (pass == PASSES_MAX)
            return msccl_error(translation->program,
                               translation->flow.messages[moved->message].send_line, err,
                               "these steps wait in a cycle unless a rank keeps two versions of "
                               "chunk %u, and a rank of a schedule keeps one",
                               moved->chunk);
    /* By chunk within a round, so that both ends of a stream agree and no two streams cross. */
    for (uint32_t i = 0; i < translation->use_count; i++) {
        struct use *use = &translation->uses[i];

        use->order = (struct sorted){{use->rank, translation->flow.messages[use->message].round,
                                      use->kind != STEP_SEND, use->chunk, i}};
    }
    qsort(translation->uses, translation->use_count, sizeof(*translation->uses), compare_sorted);
    for (const struct use *use = translation->uses;
         use < translation->uses + translation->use_count && rc == 0; use++) {
        const struct msccl_message *message = &translation->flow.messages[use->message];
        bool sends = use->kind == STEP_SEND;
        struct step step = {.kind = use->kind,
                            .peer = sends ? message->to : message->from,
                            .lane = message->channel % ROUTE_LANES,
                            .chunk = use->chunk,
                            .round = message->round};

        rc = listed_add(
            listed, use->rank,
            (struct listed_step){step, sends ? message->send_line : message->receive_line}, err);
    }
    return rc;
}

static int start_list(const struct msccl_program *program, const struct fabric *fabric,
                      struct listed_schedule *listed, struct error *err)
{
    bool is_split = collective_splits_input(program->collective) ||
                    collective_splits_output(program->collective);
    uint32_t blocks = is_split ? program->gpu_count : 1;
    struct schedule shape = {.collective = program->collective,
                             .ranks = program->gpu_count,
                             .pieces = program->chunks / blocks};
    int rc = program->chunks % blocks
                 ? error_input(err, "nchunksperloop must be a multiple of the %u GPUs", blocks)
                 : listed_start(listed, shape, fabric, err);

    if (rc < 0)
        error_prefix(err, "%s:%u", program->name, program->line);
    for (uint32_t gpu = 0; gpu < program->gpu_count && rc == 0; gpu++)
        listed->ranks[gpu].line = program->gpus[gpu].line;
    return rc;
}

static int translate(struct translation *translation, struct listed_schedule *listed,
                     struct error *err)
{
    int rc =
        msccl_dataflow_find(translation->program, listed->schedule.pieces, &translation->flow, err);
    size_t ends = 2 * (size_t)translation->flow.message_count;

    if (rc < 0)
        return rc;
    listed->schedule.root = translation->flow.root;
    translation->needs = ARRAY_NEW(struct need, ends + translation->flow.result_count);
    translation->uses = ARRAY_NEW(struct use, ends);
    translation->terms = ARRAY_NEW(uint32_t, translation->program->gpu_count);
    translation->stack = ARRAY_NEW(uint32_t, translation->program->gpu_count);
    translation->version_of = ARRAY_NEW(uint32_t, translation->flow.message_count);
    if (!translation->needs || !translation->uses || !translation->terms || !translation->stack ||
        !translation->version_of)
        return error_no_memory(err);
    rc = list_uses(translation, err);
    return rc < 0 ? rc : list_steps(translation, listed, err);
}

int msccl_read(const char *name, const char *text, size_t length, const struct fabric *fabric,
               struct listed_schedule *listed, struct error *err)
{
    struct msccl_program program;
    struct translation translation = {.program = &program};
    int rc = msccl_program_parse(name, text, length, &program, err);

    if (rc == 0)
        rc = start_list(&program, fabric, listed, err);
    if (rc == 0)
        rc = translate(&translation, listed, err);
    free(translation.needs);
    free(translation.uses);
    free(translation.terms);
    free(translation.stack);
    free(translation.version_of);
    msccl_dataflow_free(&translation.flow);
    msccl_program_free(&program);
    return rc;
}
