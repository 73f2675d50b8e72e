/*
 * Collectives that reduce. MPI requires one datatype and one operation on all ranks. Where the
 * library lacks either, the parts are moved to the ranks that need them, and MPI reduces them
 * there.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/macros.h"
#include "collectives/bindings/mpi/movements.h"

/* From this size on, each rank reduces one block of an all-reduce, and not the whole. */
#define SHARED_FOLD_BYTES ((size_t)64 << 10)

struct reduction {
    enum pattern pattern;
    const void *send;
    void *recv;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    int root;
    const int *counts; /* of MPI_Reduce_scatter() */
};

/* As the library has it. */
struct native {
    enum weft_dtype type;
    enum weft_op op;
    size_t parts; /* of one element */
};

static atomic_uint folds_running;

static bool find_type(MPI_Datatype datatype, struct native *native)
{
    _Static_assert(sizeof(int) == 4 && sizeof(long) == 8, "the table assumes these sizes");
    /* MPI's names for each of ours. The last three are of pairs, which only add up. */
    const MPI_Datatype names[][8] = {
        [WEFT_INT8] = {MPI_INT8_T, MPI_SIGNED_CHAR},
        [WEFT_UINT8] = {MPI_UINT8_T, MPI_UNSIGNED_CHAR},
        [WEFT_INT32] = {MPI_INT32_T, MPI_INT, MPI_INTEGER},
        [WEFT_UINT32] = {MPI_UINT32_T, MPI_UNSIGNED},
        [WEFT_INT64] = {MPI_INT64_T, MPI_LONG, MPI_LONG_LONG, MPI_AINT, MPI_COUNT},
        [WEFT_UINT64] = {MPI_UINT64_T, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG},
        [WEFT_FLOAT] = {MPI_FLOAT, MPI_REAL, [5] = MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
                        MPI_COMPLEX},
        [WEFT_DOUBLE] = {MPI_DOUBLE, MPI_DOUBLE_PRECISION, [5] = MPI_C_DOUBLE_COMPLEX,
                         MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX},
    };

    for (native->type = 0; datatype && native->type < ARRAY_SIZE(names); native->type++) {
        for (size_t i = 0; i < ARRAY_SIZE(names[0]); i++) {
            native->parts = i < ARRAY_SIZE(names[0]) - 3 ? 1 : 2;
            if (names[native->type][i] == datatype)
                return native->parts == 1 || native->op == WEFT_SUM;
        }
    }
    return false;
}

static bool find_native(const struct reduction *call, const struct comm *comm,
                        struct native *native)
{
    const MPI_Op ops[] = {
        [WEFT_SUM] = MPI_SUM, [WEFT_PROD] = MPI_PROD, [WEFT_MIN] = MPI_MIN, [WEFT_MAX] = MPI_MAX};

    if (comm->is_inter || call->pattern > PATTERN_ALLTOALL || call->counts || call->count < 0 ||
        call->root < 0 || call->root >= comm->peers)
        return false;
    for (native->op = 0; native->op < ARRAY_SIZE(ops); native->op++)
        if (ops[native->op] == call->op)
            return find_type(call->type, native);
    return false;
}

static int run_native(const struct reduction *call, struct comm *comm, struct native native,
                      MPI_Request *request)
{
    struct operation *operation = operation_create(comm);
    size_t count = (size_t)call->count * native.parts;
    /* In place, MPI changes only the first block, and the library would change the rank's own. */
    const struct layout part = {call->recv, call->type, call->count, .blocks = 1,
                                .is_copied = call->send == call->recv};

    if (call->pattern == PATTERN_ALLGATHER)
        START(operation, weft_allreduce, call->send, call->recv, count, native.type, native.op);
    else if (call->pattern == PATTERN_GATHER)
        START(operation, weft_reduce, call->send, call->recv, count, native.type, native.op,
              call->root);
    else if (operation_open(operation, NULL, &part))
        START(operation, weft_reducescatter, call->send, operation->recv.blocks->bytes, count,
              native.type, native.op);
    return request_submit(operation, request, NULL);
}

/* From the last rank's part to the first, which keeps the order of an operation that needs it. */
static int fold_parts(const struct image *parts, MPI_Op op)
{
    const struct block last = parts->blocks[parts->count - 1];
    MPI_Aint lower_bound;
    MPI_Aint true_extent;
    MPI_Aint extent;

    PMPI_Type_get_extent(last.type, &lower_bound, &extent);
    PMPI_Type_get_true_extent(last.type, &lower_bound, &true_extent);

    MPI_Aint span = (last.count - 1) * extent;
    char *room = malloc((size_t)(true_extent + labs(span)));
    int result = room ? block_unpack(last) : shim_complain("out of memory");

    for (int i = parts->count - 2; i >= 0 && result == MPI_SUCCESS; i--) {
        struct block part = parts->blocks[i];

        part.place = room - lower_bound - MIN(span, 0);
        result = block_unpack(part)
                     ?: PMPI_Reduce_local(part.place, last.place, last.count, last.type, op);
    }
    free(room);
    return result;
}

