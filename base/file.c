#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/units.h"

#define READ_STEP ((size_t)64 << 10)
#define DRAFT_MAX (PATH_MAX + 32)

static int read_stream(FILE *in, char **bytes, size_t *length, struct error *err)
{
    size_t capacity = 0;
    struct stat status;
    bool too_large = fstat(fileno(in), &status) == 0 && (size_t)status.st_size > FILE_SIZE_LIMIT;

    while (!too_large) {
        if (!ARRAY_RESERVE(*bytes, capacity, *length + READ_STEP + 1))
            return error_no_memory(err);
        *length += fread(*bytes + *length, 1, READ_STEP, in);
        (*bytes)[*length] = '\0';
        if (ferror(in))
            return error_input(err, "%s", strerror(errno));
        too_large = *length > FILE_SIZE_LIMIT;
        if (feof(in) && !too_large)
            return 0;
    }
    return error_input(err, "the file is over the limit of %s", format_size(FILE_SIZE_LIMIT).text);
}

int file_read(const char *path, char **bytes, size_t *length, struct error *err)
{
    FILE *in = fopen(path, "rbe");

    *bytes = NULL;
    *length = 0;
    if (!in)
        return error_input(err, "%s: %s", path, strerror(errno));

    int rc = read_stream(in, bytes, length, err);

    fclose(in);
    if (rc < 0) {
        error_prefix(err, "%s", path);
        free(*bytes);
        *bytes = NULL;
    }
    return rc;
}

static int write_stream(const char *path, const char *name, bool sync, file_writer_fn *writer,
                        const void *content, struct error *err)
{
    FILE *out = fopen(path, "we");

    if (!out)
        return error_system(err, "cannot write %s", name);

    int rc = writer(out, content, err);

    if (rc == 0 && (fflush(out) != 0 || ferror(out) || (sync && fsync(fileno(out)) != 0)))
        rc = error_system(err, "cannot write %s", name);
    if (fclose(out) != 0 && rc == 0)
        rc = error_system(err, "cannot write %s", name);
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

/* Names the draft beside the file that @p path leads to, and returns that file. */
static const char *name_draft(const char *path, char resolved[PATH_MAX], char draft[DRAFT_MAX])
{
    const char *target = realpath(path, resolved) ? resolved : path;

    snprintf(draft, DRAFT_MAX, "%s.%d.tmp", target, (int)getpid());
    return target;
}

int file_check_writable(const char *path, struct error *err)
{
    char resolved[PATH_MAX];
    char draft[DRAFT_MAX];
    struct stat status;
    int cause;

    if (!*path)
        return error_input(err, "cannot write a file with no name");
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        cause = S_ISDIR(status.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    } else {
        name_draft(path, resolved, draft);

        FILE *out = fopen(draft, "we");

        cause = out && fclose(out) == 0 ? 0 : errno;
        unlink(draft);
    }
    return cause ? error_input(err, "cannot write %s: %s", path, strerror(cause)) : 0;
}

int file_write(const char *path, file_writer_fn *writer, const void *content, struct error *err)
{
    char resolved[PATH_MAX];
    char draft[DRAFT_MAX];
    struct stat status;

    /* A pipe or a device, such as /dev/stdout, is written to and never replaced. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_stream(path, path, false, writer, content, err);

    const char *target = name_draft(path, resolved, draft);
    int rc = write_stream(draft, path, true, writer, content, err);

    if (rc == 0 && rename(draft, target) != 0)
        rc = error_system(err, "cannot write %s", path);
    if (rc < 0) {
        unlink(draft);
        return rc;
    }
    return sync_folder_of(draft, err);
}
