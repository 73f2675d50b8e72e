#include "controller/hosts/namespaces.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "nic/kernel/host_network.h"
#include "switchd/protocol.h"

static int enter_network(const char *dir, uint32_t host, struct error *err)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/" NAMESPACE_NAME_FORMAT, dir, host);

    int namespace = open(path, O_RDONLY | O_CLOEXEC);
    int rc = namespace >= 0 && setns(namespace, CLONE_NEWNET) == 0
                 ? 0
                 : error_system(err, "cannot enter the namespace of h%u", host);

    if (namespace >= 0)
        close(namespace);
    return rc;
}

struct tour {
    const char *dir;
    const struct fabric *fabric;
    uint32_t count;
    struct error *err;
    int rc;
};

static void *visit_all(void *argument)
{
    struct tour *tour = argument;

    for (uint32_t host = 0; host < tour->count && tour->rc == 0; host++) {
        tour->rc = enter_network(tour->dir, host, tour->err);
        if (tour->rc == 0)
            tour->rc = host_network_apply(tour->fabric, host, tour->err);
    }
    return NULL;
}

int namespaces_configure(const char *dir, const struct fabric *fabric, uint32_t count,
                         struct error *err)
{
    struct tour tour = {dir, fabric, count, err};
    pthread_t thread;

    /* The caller's own thread stays where it is. */
    errno = pthread_create(&thread, NULL, visit_all, &tour);
    if (errno)
        return error_system(err, "cannot start a thread");
    pthread_join(thread, NULL);
    return tour.rc;
}

int namespace_enter(const char *dir, uint32_t host, struct error *err)
{
    char names[PATH_MAX];
    char name[16];

    snprintf(names, sizeof(names), "%s/" HOST_NAMES_FILE, dir);
    snprintf(name, sizeof(name), "h%u", host);
    if (enter_network(dir, host, err) < 0)
        return -EIO;
    /* No mount made from here on reaches the machine. A sysfs shows its maker's interfaces. */
    if (unshare(CLONE_NEWNS | CLONE_NEWUTS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0 ||
        mount(names, "/etc/hosts", NULL, MS_BIND, NULL) != 0 ||
        (umount2("/sys", MNT_DETACH), mount("sysfs", "/sys", "sysfs", 0, NULL)) != 0 ||
        sethostname(name, strlen(name)) != 0)
        return error_system(err, "cannot give %s its own name and files", name);
    return 0;
}