static int fold(struct operation *operation)
{
    const struct image *parts = &operation->recv;
    int result = parts->count && parts->blocks->size ? fold_parts(parts, operation->op) : 0;

    /* A call that fails counts its own fold off. A request that fails leaves operations unfreed. */
    folds_running -= result == MPI_SUCCESS;
    return result;
}

/* A fold that is running may still need it, and MPI has no way to hold one. */
int MPI_Op_free(MPI_Op *op)
{
    if (!folds_running || !op)
        return PMPI_Op_free(op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

static int run_folded(const struct reduction *call, const struct comm *comm, MPI_Request *request)
{
    int count = call->counts ? call->counts[comm->rank] : call->count;
    const struct movement movement = {
        call->pattern,
        {call->send, call->type, call->count, call->counts},
        {call->recv, call->type, count, .is_stacked = true},
        call->root,
        .is_uneven = call->counts,
        .finish = fold,
        .op = call->op,
    };

    folds_running++;

    int result = move(movement, comm->handle, request);

    folds_running -= result != MPI_SUCCESS;
    return result;
}

/* A reduce-scatter and then an all-gather, so it sends what the library's own would. */
static int run_shared(const struct reduction *call, const struct comm *comm)
{
    int *counts = ARRAY_NEW(int, 2 * (size_t)comm->peers);

    if (!counts)
        return run_folded(call, comm, NULL);

    int *places = counts + comm->peers;
    const struct layout blocks = {call->recv, call->type, -1, counts, places};
    struct reduction first = *call;

    for (int i = 0; i < comm->peers; i++) {
        counts[i] = call->count / comm->peers + (i < call->count % comm->peers);
        places[i] = i ? places[i - 1] + counts[i - 1] : 0;
    }
    first.pattern = PATTERN_ALLTOALL;
    first.counts = counts;
    first.recv = (void *)layout_of_block(&blocks, comm->rank).buffer;

    int result =
        run_folded(&first, comm, NULL)
            ?: move((struct movement){PATTERN_ALLGATHER, {MPI_IN_PLACE}, blocks, .is_uneven = true},
                    comm->handle, NULL);

    free(counts);
    return result;
}

static bool are_equal(const int *counts, int length)
{
    for (int i = 1; i < length; i++)
        if (counts[i] != counts[0])
            return false;
    return true;
}

static int reduce(struct reduction call, MPI_Comm handle, MPI_Request *request)
{
    struct comm *comm = comm_find(handle);
    struct layout whole = {call.recv, call.type, call.count, call.counts, .blocks = 1};
    struct native native;

    if (!comm || !call.op || call.op == MPI_OP_NULL)
        return NOT_TAKEN;
    /* Neither side of an intercommunicator knows how the other shares out its result. */
    if (comm->is_inter && call.pattern == PATTERN_ALLTOALL) {
        PMPI_Comm_size(handle, &whole.blocks);
        return shim_pass(layout_is_valid(&whole) ? layout_bytes(&whole) : 0);
    }
    if (call.send == MPI_IN_PLACE)
        call.send = call.recv;
    if (call.counts && are_equal(call.counts, comm->peers)) {
        call.count = call.counts[0];
        call.counts = NULL;
    }
    if (comm_is_carried(comm) && find_native(&call, comm, &native))
        return run_native(&call, comm, native, request);
    if (comm_is_carried(comm) && !comm->is_inter && call.pattern == PATTERN_ALLGATHER && !request &&
        layout_is_valid(&whole) && layout_bytes(&whole) >= SHARED_FOLD_BYTES)
        return run_shared(&call, comm);
    return run_folded(&call, comm, request);
}

/* Parameters are named by one letter to keep the table short. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

#define EVEN const void *a, void *b, int c, MPI_Datatype d, MPI_Op e
#define REDUCE(pattern, ...) \
    reduce((struct reduction){PATTERN_##pattern, a, b, __VA_ARGS__}, comm, request)

/* clang-format off */
COLLECTIVE(Allreduce, Iallreduce, (EVEN), (a, b, c, d, e), REDUCE(ALLGATHER, c, d, e))
COLLECTIVE(Reduce, Ireduce, (EVEN, int root), (a, b, c, d, e, root), REDUCE(GATHER, c, d, e, root))
COLLECTIVE(Scan, Iscan, (EVEN), (a, b, c, d, e), REDUCE(SCAN, c, d, e))
COLLECTIVE(Exscan, Iexscan, (EVEN), (a, b, c, d, e), REDUCE(EXSCAN, c, d, e))
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, (EVEN), (a, b, c, d, e),
           REDUCE(ALLTOALL, c, d, e))
COLLECTIVE(Reduce_scatter, Ireduce_scatter,
           (const void *a, void *b, const int c[], MPI_Datatype d, MPI_Op e), (a, b, c, d, e),
           REDUCE(ALLTOALL, -1, d, e, .counts = c))
/* clang-format on */

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
