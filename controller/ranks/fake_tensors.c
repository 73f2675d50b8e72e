#include "controller/ranks/fake_tensors.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/setting.h"
#include "base/system/interrupt.h"
#include "base/system/private_folder.h"
#include "base/system/process.h"
#include "base/text/scan.h"
#include "controller/hosts/rank_variables.h"
#include "controller/hosts/supervisor.h"
#include "fabric/graph/work_time.h"
#include "work/import/work_file.h"

#define START_PREFIX "start."
#define POLL_NS (20 * NS_PER_MS)
#define ADVICE "on fake tensors, a program must import weft.torch and call init_process_group"

struct recording {
    const struct fake_request *request;
    char folder[PATH_MAX];
    pid_t *pids; /* of each rank: 0 until it starts, and -1 once it has ended */
    uint32_t running;
};

struct file_path {
    char text[PATH_MAX + 32];
};

static struct file_path rank_file(const struct recording *recording, const char *prefix,
                                  uint32_t rank)
{
    struct file_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s%u", recording->folder, prefix, rank);
    return path;
}

static int become_rank(void *context)
{
    const struct recording *recording = context;
    struct error err;

    if (export_rank_variables(&err) < 0)
        return (int)error_exit_status("weft", -EIO, &err);
    process_exec(recording->request->command);
}

static int start_rank(struct recording *recording, uint32_t rank, struct error *err)
{
    struct command variables = {0};

    add_rank_variables(&variables, rank);
    command_add(&variables, "WORLD_SIZE=%u", recording->request->ranks);
    command_add(&variables, "WEFT_FAKE_TENSORS=%s", recording->folder);
    command_add(&variables, "WEFT_FAKE_DEVICE=%s", recording->request->device->name);
    command_add(&variables, "WEFT_FAKE_EVERY_RANK=%s", recording->request->every_rank ? "1" : "");
    /* With no store to go to, a program that would wait for its other ranks fails at once. */
    command_add_words(&variables, (const char *[]){"LOCAL_WORLD_SIZE=1", "MASTER_ADDR",
                                                   "MASTER_PORT", "WEFT_FABRIC", NULL});

    const struct process_spec spec = {.body = become_rank,
                                      .context = recording,
                                      PROCESS_FILES(DEV_NULL, STDERR_FILENO, STDERR_FILENO),
                                      .variables = variables.words,
                                      .death_signal = SIGKILL};
    pid_t pid = variables.has_failed ? error_no_memory(err) : process_start(&spec, err);

    command_free(&variables);
    if (pid < 0)
        return pid;
    fprintf(stderr, "weft: running rank %u of %u on fake tensors\n", rank,
            recording->request->ranks);
    recording->pids[rank] = pid;
    recording->running++;
    return 0;
}

static int start_wanted_ranks(struct recording *recording, struct error *err)
{
    DIR *folder = opendir(recording->folder);
    int rc = folder ? 0 : error_system(err, "cannot read %s", recording->folder);
    uint32_t rank;

    for (const struct dirent *file; rc == 0 && (file = readdir(folder));) {
        if (!starts_with(file->d_name, START_PREFIX))
            continue;
        rc = parse_within(file->d_name + strlen(START_PREFIX), 0, recording->request->ranks - 1,
                          &rank, err);
        if (rc == 0 && !recording->pids[rank])
            rc = start_rank(recording, rank, err);
    }
    if (folder)
        closedir(folder);
    return rc;
}

static int note_end(struct recording *recording, uint32_t rank, int status, struct error *err)
{
    bool has_part = access(rank_file(recording, "part.", rank).text, F_OK) == 0;
    char name[32];

    recording->pids[rank] = -1;
    recording->running--;
    snprintf(name, sizeof(name), "rank %u", rank);
    if (status == 0)
        return has_part ? 0 : error_set(err, EIO, "%s recorded nothing: " ADVICE, name);
    process_failure(name, status, err);
    if (shell_status(status) != STATUS_NOT_FOUND &&
        access(rank_file(recording, "imported.", rank).text, F_OK) != 0)
        error_append(err, "; " ADVICE);
    return -EIO;
}

static int reap(struct recording *recording, struct error *err)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (uint32_t rank = 0; rank < recording->request->ranks; rank++)
            if (recording->pids[rank] == pid && note_end(recording, rank, status, err) < 0)
                return -EIO;
    return 0;
}

static int run_ranks(struct recording *recording, struct error *err)
{
    const int64_t timeout_ns = recording->request->timeout_ns;
    const int64_t started_at = clock_now();
    const struct timespec pause = clock_timespec(POLL_NS);
    int first = open(rank_file(recording, START_PREFIX, 0).text, O_CREAT | O_CLOEXEC, 0600);
    int rc = first < 0 ? error_system(err, "cannot write in %s", recording->folder) : close(first);

    prctl(PR_SET_CHILD_SUBREAPER, 1UL);
    while (rc == 0 && (rc = start_wanted_ranks(recording, err)) == 0 && recording->running) {
        nanosleep(&pause, NULL);
        rc = interrupt_check(err) ?: reap(recording, err);
        if (rc == 0 && timeout_ns && recording->running && clock_now() - started_at > timeout_ns)
            rc = error_set(err, ETIMEDOUT, "the command has not ended within --timeout %s",
                           format_time(timeout_ns).text);
    }
    process_kill_descendants();
    return rc;
}

static int read_recording(const struct recording *recording, struct work_graph **graph,
                          struct error *err)
{
    struct file_path path;

    snprintf(path.text, sizeof(path.text), "%s/work", recording->folder);

    int rc = work_read(&(struct work_request){path.text}, graph, err);

    if (rc == -EINVAL && !recording->request->every_rank)
        error_append(err, ". If ranks of one group do different things, give --every-rank");
    if (rc < 0)
        return rc == -EINVAL ? -EIO : rc;
    return work_time_on(*graph, recording->request->device, 1, err);
}

int record_on_fake_tensors(const struct fake_request *request, struct work_graph **graph,
                           struct error *err)
{
    struct recording recording = {request};
    const char *temporary = getenv("TMPDIR") ?: "";

    *graph = NULL;
    snprintf(recording.folder, sizeof(recording.folder), "%s/weft-XXXXXX",
             *temporary == '/' ? temporary : "/tmp");
    if (!mkdtemp(recording.folder))
        return error_system(err, "cannot make the directory %s", recording.folder);
    recording.pids = ARRAY_NEW(pid_t, request->ranks);

    int rc = recording.pids ? run_ranks(&recording, err) : error_no_memory(err);

    if (rc == 0)
        rc = read_recording(&recording, graph, err);
    private_folder_remove(recording.folder);
    free(recording.pids);
    return rc;
}
