/* A rank that has only its briefing. Barriers stand in for the orders of `weft bench`. */
#include "controller/rank/rank.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "controller/engines/briefing.h"
#include "controller/hosts/hosts.h"
#include "controller/rank/orders.h"

struct briefed {
    struct rank rank;
    struct briefing briefing;
    uint32_t number;
    struct port_count sent[FABRIC_DEGREE_MAX];
    uint64_t delivered[FABRIC_HOSTS_MAX];
    uint64_t totals[FOUND_ALL];
};

static void tell(const struct briefed *self, enum reading_kind kind, uint64_t index, uint64_t value)
{
    reading_print((struct reading){self->number, kind, index, value});
}

/* Gives a part a path, which is empty if there is no such part. */
static int make_file(const struct briefing *briefing, enum briefing_part part,
                     struct quantity *path, struct error *err)
{
    size_t length = briefing->terms.lengths[part];
    int fd = length ? memfd_create("briefing", MFD_CLOEXEC) : -1;

    *path = (struct quantity){""};
    if (!length)
        return 0;
    if (fd < 0 || write(fd, briefing->parts[part], length) != (ssize_t)length)
        return error_system(err, "cannot store the briefing");
    snprintf(path->text, sizeof(path->text), "/proc/self/fd/%d", fd);
    return 0;
}

static int join(struct briefed *self, const char *number, struct error *err)
{
    const struct briefing *briefing = &self->briefing;
    struct quantity paths[PART_SCHEDULE + 1];
    const char *const variables[][2] = {
        {"WEFT_RANK", number},
        {"WEFT_FABRIC", paths[PART_FABRIC].text},
        {"WEFT_TESTBED", paths[PART_TESTBED].text},
        {"WEFT_DIR", briefing->parts[PART_DIR]},
        {"WEFT_TIMEOUT", briefing->parts[PART_TIMEOUT]},
        {"WEFT_TRANSPORT", transport_name(briefing->terms.transport)},
        {"WEFT_EXEC_RANK"},
        {"WEFT_DILATION"},
        {"WEFT_ALGO"},
    };

    for (size_t part = 0; part < ARRAY_SIZE(paths); part++)
        if (make_file(briefing, (enum briefing_part)part, &paths[part], err) < 0)
            return -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        if (setenv(variables[i][0], variables[i][1] ? variables[i][1] : "", 1) != 0)
            return error_no_memory(err);
    return rank_join(&self->rank, briefing->parts[PART_TRAFFIC] ? paths[PART_TRAFFIC].text : NULL,
                     briefing->parts[PART_SCHEDULE] ? paths[PART_SCHEDULE].text : NULL, err);
}

static void add_usage(struct briefed *self, bool is_timed)
{
    const struct runtime_usage usage = runtime_take_usage(self->rank.runtime);

    self->totals[FOUND_RETRANSMITS] += usage.counters.retransmits;
    self->totals[FOUND_NIC_DROPS] += usage.nic_drops;
    for (uint32_t port = 0; port < self->rank.workshop.fabric->settings.degree; port++) {
        self->totals[FOUND_FRAMES] += usage.sent[port].frames;
        self->sent[port].bytes += is_timed ? usage.sent[port].bytes : 0;
        self->sent[port].wire_bytes += is_timed ? usage.sent[port].wire_bytes : 0;
    }
}

/* Filling and checking take cores too, so barriers keep them from any rank's run. */
static int iterate(struct briefed *self, uint32_t round, struct error *err)
{
    const struct briefing_terms *terms = &self->briefing.terms;
    struct rank *rank = &self->rank;
    int64_t done_at = 0;

    share_fill(&rank->share, terms->salt + round);

    int rc = runtime_barrier(rank->runtime, err);
    int64_t start_at = clock_now();

    if (rc == 0)
        rc = rank_run(rank, start_at, &done_at, err);
    if (rc == 0)
        rc = runtime_barrier(rank->runtime, err);
    if (rc < 0)
        return rc;
    add_usage(self, round >= terms->warmup);
    if (round >= terms->warmup)
        tell(self, FOUND_TIME_NS, round - terms->warmup, (uint64_t)(done_at - start_at));
    memset(self->delivered, 0, sizeof(self->delivered));
    self->totals[FOUND_WRONG] +=
        share_count_wrong(&rank->share, terms->salt + round, self->delivered);
    return 0;
}

