#include "tests/support/hosts_rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/system/process.h"
#include "switchd/client/launch.h"

void require_root(void)
{
    if (geteuid() != 0)
        cr_skip_test("namespaces need root");
}

void require_program(const char *name)
{
    if (run("command -v %s", name).status)
        cr_skip_test("%s is not installed", name);
}

/* The lock goes with the test's process. */
void require_guests(void)
{
    require_program("qemu-system-x86_64");
    require_program("busybox");
    cr_assert_eq(flock(open(WEFT_BUILD_DIR, O_RDONLY | O_CLOEXEC), LOCK_EX), 0);

    /* The first use fetches a kernel, which is not to count against the time allowed for a boot. */
    struct outcome fetch = run("mkdir .image; bash '" WEFT_SOURCE_DIR
                               "/controller/hosts/guest-image.sh' .image '' && rm -r .image");

    if (strstr(fetch.err, "cannot fetch"))
        cr_skip_test("%s", fetch.err);
    cr_assert_eq(fetch.status, 0, "status %d: %s", fetch.status, fetch.err);
}

const char *succeed(const char *command)
{
    struct outcome outcome = run("%s", command);

    cr_assert_eq(outcome.status, 0, "%s: status %d: %s%s", command, outcome.status, outcome.out,
                 outcome.err);
    return outcome.out;
}

double number_after(const char *text, const char *label)
{
    assert_contains(text, label);
    return strtod(strstr(text, label) + strlen(label), NULL);
}

double carried_bytes(void)
{
    const json_t *circuits = json_object_get(rig_call("status", NULL), "circuits");
    double bytes = 0;

    for (size_t i = 0; i < json_array_size(circuits); i++)
        bytes += json_number_at(json_array_get(circuits, i), "bytes");
    return bytes;
}

/* A process of its own waits for the test to end, however it does. */
static void end_daemon_with_test(void)
{
    pid_t test = getpid();

    if (fork() != 0)
        return;
    closefrom(0);

    int daemon = pidfd_open(rig.pid, 0);

    setsid();
    process_await(test, TIME_NEVER);
    pidfd_send_signal(daemon, SIGKILL, NULL, 0);
    _exit(0);
}

void hosts_rig_start(const char *arguments)
{
    const char *dir = format_text("%s/panel", scratch_folder());
    struct error err;

    setenv("WEFT_DIR", dir, 1);

    struct outcome outcome = run("weft up %s", arguments);

    cr_assert_eq(outcome.status, 0, "%s%s", outcome.err, run("tail panel/h0.log").out);
    assert_ok(daemon_connect(&rig, dir, &err), err);
    end_daemon_with_test();
}
