/* The commands of the guide and the README, run on an installed Weft. follow.py gives the rules. */
#include <glob.h>

#include "tests/support/installed.h"
#include "tests/support/lab/lab.h"
#include "tests/support/python.h"

#define FOLLOW "'" WEFT_SOURCE_DIR "/tests/guide/follow.py' "
#define MANUAL "$prefix/share/doc/weft/"
#define PAGES MANUAL "README.md " MANUAL "docs/guide/*.md"

/* Each page gets an empty folder. A need that no page has would check nothing. */
static const char *follow_all_that_need(const char *need)
{
    return format_text("pages=$(grep -lF '<!-- needs: %s -->' " PAGES ")\n"
                       "for page in $pages; do\n"
                       "    (cd $(mktemp -dp .); cp -r " MANUAL "examples .\n"
                       "     " FOLLOW "$page '%s')\n"
                       "done",
                       need, need);
}

static void follow_with_python(const char *python, const char *need)
{
    run_installed(install(), format_text("PATH=$prefix/bin:$(dirname '%s'):$PATH; %s", python,
                                         follow_all_that_need(need)));
}

Test(guide, each_page_runs_and_prints_what_it_shows)
{
    const char *prefix = install();
    glob_t pages;

    cr_assert_eq(glob(format_text("%s/share/doc/weft/docs/guide/*.md", prefix), 0, NULL, &pages),
                 0);
    for (size_t i = 0; i < pages.gl_pathc; i++)
        run_installed(prefix, format_text("cd $(mktemp -dp .); " FOLLOW "'%s'", pages.gl_pathv[i]));
    globfree(&pages);
    assert_contains(run("cat */found.svg").out, "<svg");
    assert_contains(run("cat */answer.html").out, "qwen3-30b-a3b");
}

Test(guide, the_readmes_example_runs_in_a_clone)
{
    struct outcome outcome =
        run("ln -s '" WEFT_BUILD_DIR "' build; " FOLLOW "'" WEFT_SOURCE_DIR "/README.md'");

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    assert_contains(outcome.out, "build/weft ");
}

Test(guide, the_commands_for_pytorch_run)
{
    follow_with_python(debians_torch(), "PyTorch");
}

Test(guide, the_commands_for_pytorch_2_run)
{
    follow_with_python(torch_2(), "PyTorch 2");
}

/* The three namespaces that stay are the lab's own. */
Test(guide, the_commands_for_root_run_and_leave_nothing)
{
    const char *script = format_text("sudo() { env \"$@\"; }; export -f sudo\n%s; ip netns | wc -l",
                                     follow_all_that_need("root"));
    struct outcome outcome = lab_run("ping", with_installed(install(), script));

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_str_eq(outcome.out + strlen(outcome.out) - 3, "\n3\n");
}

Test(guide, the_other_commands_run)
{
    const char *needs =
        run_installed(install(), "for page in " PAGES "; do " FOLLOW "$page --needs; done | "
                                 "sed -E '/^(PyTorch|PyTorch 2|root)$/d' | sort -u | "
                                 "paste -sd ';' | sed -z 's/;/; /g; s/\\n//'");

    if (*needs)
        cr_skip_test("only their flags were checked, since they need: %s", needs);
}

Test(guide, a_page_that_is_wrong_fails)
{
    static const struct {
        const char *page;
        const char *argument;
        const char *message;
    } cases[] = {
        {"```sh\nfalse\necho 1\n```\n```sh\necho 2\n```\n", "", "exit status 1 from:\nfalse"},
        {"```sh\necho 1.5 ms\n```\n```text\n1.6 ms\n```\n", "", "shows:\n1.6 ms"},
        {"```sh\necho 1.5 ms\n```\n```text measured\n1.6 us\n```\n", "", "shows:\n1.6 us"},
        {"```sh\necho a; echo b\n```\n```text\nb\na\n```\n", "", "shows:\na"},
        {"```\nweft down\n```\n", "", "nothing would check"},
        {"<!-- needs: x -->\n```sh\nweft topo --nope\n```\n", "--needs", "has no --nope"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        scratch_file("page.md", cases[i].page);
        assert_fails(run("rm -f .step*; " FOLLOW "page.md %s", cases[i].argument), 1,
                     cases[i].message);
    }
}
