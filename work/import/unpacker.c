#include "work/import/unpacker.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/gauge.h"
#include "base/system/process.h"

#define STEP_BYTES (64U << 10)

static const char *fault_of(const struct unpacker *unpacker, bool is_at_end)
{
    int code;

    gzerror(unpacker->packed, &code);
    if (code == Z_ERRNO)
        return strerror(errno);
    if (code == Z_BUF_ERROR)
        return is_at_end ? "the file is cut off: its gzip data ends early" : NULL;
    if (code != Z_OK)
        return "its gzip data is damaged";
    if (unpacker->bytes > UNPACK_FREE_BYTES &&
        unpacker->bytes / UNPACK_RATIO_LIMIT > (uint64_t)gzoffset(unpacker->packed))
        return "it unpacks to more than 300 times its size, like a gzip bomb; "
               "if you trust it, unpack it first";
    return NULL;
}

static ssize_t read_unpacked(void *cookie, char *bytes, size_t length)
{
    struct unpacker *unpacker = cookie;

    if (unpacker->failure)
        return 0;

    int count = gzread(unpacker->packed, bytes, (unsigned)MIN(length, STEP_BYTES));
    const char *fault = fault_of(unpacker, count <= 0);

    if (fault) {
        unpacker->failure = error_input(&unpacker->fault, "%s: %s", unpacker->path, fault);
        return 0;
    }
    unpacker->bytes += (uint64_t)count;
    gauge_set((double)gzoffset(unpacker->packed), (double)unpacker->file_bytes);
    return count;
}

/* Takes over @p file. */
static int start(struct unpacker *unpacker, const char *path, int file, uint64_t bytes,
                 struct error *err)
{
    *unpacker = (struct unpacker){.path = path, .file_bytes = bytes, .packed = gzdopen(file, "rb")};
    if (!unpacker->packed) {
        close(file);
        return error_no_memory(err);
    }
    gzbuffer(unpacker->packed, STEP_BYTES);
    unpacker->in = fopencookie(unpacker, "r", (cookie_io_functions_t){.read = read_unpacked});
    if (unpacker->in) {
        gauge_begin();
        return 0;
    }
    gzclose(unpacker->packed);
    return error_no_memory(err);
}

int unpacker_open(struct unpacker *unpacker, const char *path, struct error *err)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (file < 0)
        return error_input(err, "%s: %s", path, strerror(errno));
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        return start(unpacker, path, file, (uint64_t)status.st_size, err);
    close(file);
    return error_input(err, "%s: this is not a regular file", path);
}

int unpacker_open_bytes(struct unpacker *unpacker, const char *path, const char *bytes,
                        size_t length, struct error *err)
{
    int file = memory_file(bytes, length, err);

    return file < 0 ? file : start(unpacker, path, file, length, err);
}

int unpacker_close(struct unpacker *unpacker, int rc, struct error *err)
{
    uint64_t enough = unpacker->bytes + 2 * UNPACK_FREE_BYTES;
    char unused[BUFSIZ];

    /* Damage and bombs show only some way after the nonsense that they unpack to. */
    if (rc == -EINVAL && !gzdirect(unpacker->packed))
        while (unpacker->bytes < enough && read_unpacked(unpacker, unused, sizeof(unused)) > 0)
            continue;
    gauge_end();
    fclose(unpacker->in);
    gzclose(unpacker->packed);
    if (!unpacker->failure)
        return rc;
    *err = unpacker->fault;
    return unpacker->failure;
}
