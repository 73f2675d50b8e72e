/* MSCCL's XML, from the file to exact data in `sim`. */

#include "collectives/algorithms/transfers.h"
#include "collectives/algorithms/verify/schedule_file.h"
#include "tests/support/support.h"

/* A step is written "TYPE SOURCE TARGET [COUNT [DEPID DEPS]]", such as "rrc i0 o0". */
static const char *steps_of(const char *list)
{
    const char *xml = "";
    int number = 0;

    for (const char *at = list; *at; at += strcspn(at, ","), at += *at == ',') {
        char type[8];
        char source[8];
        char target[8];
        char numbers[3][8] = {"1", "-1", "-1"};

        cr_assert_geq(sscanf(at, " %7[a-z] %7[a-z0-9] %7[a-z0-9] %7[0-9] %7[0-9] %7[0-9]", type,
                             source, target, numbers[0], numbers[1], numbers[2]),
                      3);
        xml =
            format_text("%s<step s='%d' type='%s' srcbuf='%c' srcoff='%s' dstbuf='%c' dstoff='%s' "
                        "cnt='%s' depid='%s' deps='%s' hasdep='0'/>",
                        xml, number++, type, source[0], source + 1, target[0], target + 1,
                        numbers[0], numbers[1], numbers[2]);
    }
    return xml;
}

static const char *tb(int id, int send, int recv, const char *steps)
{
    return format_text("<tb id='%d' send='%d' recv='%d' chan='0'>%s</tb>", id, send, recv,
                       steps_of(steps));
}

static const char *both(const char *first, const char *second)
{
    return format_text("%s%s", first, second);
}

/* GPU g is on line 2 + g. */
static const char *file_of(const char *coll, int chunks, int in_place, const char *const gpus[4])
{
    const char *xml = format_text("<algo name='t' coll='%s' nchunksperloop='%d' inplace='%d'>\n",
                                  coll, chunks, in_place);

    for (int gpu = 0; gpu < 4 && gpus[gpu]; gpu++)
        xml = format_text("%s<gpu id='%d' s_chunks='4'>%s</gpu>\n", xml, gpu, gpus[gpu]);
    return scratch_file("a.xml", format_text("%s</algo>\n", xml));
}

#define FILE_OF(coll, chunks, in_place, ...) \
    file_of(coll, chunks, in_place, (const char *const[4]){__VA_ARGS__})

static double time_us(const char *path, const char *fabric, const char *flags)
{
    json_t *output = json_output(run("weft bench %s --schedule %s --json %s", fabric, path, flags));
    json_t *result = json_array_get(json_object_get(output, "results"), 0);

    if (strstr(flags, "--check"))
        cr_assert_eq(json_number_at(result, "wrong"), 0);
    return json_number_at(result, "time_us");
}

static void assert_runs(const char *path, enum collective collective, uint32_t root,
                        uint64_t transfers)
{
    struct schedule *schedule;
    struct error err;

    assert_ok(schedule_file_load(path, NULL, &schedule, &err), err);
    cr_assert_eq(schedule->collective, collective);
    cr_assert_eq(schedule->root, root);
    cr_assert_eq(transfers_count(schedule), transfers);
    cr_assert_gt(
        time_us(path, format_text("ring:%u", schedule->ranks), "--engine sim --check --size 240K"),
        0);
    schedule_file_free(schedule);
}

static void assert_refused(const char *path, uint32_t line, const char *cause)
{
    struct schedule *schedule;
    struct error err;

    cr_assert_eq(schedule_file_load(path, NULL, &schedule, &err), -EINVAL, "for: %s", cause);
    assert_contains(err.text, cause);
    assert_contains(err.text, format_text("a.xml:%u: ", line));
}

Test(msccl, a_ring_of_fused_steps_out_of_place)
{
    assert_runs(FILE_OF("allreduce", 3, 0,
                        tb(0, 1, 2, "s i0 o0, rrs i2 o2, rrcs i1 o1, rcs o0 o0, r o2 o2"),
                        tb(0, 2, 0, "s i1 o1, rrs i0 o0, rrcs i2 o2, rcs o1 o1, r o0 o0"),
                        tb(0, 0, 1, "s i2 o2, rrs i1 o1, rrcs i0 o0, rcs o2 o2, r o1 o1")),
                COLLECTIVE_ALLREDUCE, 0, 12);
}

