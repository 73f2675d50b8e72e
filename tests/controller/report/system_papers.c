/* `make papers`: its page and table on a tiny setting, and the authors' own times. */
#include "tests/support/browser.h"

#define PAPERS                                                                             \
    "PYTHONPATH='" WEFT_SOURCE_DIR "/scripts' python3 -B -m papers --weft weft --out out " \
    "--tiny "

/* Runs the command that the table shows and that starts with @p start. */
static json_t *run_shown(const char *start)
{
    return json_output(run("cd out && sh -ec \"$(grep -m 1 '^%s' papers.md)\"", start));
}

static json_t *make_papers(const char *arguments, const char **table)
{
    struct outcome outcome = run(PAPERS "%s && cp out/papers.html page.html", arguments);

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    *table = run("cat out/papers.md").out;
    return browse();
}

Test(papers, topoopt_runs_on_built_in_models_without_the_graphs)
{
    const char *table;
    json_t *seen = make_papers("topoopt --data nowhere", &table);
    double dlrm_ms = path_number(run_shown("weft bench switch:16"), "results.0.time_us") / 1e3;

    assert_contains(table, "hipersys-team/TopoOpt");
    assert_contains(table, format_text("61.2, 64.0, 210.4, 512.9 (their data) | %.1f, ", dlrm_ms));
    assert_contains(table, "2 to 3x (unconfirmed)");
    assert_contains(path_text(seen, "sixteen.rows.0"), format_text("|%.1f, ", dlrm_ms));
    assert_contains(path_text(seen, "sixteen.rows.0"), "Not comparable");
    assert_contains(path_text(seen, "cluster.rows.0"), "Not comparable");
    cr_assert_eq(json_object_size(path_value(seen, "rates.series")), 6);
    cr_assert_gt(path_number(seen, "rates.coloured"), 0.005);

    json_t *candle = json_output(
        run("cd out && weft bench switch:8@rate=400G --traffic candle-8x1024.json --engine model "
            "--algo multiring --json"));

    cr_assert_float_eq(path_number(seen, "rates.series.Ideal switch.0"),
                       path_number(candle, "results.0.time_us") / 1e3, 1e-6);
}

Test(papers, the_other_three_show_what_their_commands_give)
{
    const char *table;

    run("printf 'Before\\n## The four papers\\n### Old\\n\\n## After\\n' >manual.md");

    json_t *seen = make_papers("gadget mpress pipetune --into manual.md", &table);
    json_t *schedule = run_shown("weft run");
    json_t *plan = run_shown("weft plan");
    json_t *tuning = run_shown("weft tune");
    const char *lead = format_text("%.2fx |", path_number(schedule, "runs.0.utility") /
                                                  path_number(schedule, "runs.3.utility"));

    assert_contains(table, lead);
    cr_assert_str_eq(run("cat manual.md").out, format_text("Before\n%s\n## After\n", table));
    assert_contains(path_text(seen, "gadget.rows.0"), "Differs. With the paper's ranges");
    assert_contains(path_text(seen, "mpress.rows.1"),
                    format_text("(%.1f billion", path_number(plan, "parameters") / 1e9));
    cr_assert_float_eq(
        path_number(seen, "pipetune.series.v2.0"),
        path_number(tuning, "runs.2.tuning_s") / path_number(tuning, "runs.1.tuning_s"), 1e-6);
    assert_contains(path_text(seen, "footer"), "Permission is hereby granted");
}

Test(papers, bad_input_is_named)
{
    assert_contains(run(PAPERS "topopt").err, "'topopt' is none of topoopt");
    run("mkdir -p data/taskgraphs && for name in dlrm transformer vgg candle; do "
        "echo cut >data/taskgraphs/100${name}_16.fbuf; done");

    struct outcome outcome = run(PAPERS "topoopt --data data");

    cr_assert_eq(outcome.status, 1);
    assert_contains(outcome.err, "papers: weft bench switch:16");
    assert_contains(outcome.err, "weft: 100dlrm_16.fbuf");
}

/* The times are from the authors' packet simulator, in their multijob.ipynb. */
Test(papers, the_published_graphs_take_their_authors_times_on_the_ideal_switch)
{
    static const struct {
        const char *name;
        double ms;
    } graphs[] = {{"dlrm", 61.2}, {"transformer", 64.0}, {"vgg", 210.4}, {"candle", 512.9}};

    for (size_t i = 0; i < ARRAY_SIZE(graphs); i++) {
        json_t *json = json_output(
            run("weft bench switch:16 --traffic %s --algo auto,multiring --engine model --json",
                shared_data(format_text("taskgraphs/100%s_16.fbuf", graphs[i].name))));

        for (int algo = 0; algo < 2; algo++) {
            double ms = path_number(json, format_text("results.%d.time_us", algo)) / 1e3;

            cr_expect_float_eq(ms, graphs[i].ms, 0.1 * graphs[i].ms, "%s takes %g ms",
                               graphs[i].name, ms);
        }
    }
}
