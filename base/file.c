#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/units.h"

#define READ_STEP ((size_t)64 << 10)
#define WRITER_TIMEOUT_MS 2000
#define PERMISSION_BITS 0777

static int refuse_size(struct error *err)
{
    return error_input(err, "the file is over the limit of %s", format_size(FILE_SIZE_LIMIT).text);
}

/* @p in does not block, so that a named pipe with no writer ends in an error and not in a wait. */
static int read_all(int in, char **bytes, size_t *length, struct error *err)
{
    struct pollfd readable = {in, POLLIN};
    size_t capacity = 0;
    struct stat status;

    if (fstat(in, &status) == 0 && (size_t)status.st_size > FILE_SIZE_LIMIT)
        return refuse_size(err);
    while (*length <= FILE_SIZE_LIMIT) {
        bool is_quiet = poll(&readable, 1, WRITER_TIMEOUT_MS) == 0;

        if (!ARRAY_RESERVE(*bytes, capacity, *length + READ_STEP + 1))
            return error_no_memory(err);

        ssize_t count = read(in, *bytes + *length, READ_STEP);

        if (count < 0 && errno != EAGAIN)
            return error_input(err, "%s", strerror(errno));
        *length += (size_t)MAX(count, 0);
        (*bytes)[*length] = '\0';
        if (count == 0)
            return is_quiet && !*length ? error_input(err, "nothing writes to this pipe") : 0;
    }
    return refuse_size(err);
}

int file_read(const char *path, char **bytes, size_t *length, struct error *err)
{
    int in = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    *bytes = NULL;
    *length = 0;
    if (in < 0)
        return error_input(err, "%s: %s", path, strerror(errno));

    int rc = read_all(in, bytes, length, err);

    close(in);
    if (rc < 0) {
        error_prefix(err, "%s", path);
        free(*bytes);
        *bytes = NULL;
    }
    return rc;
}

struct output {
    const char *name;
    file_writer_fn *writer;
    const void *content;
};

static int write_flushed(FILE *out, const struct output *output, struct error *err)
{
    int rc = output->writer(out, output->content, err);

    if (rc == 0 && (fflush(out) != 0 || ferror(out)))
        return error_system(err, "cannot write %s", output->name);
    return rc;
}

/* @p out is NULL if it could not be opened. */
static int write_and_close(FILE *out, bool sync, const struct output *output, struct error *err)
{
    if (!out)
        return error_system(err, "cannot write %s", output->name);

    int rc = write_flushed(out, output, err);

    if (rc == 0 && sync && fsync(fileno(out)) != 0)
        rc = error_system(err, "cannot write %s", output->name);
    if (fclose(out) != 0 && rc == 0)
        rc = error_system(err, "cannot write %s", output->name);
    return rc;
}

/* A rename is durable only once its folder is. */
static int sync_folder_of(char *path, struct error *err)
{
    const char *name = dirname(path);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = folder < 0 || fsync(folder) != 0 ? error_system(err, "cannot sync %s", name) : 0;

    if (folder >= 0)
        close(folder);
    return rc;
}

static bool is_standard_output(const struct stat *file)
{
    struct stat status;

    return fstat(STDOUT_FILENO, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

FILE *temporary_file_open(struct temporary_file *temporary, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;

    if (!realpath(path, temporary->target))
        snprintf(temporary->target, sizeof(temporary->target), "%s", path);
    snprintf(temporary->path, sizeof(temporary->path), "%s.%d.tmp", temporary->target,
             (int)getpid());
    if (exists && access(path, W_OK) != 0)
        return NULL;
    /* Made afresh, so that a link in its place leads nowhere. */
    unlink(temporary->path);

    FILE *out = fopen(temporary->path, "wxe");

    if (out && exists)
        fchmod(fileno(out), old.st_mode & PERMISSION_BITS);
    return out;
}

void temporary_file_discard(const struct temporary_file *temporary)
{
    unlink(temporary->path);
}

int temporary_file_commit(struct temporary_file *temporary, struct error *err)
{
    if (rename(temporary->path, temporary->target) == 0)
        return sync_folder_of(temporary->path, err);

    int rc = error_system(err, "cannot write %s", temporary->target);

    temporary_file_discard(temporary);
    return rc;
}

int file_check_writable(const char *path, struct error *err)
{
    struct stat status;
    int cause;

    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || is_standard_output(&status))) {
        cause = S_ISDIR(status.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    } else {
        struct temporary_file temporary;
        FILE *out = temporary_file_open(&temporary, path);

        cause = out && fclose(out) == 0 ? 0 : errno;
        temporary_file_discard(&temporary);
    }
    return cause ? error_input(err, "cannot write %s: %s", path, strerror(cause)) : 0;
}

int file_write(const char *path, file_writer_fn *writer, const void *content, struct error *err)
{
    const struct output output = {path, writer, content};
    struct temporary_file temporary;
    struct stat status;
    bool exists = stat(path, &status) == 0;

    /* /dev/stdout may lead to a file that the shell is appending to. */
    if (exists && is_standard_output(&status))
        return write_flushed(stdout, &output, err);
    if (exists && !S_ISREG(status.st_mode))
        return write_and_close(fopen(path, "we"), false, &output, err);

    int rc = write_and_close(temporary_file_open(&temporary, path), true, &output, err);

    if (rc == 0)
        return temporary_file_commit(&temporary, err);
    temporary_file_discard(&temporary);
    return rc;
}

char *file_as_text(file_writer_fn *writer, const void *content)
{
    const struct output output = {"memory", writer, content};
    char *text = NULL;
    size_t length;

    if (write_and_close(open_memstream(&text, &length), false, &output, &(struct error){0}) == 0)
        return text;
    free(text);
    return NULL;
}
