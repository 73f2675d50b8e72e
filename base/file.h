/* Whole files in and out. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <limits.h>
#include <stdio.h>

#include "base/error.h"

#define FILE_SIZE_LIMIT ((size_t)256 << 20)
/* Of lists, maps and subgraphs, in any format. */
#define FILE_DEPTH_LIMIT 32

/* Reads a file or a pipe. The caller frees @p bytes, which ends in a NUL that is not counted. */
int file_read(const char *path, char **bytes, size_t *length, struct error *err);

/* Writes a file's content. Errors of the stream itself are caught by file_write(). */
typedef int file_writer_fn(FILE *out, const void *content, struct error *err);

/*
 * Replaces @p path whole or not at all, and keeps its permissions. When this returns 0 the file is
 * on disk. A pipe, a device or standard output is written to and never replaced.
 */
int file_write(const char *path, file_writer_fn *writer, const void *content, struct error *err);

/* What @p writer writes, as a string that the caller frees. NULL after any failure. */
char *file_as_text(file_writer_fn *writer, const void *content);

/* Refuses a path that file_write() could not write, so that long work need not start. */
int file_check_writable(const char *path, struct error *err);

/* For a file that is written bit by bit: a new one beside the target, whose place it will take. */
struct temporary_file {
    char target[PATH_MAX];
    char path[PATH_MAX + 32];
};

/* NULL, with errno set, if it cannot be made or the target is read-only. */
FILE *temporary_file_open(struct temporary_file *temporary, const char *path);

/* One of these ends a temporary file, once its stream is closed. Sync it before a commit. */
int temporary_file_commit(struct temporary_file *temporary, struct error *err);
void temporary_file_discard(const struct temporary_file *temporary);

#endif
