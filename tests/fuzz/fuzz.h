/* The libFuzzer targets. docs/internals/extending.md says how to run them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>

#include "fabric/graph/fabric.h"

/* @p bytes ends in a NUL that is not counted. Returns whether Weft accepted the input. */
typedef bool fuzz_fn(const char *bytes, size_t length);

/* values.c */
fuzz_fn fuzz_units;
fuzz_fn fuzz_spec;

/* files.c */
fuzz_fn fuzz_fabric; /* a fabric file or a graph file */
fuzz_fn fuzz_traffic;
fuzz_fn fuzz_work; /* a trace, or any other work */
fuzz_fn fuzz_model;
fuzz_fn fuzz_task_graph; /* as traffic, and as a model */
fuzz_fn fuzz_jobs;       /* a jobs file or a trace */
fuzz_fn fuzz_schedule;
fuzz_fn fuzz_testbed;
fuzz_fn fuzz_hardware; /* a device or a price list */
fuzz_fn fuzz_saved_state;

/* frames.c and control.c */
fuzz_fn fuzz_frames;
fuzz_fn fuzz_control;

#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))

_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Whether a reader succeeded. It may fail only by blaming the input, and with a message. */
bool fuzz_accepted(int rc, const struct error *err);

/* Requires that the fabric's own file reads back as the same fabric, and frees it. */
void fuzz_finish_fabric(struct fabric *fabric);

#endif
