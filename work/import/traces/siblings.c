#include "work/import/traces/siblings.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text/scan.h"

#define PACKED_END ".gz"

static bool add_if_regular(struct siblings *siblings, const char *folder, const char *name)
{
    struct stat status;
    char *path;

    if (asprintf(&path, "%s%s", folder, name) < 0)
        return false;
    if (*name != '.' && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        siblings->paths[siblings->count++] = path;
    else
        free(path);
    return true;
}

int siblings_list(const char *path, struct siblings *siblings, struct error *err)
{
    const char *slash = strrchr(path, '/');

    *siblings = (struct siblings){.name_at = slash ? (size_t)(slash + 1 - path) : 0};

    char *folder = strndup(path, siblings->name_at);
    struct dirent **entries = NULL;
    int count = folder ? scandir(*folder ? folder : ".", &entries, NULL, versionsort) : 0;

    siblings->paths = ARRAY_NEW(char *, (size_t)MAX(count, 0));

    bool has_memory = folder && siblings->paths;

    for (int i = 0; i < count; i++) {
        has_memory = has_memory && add_if_regular(siblings, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    free(folder);
    return has_memory ? 0 : error_no_memory(err);
}

size_t siblings_count_alike(const struct siblings *siblings, const char *path)
{
    size_t count = 1;

    for (size_t i = 0; i < siblings->count; i++)
        count +=
            name_compare(path + siblings->name_at, siblings->paths[i] + siblings->name_at).count >
            0;
    return count;
}

void siblings_free(struct siblings *siblings)
{
    for (size_t i = 0; i < siblings->count; i++)
        free(siblings->paths[i]);
    free(siblings->paths);
}

static bool ends_with(const char *name, size_t length, const char *end)
{
    return length >= strlen(end) && strncmp(name + length - strlen(end), end, strlen(end)) == 0;
}

/* Less any ".gz". */
static size_t name_length(const char *name)
{
    size_t length = strlen(name);

    return ends_with(name, length, PACKED_END) ? length - strlen(PACKED_END) : length;
}

bool name_ends_with(const char *name, const char *end)
{
    return ends_with(name, name_length(name), end);
}

struct name_change name_compare(const char *name, const char *other)
{
    const char *other_end = other + name_length(other);
    size_t length = name_length(name);
    struct name_change change = {0};
    size_t at = 0;

    while (at < length && other < other_end) {
        size_t digits = strspn(name + at, DIGITS);
        size_t other_digits = strspn(other, DIGITS);

        if ((!digits || !other_digits) && name[at] != *other)
            break;
        if (digits != other_digits || strncmp(name + at, other, digits) != 0)
            change = (struct name_change){change.count + 1, at, strtoul(other, NULL, 10)};
        at += MAX(digits, 1);
        other += MAX(other_digits, 1);
    }
    return at == length && other == other_end ? change : (struct name_change){.count = -1};
}
