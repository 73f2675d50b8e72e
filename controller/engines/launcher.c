#include "controller/engines/launcher.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "controller/daemon/supervisor.h"
#include "controller/engines/crew.h"

#define LAUNCHER_WORDS_MAX 16
#define STATUS_NOT_FOUND 127

static const char *const launcher_names[] = {"mpirun", "srun"};

int parse_launcher(const char *text, void *field, struct error *err)
{
    int index = parse_choice(text, launcher_names, ARRAY_SIZE(launcher_names), err);

    if (index >= 0)
        *(enum launcher *)field = (enum launcher)(LAUNCHER_MPIRUN + index);
    return MIN(index, 0);
}

static const char *launcher_name(enum launcher launcher)
{
    return launcher ? launcher_names[launcher - LAUNCHER_MPIRUN] : RANK_PROGRAM;
}

static const struct testbed_host *host_of(const struct rank_launch *launch, uint32_t rank)
{
    static const struct testbed_host here;
    uint32_t host = fabric_job_port(launch->fabric, (struct port_ref){rank, 0}).node;

    return launch->testbed ? &launch->testbed->hosts[host] : &here;
}

int launch_admit(const struct rank_launch *launch, struct error *err)
{
    for (uint32_t rank = 0; rank < launch->fabric->hosts && !launch->launcher; rank++) {
        const struct testbed_host *host = host_of(launch, rank);

        if (host->machine && !host->via)
            return error_input(err, "%s:%u: to start a rank on %s, give --launcher mpirun or srun",
                               launch->testbed->name, host->line, host->machine);
    }
    return 0;
}

/* Each rank's machine in turn, with commas. NULL when there is no memory. */
static char *list_machines(const struct rank_launch *launch)
{
    char own[HOST_NAME_MAX + 1] = "";
    char *list = NULL;
    size_t length;
    FILE *out = open_memstream(&list, &length);

    gethostname(own, sizeof(own) - 1);
    own[strcspn(own, ".")] = '\0';
    for (uint32_t rank = 0; out && rank < launch->fabric->hosts; rank++) {
        const char *machine = host_of(launch, rank)->machine;

        fprintf(out, "%s%s", rank ? "," : "", machine ? machine : own);
    }
    if (out)
        fclose(out);
    return list;
}

/* A rank has two busy threads, and pins them only if the testbed says so. */
static int exec_launcher(const struct rank_launch *launch, char *const *rank_command)
{
    char *machines = list_machines(launch);
    char count[16];
    const char *const mpirun[] = {"mpirun",          "-n",    count, "--host",    machines,
                                  "--mca",           "rmaps", "seq", "--bind-to", "none",
                                  "--oversubscribe", NULL};
    const char *const srun[] = {"srun",
                                "--ntasks",
                                count,
                                "--nodelist",
                                machines,
                                "--distribution=arbitrary",
                                "--overcommit",
                                "--cpu-bind=none",
                                "--kill-on-bad-exit",
                                NULL};
    const char *command[LAUNCHER_WORDS_MAX + BRIEFING_WORDS_MAX + 3] = {NULL};
    size_t words = 0;

    snprintf(count, sizeof(count), "%u", launch->fabric->hosts);
    for (const char *const *word = launch->launcher == LAUNCHER_SRUN ? srun : mpirun; *word; word++)
        command[words++] = *word;
    while (*rank_command)
        command[words++] = *rank_command++;
    if (machines && unsetenv("WEFT_RANK") == 0)
        execvp(launcher_name(launch->launcher), (char *const *)command);
    free(machines);
    return STATUS_NOT_FOUND;
}

static _Noreturn void become_launcher(const struct rank_launch *launch, char **rank_command,
                                      int output)
{
    const struct rank_set ranks = {launch->fabric, 0, launch->fabric->hosts, rank_command};
    struct error err;

    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    if (launch->launcher)
        _exit(exec_launcher(launch, rank_command));

    int status = supervise_ranks(&ranks, &err);

    _exit(status < 0 ? (int)error_exit_status("weft", status, &err) : status);
}

/* Returns how many ranks finished, or the first failure. */
static int read_readings(const struct rank_launch *launch, FILE *in, struct error *err)
{
    struct reading reading;
    char *line = NULL;
    size_t capacity = 0;
    int finished = 0;
    int rc = 0;

    while (!crew_interrupted && getline(&line, &capacity, in) > 0) {
        line[strcspn(line, "\n")] = '\0';
        if (!reading_parse(line, &reading) || reading.rank >= launch->fabric->hosts)
            fprintf(stderr, "%s\n", line);
        else if (reading.kind == FOUND_ALL)
            finished++;
        else if (reading.kind != FOUND_FAILURE)
            launch->found(launch->context, &reading);
        /* A timeout already names the rank at fault, which is not the one that reports it. */
        else if (rc == 0 && reading.value == ETIMEDOUT)
            rc = error_set(err, EIO, "%s", reading.text);
        else if (rc == 0)
            rc = error_set(err, EIO, "rank %u: %s", reading.rank, reading.text);
    }
    free(line);
    return rc < 0 ? rc : finished;
}

static int explain_end(const struct rank_launch *launch, int status, int finished,
                       struct error *err)
{
    const char *name = launcher_name(launch->launcher);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;

    if (crew_interrupted)
        return error_set(err, EINTR, "interrupted");
    if (finished < 0 || (uint32_t)finished == launch->fabric->hosts)
        return MIN(finished, 0);
    if (launch->launcher && code == STATUS_NOT_FOUND)
        return error_set(err, EIO, "cannot run %s: install it, or put it on the PATH", name);
    return error_set(err, EIO, "%s ended when only %d of %u ranks had finished", name, finished,
                     launch->fabric->hosts);
}

static int run_command(const struct rank_launch *launch, char **rank_command, struct error *err)
{
    int ends[2];
    int status = 0;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(err, "cannot start the ranks");
    fflush(stdout);

    pid_t pid = fork();

    if (pid == 0)
        become_launcher(launch, rank_command, ends[1]);

    FILE *in = pid > 0 ? fdopen(ends[0], "r") : NULL;
    int finished = in ? 0 : error_system(err, "cannot start the ranks");

    close(ends[1]);
    if (in)
        finished = read_readings(launch, in, err);
    if (pid > 0 && (!in || crew_interrupted))
        kill(pid, SIGTERM);
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (in)
        fclose(in);
    else
        close(ends[0]);
    return explain_end(launch, status, finished, err);
}

int launch_run(const struct rank_launch *launch, const struct briefing *briefing, struct error *err)
{
    char program[PATH_MAX];
    char mode[] = RANK_LAUNCHED;
    char *command[BRIEFING_WORDS_MAX + 3] = {program, mode};
    struct briefing_words packed;
    int rc = briefing_pack(briefing, &packed, err);

    memcpy(command + 2, packed.words, sizeof(packed.words));
    if (rc == 0)
        rc = sibling_program(RANK_PROGRAM, program, err);
    if (rc == 0)
        rc = run_command(launch, command, err);
    free(packed.text);
    return rc;
}