Test(msccl, sums_made_in_scratch)
{
    assert_runs(FILE_OF("allreduce", 2, 1, tb(0, 1, 1, "s i0 s0 2, r i0 s0 2, re s0 i0 2"),
                        tb(0, 0, 0, "s i0 s0 2, r i0 s0 2, re s0 i0 2")),
                COLLECTIVE_ALLREDUCE, 0, 4);
    assert_runs(FILE_OF("reduce_scatter", 2, 1, tb(0, 1, 1, "s i1 s0, r i0 s0, re s0 o0"),
                        tb(0, 0, 0, "s i0 s0, r i0 s0, re s0 o0")),
                COLLECTIVE_REDUCESCATTER, 0, 2);
}

Test(msccl, a_partial_sum_passes_through_a_gpu_after_its_own)
{
    assert_runs(FILE_OF("reduce", 1, 0, tb(0, 1, -1, "s i0 s0"),
                        tb(0, 2, 0, "r s0 s0, s i0 s1, s s0 s0"),
                        tb(0, -1, 1, "rrc i0 o0, rrc o0 o0")),
                COLLECTIVE_REDUCE, 2, 3);
}

Test(msccl, the_root_of_a_broadcast_is_found)
{
    assert_runs(FILE_OF("broadcast", 1, 1, tb(0, -1, 2, "r o0 o0"), tb(0, 2, -1, "s i0 o0"),
                        tb(0, 0, 1, "rcs o0 o0")),
                COLLECTIVE_BROADCAST, 1, 2);
}

Test(msccl, an_alltoall_that_forwards_through_scratch)
{
    const char *gpus[4] = {0};

    for (int gpu = 0; gpu < 3; gpu++) {
        int next = (gpu + 1) % 3;
        int last = (gpu + 2) % 3;

        gpus[gpu] = tb(0, next, last,
                       format_text("s i%d s0, s i%d s0, r s0 s0, r o0 o%d, s s0 s0, r o0 o%d", last,
                                   next, last, next));
    }

    const char *path = file_of("alltoall", 3, 0, gpus);

    assert_runs(path, COLLECTIVE_ALLTOALL, 0, 9);

    double sim = time_us(path, "ring:3", "--engine sim --size 24M");

    cr_assert_float_eq(time_us(path, "ring:3", "--engine model --size 24M"), sim, 0.05 * sim);
    /* Each circuit carries three blocks, where a direct schedule has it carry one. */
    cr_assert_float_eq(sim, 3 * (8 << 20) * 8 / 100e3, 0.03 * sim);
}

Test(msccl, converts_to_a_file_of_weft_s_own)
{
    const char *path = FILE_OF("allgather", 2, 1, tb(0, 1, 1, "s i0 o0, r o1 o1"),
                               tb(0, 0, 0, "s i0 o1, r o0 o0"));

    cr_assert_eq(run("weft schedule --check %s --out own.yaml", path).status, 0);
    cr_assert_eq(time_us("own.yaml", "ring:2", "--engine sim --check"),
                 time_us(path, "ring:2", "--engine sim"));
}