static void tell_totals(const struct briefed *self)
{
    const struct fabric *fabric = self->rank.workshop.fabric;

    for (uint32_t port = 0; port < fabric->settings.degree; port++) {
        tell(self, FOUND_BYTES, port, self->sent[port].bytes);
        tell(self, FOUND_WIRE_BYTES, port, self->sent[port].wire_bytes);
    }
    for (uint32_t sender = 0; sender < fabric->hosts; sender++)
        if (self->delivered[sender])
            tell(self, FOUND_DELIVERED, sender, self->delivered[sender]);
    for (enum reading_kind kind = FOUND_WRONG; kind < FOUND_ALL; kind++)
        tell(self, kind, 0, self->totals[kind]);
    tell(self, FOUND_ALL, 0, 0);
}

static int measure(struct briefed *self, const char *number, struct error *err)
{
    const struct briefing_terms *terms = &self->briefing.terms;
    int rc = join(self, number, err);

    if (rc == 0)
        rc = rank_prepare(&self->rank, &terms->spec, err);
    if (rc < 0)
        return rc;
    /* What was sent to a rank that had not started says nothing about the run. */
    runtime_take_usage(self->rank.runtime);
    for (uint32_t round = 0; round < terms->warmup + terms->iterations && rc == 0; round++)
        rc = iterate(self, round, err);
    if (rc == 0)
        rc = runtime_stop(self->rank.runtime, err);
    if (rc == 0)
        tell_totals(self);
    return rc;
}

static int exec_via(const char *const *via, char *const *command, struct error *err)
{
    size_t before = 1;
    size_t after = 0;

    while (via[before])
        before++;
    while (command[after])
        after++;

    char **words = ARRAY_NEW(char *, before + after + 1);

    if (!words)
        return error_no_memory(err);
    memcpy(words, via, before * sizeof(*words));
    memcpy(words + before, command, after * sizeof(*words));
    execvp(via[0], words);

    int rc = error_system(err, "cannot run '%s', which the testbed file gives as 'via'", via[0]);

    free(words);
    return rc;
}

/* Starts again on the rank's host, if that is not here. Returns 0 if it is. */
static int move_to_host(const struct briefed *self, char *const *command, struct error *err)
{
    const struct briefing *briefing = &self->briefing;
    struct testbed *testbed = NULL;

    if (briefing->terms.enters_host)
        return host_exec(briefing->parts[PART_DIR], self->number, command, err);
    if (!briefing->parts[PART_TESTBED])
        return 0;

    int rc = testbed_parse("the testbed", briefing->parts[PART_TESTBED],
                           briefing->terms.lengths[PART_TESTBED], &testbed, err);

    if (rc == 0 && self->number < testbed->host_count) {
        const struct testbed_host *host = &testbed->hosts[self->number];

        if (host->via && !(host->machine && briefing->terms.has_launcher))
            rc = exec_via(host->via, command, err);
    }
    testbed_free(testbed);
    return rc;
}

enum exit_status rank_follow_briefing(char **argv)
{
    static struct briefed self;
    struct error err;
    bool is_placed = strcmp(argv[1], RANK_PLACED) == 0;
    char **words = argv + 2 + is_placed;
    char mode[] = RANK_PLACED;
    char number[16];
    char *command[BRIEFING_WORDS_MAX + 4] = {argv[0], mode, number};
    int rc = is_placed ? parse_count(argv[2], &self.number, &err)
                       : environment_read_rank(&self.number, &err);

    if (rc == 0)
        rc = briefing_unpack(words, &self.briefing, &err);
    if (rc < 0)
        return error_exit_status(RANK_PROGRAM, rc, &err);
    snprintf(number, sizeof(number), "%u", self.number);
    for (size_t i = 0; i < BRIEFING_WORDS_MAX && words[i]; i++)
        command[3 + i] = words[i];
    if (!is_placed)
        rc = move_to_host(&self, command, &err);
    if (rc == 0)
        rc = measure(&self, number, &err);
    if (rc < 0)
        reading_print((struct reading){self.number, FOUND_FAILURE, 0, (uint64_t)-rc, err.text});
    return rc < 0 ? EXIT_RUN_FAILED : EXIT_DONE;
}
