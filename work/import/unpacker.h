/* A file as a stream of any length, gzipped or not. */
#ifndef WORK_IMPORT_UNPACKER_H
#define WORK_IMPORT_UNPACKER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Traces pack about twentyfold. Past its first bytes, a file that packs this well is a bomb. */
#define UNPACK_RATIO_LIMIT 300
#define UNPACK_FREE_BYTES (UINT64_C(16) << 20)

/* It must stay where it is while it is open. */
struct unpacker {
    FILE *in; /* after a fault it is at its end */
    const char *path;
    struct gzFile_s *packed;
    uint64_t bytes;
    uint64_t file_bytes; /* as it is stored */
    int failure;
    struct error fault;
};

/* @p bytes ends in a NUL. */
static inline bool is_gzipped(const char *bytes)
{
    return bytes[0] == '\x1f' && bytes[1] == '\x8b';
}

/* Of a regular file. */
int unpacker_open(struct unpacker *unpacker, const char *path, struct error *err);
/* Of bytes that have been read from @p path, which may be a pipe. */
int unpacker_open_bytes(struct unpacker *unpacker, const char *path, const char *bytes,
                        size_t length, struct error *err);

/*
 * Follows a successful open. It returns the reader's result @p rc, unless the stream was at fault:
 * that is then the cause of whatever the reader found.
 */
int unpacker_close(struct unpacker *unpacker, int rc, struct error *err);

#endif
