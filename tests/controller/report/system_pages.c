/* --html: each page in a browser, against what the same command prints as JSON. */
#include <math.h>

#include "tests/support/browser.h"
#include "tests/support/ranks.h"
#include "tests/support/rig.h"

#define PAGE " --html page.html --json"
/* A file's name cannot hold a slash, so this one's first folder ends in '<'. */
#define HOSTILE "<!--<script></script><img src=x onerror=alert(1)>\"&amp;'"

#define assert_seen(seen, path, part) assert_contains(path_text(seen, path), part)
#define assert_count(seen, path, count) cr_assert_eq(json_array_size(path_value(seen, path)), count)

static void assert_near(double shown, double wanted)
{
    cr_assert_float_eq(shown, wanted, wanted * 1e-9, "%g is shown for %g", shown, wanted);
}

Test(pages, bench_ranks_fabrics_and_charts_what_it_prints)
{
    json_t *json = json_output(run("weft bench ring:12 topoopt:12 --rate 25G --engine model "
                                   "--algo ring,multiring -b 16K -e 16M -f 32" PAGE));
    json_t *seen = browse();
    json_t *best = path_value(json, "results.11");

    cr_assert_str_eq(path_text(seen, "headline"), format_text("topoopt:12 is fastest: %.3f ms",
                                                              path_number(best, "time_us") / 1e3));
    assert_seen(seen, "answer.text", "ring:12 takes 2.00× as long");
    assert_seen(seen, "answer.labels", "modelled: model engine");
    cr_assert_eq(json_object_size(path_value(seen, "bandwidth.series")), 6);
    for (int size = 0; size < 3; size++) {
        json_t *result = json_array_get(path_value(json, "results"), (size_t)size * 2 + 7);

        assert_near(
            path_number(seen, format_text("bandwidth.series.topoopt:12 · multiring.%d", size)),
            path_number(result, "busbw_GBps"));
        assert_near(
            path_number(seen,
                        format_text("bandwidth.series.topoopt:12 · bound (modelled).%d", size)),
            2.0 * 11 / 12 * path_number(result, "bytes") / path_number(result, "bound_us") / 1e3);
    }
    cr_assert_gt(path_number(seen, "bandwidth.coloured"), 0.005);
    assert_count(seen, "winners.rows", 3);
    assert_count(seen, "circuits.links", 24);
    assert_seen(seen, "circuits.rows.0",
                format_text("|%.1f%%", 100 * path_number(best, "circuits.0.utilisation")));
    assert_count(seen, "results.rows", 12 + 1); /* and the re-patch */
    assert_seen(seen, "footer", path_text(json, "command"));
    assert_seen(seen, "footer", "Weft " WEFT_VERSION " with the model engine");
    assert_seen(seen, "footer", "Permission is hereby granted");

    /* The check for script errors can fail. */
    run("sed -i 's/\"fabrics\":/\"lost\":/' page.html");
    assert_contains(browse_unchecked().err, "TypeError");
}

Test(pages, a_live_bench_says_measured_and_shows_its_traffic)
{
    scratch_file("traffic.csv", "0,4194304\n0,0\n");
    json_output(run("weft bench ring:2@degree=1 --traffic traffic.csv --shrink 4 --rate unlimited "
                    "--iters 1" PAGE));

    json_t *seen = browse();

    cr_assert_str_eq(path_text(seen, "answer.labels"),
                     "measured: live engine|dilation 1|shrink 4|host_limited");
    assert_seen(seen, "answer.text", "The machine or the transport set the pace");
    assert_seen(seen, "circuits.rows.0", "h0.0 → h1.0|1.0");
    cr_assert_str_eq(path_text(seen, "traffic.readouts.0"), "h0 → h0: 0");
    cr_assert_str_eq(path_text(seen, "traffic.readouts.1"), "h0 → h1: 1 MiB");
    cr_assert_float_eq(path_number(seen, "traffic.coloured"), 0.2, 0.05);
}

