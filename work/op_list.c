#include "work/op_list.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text/scan.h"
#include "work/building.h"

/* So that a double holds each number exactly, and any product of them. */
#define DIGITS_MAX 15

static bool take(const char **at, const char *word)
{
    bool is_there = starts_with(*at, word);

    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool take_number(const char **at, double *number)
{
    const char *first = *at;

    for (*number = 0; isdigit((unsigned char)**at) && *at < first + DIGITS_MAX; ++*at)
        *number = *number * 10 + (**at - '0');
    return *number > 0;
}

static bool take_op(const char **at, struct op *op)
{
    double bits;

    *op = (struct op){.is_causal = take(at, "causal-")};
    if (take(at, "attention"))
        op->kind = take(at, "-backward") ? OP_ATTENTION_BACKWARD : OP_ATTENTION;
    else if (!op->is_causal && take(at, "matmul"))
        op->kind = OP_MATMUL;
    else
        return !op->is_causal && take(at, "memory:") && take_number(at, &op->bytes);
    if (!take_number(at, &bits) || bits > 128 || fmod(bits, 8) != 0)
        return false;
    op->value_bytes = (uint32_t)bits / 8;
    return take(at, ":") && take_number(at, &op->batch) && take(at, "x") &&
           take_number(at, &op->m) && take(at, "x") && take_number(at, &op->n) && take(at, "x") &&
           take_number(at, &op->k);
}

int op_list_sum(const char *list, op_value_fn *value, const void *context, double *sum,
                struct error *err)
{
    *sum = 0;
    for (const char *at = list; *(at += strspn(at, " "));) {
        const char *word = at;
        double count = 1;
        struct op op;

        if ((isdigit((unsigned char)*at) && !(take_number(&at, &count) && take(&at, "*"))) ||
            !take_op(&at, &op) || (*at && *at != ' '))
            return error_input(err,
                               "'%.*s' is not an operator, such as memory:4096, "
                               "3*matmul16:1x512x512x64 or causal-attention16:32x2048x2048x128",
                               (int)MIN(strcspn(word, " "), 100), word);
        *sum += value ? count * value(context, &op) : 0;
    }
    return 0;
}

bool work_has_ops(const struct work_graph *graph)
{
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].ops)
            return true;
    return false;
}

static double flops_of(const void *unused, const struct op *op)
{
    (void)unused;
    return op_flops(op);
}

double work_flops(const struct work_graph *graph, uint32_t rank)
{
    struct node_list role = work_role(graph, rank);
    struct error unused;
    double total = 0;

    for (uint32_t i = 0; i < role.count; i++) {
        double flops;

        op_list_sum(graph->texts[graph->nodes[role.nodes[i]].ops], flops_of, NULL, &flops, &unused);
        total += flops;
    }
    return total;
}

int work_time_ops(struct work_graph *graph, op_value_fn *ns, const void *context, double shrink,
                  struct error *err)
{
    for (struct work_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        double sum;

        if (!node->ops)
            continue;
        if (op_list_sum(graph->texts[node->ops], ns, context, &sum, err) < 0)
            return -EINVAL;
        if (!(sum / shrink <= (double)WORK_NS_MAX))
            return error_input(err, "rank %u's operators take more than 100 days", node->role);
        node->ns = llround(sum / shrink);
    }
    return work_add_up(graph, err);
}
