#include "base/examples.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash_text.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/note.h"
#include "base/text/scan.h"

/* The caller frees it. NULL if there is none. */
static char *find(const char *name)
{
    /* From the program's folder: once it is installed, and in a checkout. */
    static const char *const roots[] = {"../share/doc/weft", ".."};
    bool has_folder = starts_with(name, "examples/") || starts_with(name, "topologies/");
    char program[PATH_MAX];
    char *found = NULL;

    if ((!has_folder && strchr(name, '/')) || *name == '.' || !*name ||
        !realpath("/proc/self/exe", program))
        return NULL;

    const char *folder = dirname(program);

    for (size_t i = 0; i < ARRAY_SIZE(roots) && !found; i++) {
        char path[PATH_MAX];

        /* A name as common as jobs.yaml more likely means that the user is in the wrong folder. */
        if (snprintf(path, sizeof(path), "%s/%s/%s%s", folder, roots[i],
                     has_folder ? "" : "topologies/examples/", name) < PATH_MAX)
            found = realpath(path, NULL);
    }
    return found;
}

const char *example_path(const char *name)
{
    static struct map paths;
    char *path = map_get(&paths, hash_text(0, name));

    if (path || access(name, F_OK) == 0 || !(path = find(name)))
        return path ? path : name;
    if (!map_put(&paths, hash_text(0, name), path)) {
        free(path);
        return name;
    }
    note_print("%s is the example %s", name, path);
    return path;
}
