#include "nic/transports/peer_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEMORY_FILE_PREFIX "/memfd:"

struct descriptor_path {
    char text[48];
};

static struct descriptor_path own_path(int descriptor)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", descriptor);
    return path;
}

/* Only the same user's: root could open anyone's, who could then shrink it under the mapping. */
static bool is_memory_file(int descriptor, struct stat *status)
{
    char start[sizeof(MEMORY_FILE_PREFIX) - 1];

    return readlink(own_path(descriptor).text, start, sizeof(start)) == sizeof(start) &&
           memcmp(start, MEMORY_FILE_PREFIX, sizeof(start)) == 0 &&
           fstat(descriptor, status) == 0 && S_ISREG(status->st_mode) &&
           status->st_uid == geteuid();
}

struct memory_name memory_name_of(int descriptor)
{
    struct stat status;

    if (!is_memory_file(descriptor, &status))
        return (struct memory_name){0};
    return (struct memory_name){status.st_ino, (uint32_t)getpid(), (uint32_t)descriptor};
}

/* From a guest or another PID namespace, a name may be any file's. So it looks before it opens. */
static int open_named(struct memory_name name, struct stat *status)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof(path.text), "/proc/%u/fd/%u", name.process, name.descriptor);

    int found = open(path.text, O_PATH | O_CLOEXEC);

    if (found < 0)
        return -1;

    int file = is_memory_file(found, status) && status->st_ino == name.inode
                   ? open(own_path(found).text, O_RDONLY | O_CLOEXEC)
                   : -1;

    close(found);
    return file;
}

const struct mapped_memory *peer_memory_map(struct peer_memories *peers, struct memory_name name)
{
    struct stat status;

    for (uint32_t i = 0; i < peers->count; i++)
        if (peers->mapped[i].inode == name.inode)
            return &peers->mapped[i];

    int file = peers->count < PEER_MEMORIES_MAX ? open_named(name, &status) : -1;

    if (file < 0)
        return NULL;

    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);

    close(file);
    if (bytes == MAP_FAILED)
        return NULL;
    madvise(bytes, size, MADV_DONTDUMP);
    peers->mapped[peers->count] = (struct mapped_memory){name.inode, bytes, size};
    return &peers->mapped[peers->count++];
}

void peer_memories_close(struct peer_memories *peers)
{
    for (; peers->count; peers->count--) {
        const struct mapped_memory *memory = &peers->mapped[peers->count - 1];

        munmap((void *)(uintptr_t)memory->bytes, memory->size);
    }
}
