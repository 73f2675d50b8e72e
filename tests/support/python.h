/* The Pythons that have PyTorch. Each skips the test, and says why, where there is none. */
#ifndef TESTS_SUPPORT_PYTHON_H
#define TESTS_SUPPORT_PYTHON_H

#include <stdlib.h>
#include <unistd.h>

#include "tests/support/support.h"

#define TORCH_PROGRAMS "'" WEFT_SOURCE_DIR "'/tests/programs/torch"
#define EXAMPLES "'" WEFT_SOURCE_DIR "'/examples"
#define DEBIANS_TORCH "/usr/lib/python3/dist-packages/torch"

static inline const char *debians_torch(void)
{
    if (access(DEBIANS_TORCH, F_OK) != 0)
        cr_skip_test("Debian's python3-torch is not installed");
    return "/usr/bin/python3";
}

static inline const char *torch_2(void)
{
    const char *python = getenv("WEFT_TEST_TORCH2");

    if (python && *python)
        return python;
    /* This folder came with 2.6, which Debian 13 has. */
    if (access(DEBIANS_TORCH "/distributed/fsdp/_fully_shard", F_OK) != 0)
        cr_skip_test("Debian's PyTorch is older than 2.6 here, and WEFT_TEST_TORCH2 names no other "
                     "Python: .ci/run makes one where it finds micromamba");
    return debians_torch();
}

#endif
