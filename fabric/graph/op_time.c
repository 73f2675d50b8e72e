#include "fabric/graph/op_time.h"

#include <math.h>

#include "base/units.h"

#define FLOPS_PER_NS_PER_TFLOPS 1e3
/* The outputs that one multiprocessor works on at a time. A library picks the quicker tile. */
#define TILE_SIDE 128.0
/* Attention reads queries, keys and values, and writes its output. Backward, so do their gradients.
 */
#define ATTENTION_TENSORS 2

static double peak_per_ns(const struct device *device, uint32_t value_bytes)
{
    const struct device_compute *compute = &device->compute;
    double other = value_bytes == 1  ? compute->fp8_tflops
                   : value_bytes > 2 ? compute->fp32_tflops
                                     : 0;

    return (other > 0 ? other : device->tflops) * FLOPS_PER_NS_PER_TFLOPS;
}

static double memory_ns(const struct device_compute *compute, double bytes)
{
    return bytes / (bytes_per_ns((double)compute->memory_bps) * compute->memory_efficiency);
}

/* The outputs that are paid for: whole tiles, in whole waves over the multiprocessors. */
static double padded_outputs(const struct device_compute *compute, const struct op *op, double rows,
                             double columns)
{
    double tiles = op->batch * ceil(op->m / rows) * ceil(op->n / columns);
    double wave = MAX(compute->multiprocessors, 1);

    return ceil(tiles / wave) * wave * rows * columns;
}

static double matmul_ns(const struct device *device, const struct op *op)
{
    const struct device_compute *compute = &device->compute;
    double outputs = fmin(padded_outputs(compute, op, TILE_SIDE, TILE_SIDE),
                          padded_outputs(compute, op, TILE_SIDE / 2, TILE_SIDE));
    double values = op->batch * (op->m * op->k + op->k * op->n + op->m * op->n);

    return fmax(2 * outputs * (op->k + compute->matmul_ramp) /
                    (peak_per_ns(device, op->value_bytes) * compute->matmul_efficiency),
                memory_ns(compute, values * op->value_bytes));
}

static double attention_ns(const struct device *device, const struct op *op)
{
    const struct device_compute *compute = &device->compute;
    double tensors = ATTENTION_TENSORS * (op->kind == OP_ATTENTION_BACKWARD ? 2 : 1);

    return fmax(
        op_flops(op) /
            (peak_per_ns(device, MAX(op->value_bytes, 2)) * compute->attention_efficiency),
        memory_ns(compute, tensors * op->batch * (op->m + op->n) * op->k * op->value_bytes));
}

double op_ns(const struct device *device, const struct op *op)
{
    const struct device_compute *compute = &device->compute;

    if (!compute->memory_bps)
        return op_flops(op) / (peak_per_ns(device, op->value_bytes) * device->efficiency);
    if (op->kind == OP_MEMORY)
        return op->bytes > 0 ? (double)compute->launch_ns + memory_ns(compute, op->bytes) : 0;
    if (op_flops(op) <= 0)
        return 0;
    return (double)compute->launch_ns +
           (op->kind == OP_MATMUL ? matmul_ns(device, op) : attention_ns(device, op));
}

double device_flat_ns(const struct device *device, double flops)
{
    return flops / (peak_per_ns(device, 2) * device->efficiency);
}