Test(pages, a_replay_shows_each_ranks_streams)
{
    scratch_file("job.work", "weft-work 1\nranks 2\ngroup both 0-1\nrole 0-1\n"
                             "a: compute 5ms stream=gpu label=\"<b>forward\"\n"
                             "allreduce 12500000 group=both stream=net after=a\n"
                             "compute 500us stream=gpu label=backward\nend\n");
    json_output(run("weft bench ring:2@degree=1 --traffic job.work --engine model" PAGE));

    json_t *seen = browse();

    assert_seen(seen, "streams.labels", "modelled");
    assert_seen(seen, "streams.rows.0", "both|2|");
    assert_seen(seen, "streams.readouts.0", "h0 gpu: compute: <b>forward, from 0");
    assert_seen(seen, "streams.readouts.0", "for 5");
    assert_seen(seen, "streams.text", "same times as the rank above: 1 rank");
    assert_seen(seen, "title", "job.work on 2 hosts");
    cr_assert_float_eq(path_number(seen, "streams.zoom"), 4, 0.1);
}

Test(pages, a_changing_fabric_shows_its_circuits_in_time)
{
    json_output(run("weft bench rotor:5@degree=2,one-way,switch-time=9us,relay=off --collective "
                    "alltoall --size 9M --engine model" PAGE));

    json_t *seen = browse();

    assert_seen(seen, "light.text", "Bytes waited in 4 time slots");
    assert_seen(seen, "light.text", "cost the mean port 27");
}

Test(pages, a_programs_compute_is_called_recorded)
{
    json_output(run("weft bench ring:2 switch:2 --engine model --mpi" PAGE " -- '" LIBRARY_PROGRAMS
                    "/mpi-step' serial 5 1"));

    json_t *seen = browse();

    cr_assert_str_eq(path_text(seen, "answer.labels"), "modelled: model engine|compute recorded");
    assert_seen(seen, "answer.text", "Compute (recorded)");
}

Test(pages, a_sweep_of_gpus_in_hosts_keeps_each_picture_once)
{
    json_output(run("weft bench rails:12@gpus-per-host=8 ring:12@gpus-per-host=8 --rate 100G,400G "
                    "--algo ring --engine model" PAGE));

    json_t *seen = browse();

    cr_assert_str_eq(run("grep -o '\"svg\":' page.html | wc -l").out, "2\n");
    assert_seen(seen, "circuits.text", "12 hosts of 8 GPUs");
    cr_assert_gt(json_array_size(path_value(seen, "circuits.links")), 0);
}

Test(pages, a_calendar_of_a_thousand_hosts_makes_a_small_page)
{
    struct outcome outcome =
        run("weft bench rotor:1024 --collective broadcast --algo tree --size 4K "
            "--engine model --html page.html");

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_lt(strtol(run("wc -c <page.html").out, NULL, 10), 1000000);

    json_t *seen = browse();
    const json_t *bins = path_value(seen, "circuits.series.Circuits");
    double circuits = 0;

    assert_seen(seen, "light.text", "the first 48 of 4,096 ports");
    for (size_t i = 0; i < json_array_size(bins); i++)
        circuits += json_number_value(json_array_get(bins, i));
    cr_assert_eq(circuits, 2 * 4096);
}

Test(pages, a_thousand_hosts_with_a_hostile_name_make_a_small_page)
{
    scratch_file("name", HOSTILE);

    struct outcome outcome =
        run("name=\"$(cat name)\"$'\\xff.yaml' && mkdir \"$(dirname \"$name\")\" && "
            "weft topo topoopt:1024 --yaml >\"$name\" && "
            "weft bench \"$name\" --engine model --algo multiring -b 8 -e 1M"
            " --html page.html");

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_lt(strtol(run("wc -c <page.html").out, NULL, 10), 2000000);

    json_t *seen = browse();

    assert_seen(seen, "headline", HOSTILE "?.yaml with multiring");
    assert_seen(seen, "title", "1,024 hosts");
    assert_count(seen, "circuits.links", 2048);
    assert_seen(seen, "circuits.text", "12 of 4,096 shown");
}