Test(msccl, faults_of_the_program_name_their_line)
{
    const char *first = tb(0, 1, 1, "s i0 o0, r o1 o1");
    const char *const cases[][2] = {
        {tb(0, 0, 0, "s i0 o1, r o0 o0, r o0 o0"), "receives what GPU 0 never sends"},
        {tb(0, 0, 0, "s i0 o1, r o0 o0, s i0 o1"), "sends what GPU 0 never receives"},
        {tb(0, 0, 0, "s i0 o1, r o0 o0 2"), "receives 2 chunks, but the one on line 2 sends 1"},
        {tb(0, 0, 0, "s s0 o1, r o0 o0"), "before anything has written it"},
        {tb(0, 0, 0, "s i0 o1, r o0 s0"), "ends with nothing at offset 0"},
        {tb(0, 0, 0, "s i0 o1, r o0 o1, cpy o1 o0"), "ends with the wrong chunk at offset 1"},
        {tb(0, 0, 0, "s i0 o1, r o0 o2"), "outside a buffer of 2 chunks"},
        {tb(0, 0, 0, "s i0 o1, rrc o1 o0"), "allgather reduces nothing"},
        {tb(0, 0, 0, "s i0 o1 1 0 7"), "name no step"},
        {tb(0, 0, 0, "send i0 o1"), "type"},
        {tb(0, 2, 0, "s i0 o1"), "another of GPUs 0 to 1"},
        {both(tb(0, 0, 0, "s i0 o1"), tb(1, 0, -1, "s i0 o1")), "same peer and channel"},
        {"<step/>", "out of place"},
        {"<tb id='0' send='0'/>", "'recv' is missing"},
        {"<tb id=0/>", "not whole, valid XML"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(FILE_OF("allgather", 2, 1, first, cases[i][0]), 3, cases[i][1]);
    assert_refused(FILE_OF("allgather", 2, 1, tb(0, 1, 1, "r o1 o1, s i0 o0"),
                           tb(0, 0, 0, "r o0 o0, s i0 o1")),
                   2, "wait in a cycle");
    assert_refused(FILE_OF("allgather", 3, 1, first, first), 1, "a multiple of the 2 GPUs");
    assert_refused(FILE_OF("custom", 2, 1, first), 1, "cannot be proved");
}

Test(msccl, wrong_sums_are_refused)
{
    const char *first = tb(0, 1, 1, "s i0 s0, rrc i0 i0");

    assert_refused(FILE_OF("allreduce", 1, 1, first, tb(0, 0, 0, "s i0 s0, r i0 i0")), 3,
                   "lacks rank 1's contribution");
    assert_refused(FILE_OF("allreduce", 1, 1, first, tb(0, 0, 0, "s i0 s0, rrc i0 i0, re i0 i0")),
                   3, "more than once");
    assert_refused(FILE_OF("allreduce", 2, 1, first, tb(0, 0, 0, "s i0 s0, rrc i1 i1")), 3,
                   "adds chunk 0 to chunk 1");
}

Test(msccl, xml_that_is_not_a_whole_algorithm)
{
    assert_refused(scratch_file("a.xml", "<algo coll='allreduce' nchunksperloop='1'>\n<gpu id='0"),
                   2, "not whole, valid XML");
    assert_refused(scratch_file("a.xml", "<?xml version='1.0' encoding='EUC-JP'?><algo \xff\xff/>"),
                   1, "valid XML");
    assert_refused(scratch_file("a.xml", "<graphml/>"), 1, "starts with <algo>");
    assert_refused(scratch_file("a.xml", "<!DOCTYPE algo [<!ENTITY a 'b'>]><algo/>"), 1, "DOCTYPE");
    assert_refused(scratch_file("a.xml", "<algo coll='allreduce' nchunksperloop='1' ngpus='2'>"
                                         "<gpu id='0'/></algo>"),
                   1, "ngpus is 2");
}

Test(msccl, published_files_give_their_oracles, .timeout = 120)
{
    static const struct {
        const char *name;
        enum collective collective;
        uint32_t gpus;
        uint64_t sent;
        uint32_t pairs;
    } oracles[] = {
        {"ring8", COLLECTIVE_ALLREDUCE, 8, 112, 8},
        {"ar_tree_12_LL", COLLECTIVE_ALLREDUCE, 4, 144, 8},
        {"ap2ll", COLLECTIVE_ALLREDUCE, 8, 1792, 56},
        {"a2a2ll", COLLECTIVE_ALLTOALL, 8, 112, 56},
        {"ag_hier_4_Simple", COLLECTIVE_ALLGATHER, 4, 48, 8},
        {"teccl_amd_32", COLLECTIVE_ALLGATHER, 32, 1984, 215},
    };

    for (size_t i = 0; i < ARRAY_SIZE(oracles); i++) {
        const char *path = shared_data(format_text("msccl/%s.xml", oracles[i].name));
        const char *fabric = format_text("topoopt:%u", oracles[i].gpus);
        bool is_used[32][32] = {{false}};
        uint32_t pairs = 0;
        struct schedule *schedule;
        struct error err;

        assert_ok(schedule_file_load(path, NULL, &schedule, &err), err);
        cr_assert_eq(schedule->collective, oracles[i].collective);
        cr_assert_eq(schedule->ranks, oracles[i].gpus);
        cr_assert_eq(transfers_count(schedule), oracles[i].sent);
        for (uint32_t rank = 0; rank < schedule->ranks; rank++) {
            for (uint32_t at = 0; at < schedule->step_count(schedule, rank); at++) {
                struct step step = schedule->step(schedule, rank, at);

                pairs += step.kind == STEP_SEND && !is_used[rank][step.peer];
                is_used[rank][step.peer] |= step.kind == STEP_SEND;
            }
        }
        cr_assert_eq(pairs, oracles[i].pairs, "%s", path);
        schedule_file_free(schedule);

        double sim = time_us(path, fabric, "--engine sim --check --size 4M");

        cr_assert_float_eq(time_us(path, fabric, "--engine model --size 4M"), sim, 0.1 * sim, "%s",
                           path);
    }
}
