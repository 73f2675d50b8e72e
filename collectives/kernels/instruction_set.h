/* The kernels, once for each set of vector instructions. All sets give the same bits. */
#ifndef COLLECTIVES_KERNELS_INSTRUCTION_SET_H
#define COLLECTIVES_KERNELS_INSTRUCTION_SET_H

#include "collectives/kernels/reduction.h"

struct instruction_set {
    const char *name;
    bool (*usable)(void);                           /* on this processor */
    const struct reduction (*reductions)[OP_COUNT]; /* by type, then operation */
};

/* Those built for this architecture, widest first, then NULL. The last is always usable. */
extern const struct instruction_set *const instruction_sets[];

extern const struct instruction_set instruction_set_avx512;   /* x86-64 only */
extern const struct instruction_set instruction_set_avx2;     /* x86-64 only */
extern const struct instruction_set instruction_set_baseline; /* NEON on ARM, SSE2 on x86-64 */

#endif