Test(pages, plan_shows_rivals_loads_traffic_and_memory)
{
    json_t *json = json_output(run("weft plan gpt2-xl --hosts 4 --pp 4 --micro-batch-size 2 "
                                   "--micro-batches 8 --rate 25G --compare" PAGE));
    json_t *seen = browse();

    assert_count(seen, "answer.rows", 5);
    assert_seen(seen, "answer.text",
                format_text("%.3f s", path_number(json, "iteration_us") / 1e6));
    cr_assert_str_eq(path_text(seen, "answer.labels"), "modelled");
    cr_assert_gt(path_number(json, "stages.0.peak_bytes_before"),
                 path_number(json, "device_bytes"));
    for (int i = 0; i < 4; i++) {
        double before = path_number(json, format_text("stages.%d.peak_bytes_before", i));
        const char *bar = format_text("memory.series.Before.%d", i);

        if (before == path_number(json, format_text("stages.%d.peak_bytes", i)))
            cr_assert(json_is_null(path_value(seen, bar)));
        else
            assert_near(path_number(seen, bar) * (1 << 30), before);
        assert_near(path_number(seen, format_text("memory.series.After.%d", i)) * (1 << 30),
                    path_number(json, format_text("stages.%d.peak_bytes", i)));
    }
    assert_count(seen, "circuits.rows", json_array_size(path_value(json, "circuits")));
    /* Eight micro-batches of 2 x 1024 x 1600 halves cross each of three cuts. */
    assert_seen(seen, "traffic.text", "activations150 MiB");
}

Test(pages, a_plan_that_does_not_fit_says_what_would)
{
    assert_fails(run("weft plan gpt2-xl --hosts 1 --savings none --html page.html"), 1, "not fit");

    json_t *seen = browse();

    assert_seen(seen, "headline", "It does not fit");
    assert_seen(seen, "answer.text", "It would fit with");
    cr_assert_eq(json_object_size(path_value(seen, "memory.series")), 1);
    cr_assert_gt(path_number(seen, "memory.series.Peak.0"), 16);
}

Test(pages, a_plan_has_the_terminals_ratios_and_an_absolute_scale_of_loads)
{
    struct outcome outcome = run("weft plan resnet50 --hosts 8 --compare --html page.html");
    json_t *seen = browse();
    json_t *row;
    size_t index;

    /* A row is the fabric, its ports, its time, its ratio, and more. */
    json_array_foreach (path_value(seen, "answer.rows"), index, row) {
        char name[128];
        char ratio[16];

        cr_assert_eq(
            sscanf(json_string_value(row), "%127[^|]|%*[^|]|%*[^|]|%15[0-9.]", name, ratio), 2);

        const char *line = strstr(outcome.out, format_text("\n%s ", name));

        cr_assert_not_null(line, "%s", name);
        assert_contains(format_text("%.*s", (int)strcspn(line + 1, "\n"), line + 1),
                        format_text(" %sx ", ratio));
    }
    cr_assert_gt(index, 1);
    assert_seen(seen, "circuits.text", "0.0% busy100.0% busy");
}

Test(pages, run_shows_jobs_by_host_with_their_names_as_text)
{
    scratch_file("jobs.yaml",
                 "weft: 1\njobs:\n"
                 "  - model: resnet50\n    workers: 2\n    duration: 100s\n    id: " HOSTILE "\n"
                 "  - {id: __proto__, model: resnet50, workers: 2, duration: 100s, arrival: 1s}\n"
                 "  - {id: huge, model: resnet50, workers: 9, duration: 1s, arrival: 2s}\n");

    json_t *json = json_output(
        run("weft run jobs.yaml --hosts 2 --policy fifo,las --panel mems-3d --slot 20s" PAGE));
    json_t *seen = browse();

    assert_seen(seen, "headline", "fifo finishes jobs soonest");
    assert_seen(seen, "answer.rows.0",
                format_text("fifo|%.1f s|", path_number(json, "runs.0.mean_jct_s")));
    assert_seen(seen, "answer.labels", "stand-in");
    assert_seen(seen, "hosts.rows.0", HOSTILE "|resnet50|finished");
    assert_seen(seen, "hosts.rows.2", "huge|resnet50|rejected: ");
    assert_seen(seen, "hosts.readouts.0", "h0: " HOSTILE ": 2 workers from 0");
    assert_seen(seen, "hosts.readouts.1", "h0: __proto__: 2 workers");
    assert_seen(seen, "hosts.readouts.2",
                format_text("Re-patch at 0: %.0f circuits moved",
                            path_number(json, "runs.0.repatches.0.circuits_moved")));
    cr_assert_gt(path_number(seen, "hosts.coloured"), 0.4);
    cr_assert_float_eq(path_number(seen, "hosts.zoom"), 4, 0.1);
    assert_count(seen, "completions.series.las", 2);
}

Test(pages, tune_compares_methods_and_lists_probes_and_trials)
{
    json_t *json = json_output(run("weft tune vgg16 --hosts 4 --rate 10G --epochs 9 --store store "
                                   "--method pipetune,v1,v2" PAGE));
    json_t *seen = browse();
    json_t *tuned = path_value(json, "runs.0");

    assert_count(seen, "answer.rows", 3);
    assert_seen(seen, "answer.rows.0",
                format_text("|%.0f|%.1f ms|", path_number(tuned, "probes"),
                            path_number(tuned, "best.iteration_us") / 1e3));
    cr_assert_str_eq(path_text(seen, "answer.labels"),
                     "modelled: model engine|energy modelled|synthetic score");
    assert_count(seen, "probes.rows", 1 + (size_t)path_number(tuned, "probes"));
    assert_seen(seen, "probes.text", "algorithm tree");
    assert_count(seen, "course.series.pipetune", (size_t)path_number(tuned, "epochs"));
    cr_assert_eq(json_object_size(path_value(seen, "trials.series")), path_number(tuned, "trials"));
}

Test(pages, a_path_that_cannot_be_written_is_refused_before_any_work)
{
    static const char *const commands[] = {
        "bench ring:4 --html",
        "bench ring:4 --timeline",
        "plan gpt2-xl --hosts 8 --html",
        "run paper:9 --hosts 4 --html",
        "run paper:9 --hosts 4 --timeline",
        "tune vgg16 --hosts 4 --store store --html",
        "tune vgg16 --hosts 4 --store store --timeline",
    };

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        struct outcome outcome = run("weft %s absent/file", commands[i]);

        assert_fails(outcome, 2, "cannot write absent/file: No such file");
        cr_assert_str_empty(outcome.out);
    }
    assert_fails(run("weft bench ring:4 --html ."), 2, "Is a directory");
    assert_fails(run("weft bench ring:4 --html a --timeline a"), 2, "both name a");
    assert_fails(run("weft bench ring:0 --html a"), 2, "ring:0");
    cr_assert_str_empty(run("ls").out);
}

Test(pages, a_full_disk_is_an_error_that_loses_nothing_else)
{
    struct outcome full =
        run("weft bench ring:4 --engine model --html /dev/full --timeline t.json");

    assert_fails(full, 1, "cannot write /dev/full: No space");
    assert_contains(full.out, "ring:4");
    json_output(run("cat t.json"));

    scratch_file("page.html", "the old page");
    assert_fails(run("trap '' XFSZ; ulimit -f 64; weft plan resnet50 --hosts 2 --html page.html"),
                 1, "cannot write page.html");
    cr_assert_str_eq(run("cat page.html*").out, "the old page");
}
