/* What a user has after `meson install`: the programs, the examples, the service and man pages. */
#include "tests/support/installed.h"

Test(installed, nothing_is_loaded_from_the_build_folder)
{
    const char *prefix = install();
    const char *loaded =
        run_installed(prefix, "ldd $(grep -IL . $prefix/bin/*) $(find root -name '*.so')");

    assert_contains(loaded, format_text("libweft.so.1 => %s/", prefix));
    cr_assert_null(strstr(loaded, WEFT_BUILD_DIR), "%s", loaded);
    cr_assert_null(strstr(loaded, "not found"), "%s", loaded);
}

Test(installed, the_example_fabrics_load)
{
    run_installed(install(), "cd $prefix/share/doc/weft/topologies; "
                             "for file in *.dot examples/*; do weft topo $file; done");
}

Test(installed, examples_are_found_from_any_folder)
{
    const char *out = run_installed(install(), "weft topo testbed-12.yaml@rate=10G 2>&1; "
                                               "weft work examples/pipeline.work; "
                                               "weft plan examples/pipeline.work; "
                                               "weft run examples/demo.yaml --hosts 12 --limit 1; "
                                               "! weft run demo.yaml --hosts 12");

    assert_contains(out, "share/doc/weft/topologies/examples/testbed-12.yaml");
}

Test(installed, bash_completes_commands_actions_and_flags)
{
    const char *out = run_installed(
        install(), "source $prefix/share/bash-completion/completions/weft\n"
                   "try() { COMP_WORDS=(weft \"$@\") COMP_CWORD=$# COMPREPLY=(); _weft || true; "
                   "echo \"${COMPREPLY[*]}\"; }\n"
                   "try be; try ctl --json re; try ctl impair h0.1 --lo; try bench ring:4 --eng; "
                   "try bench ''; try exec all -- --he");

    cr_assert_str_eq(out, "bench\nrestore\n--loss\n--engine\n\n\n");
}

Test(installed, the_packages_have_the_programs_version)
{
    assert_contains(run("head -n 1 '%s/debian/changelog'", WEFT_SOURCE_DIR).out,
                    "weft (" WEFT_VERSION ")");
}

/* Plays systemd's part: it runs the unit's two commands, with the variables that systemd sets. */
Test(installed, the_service_keeps_a_commit_over_a_restart)
{
    const char *circuits = run_installed(
        install(), "unit() { sed -n \"s|^$1=||p\" $prefix/lib/systemd/system/weft-switchd.service |"
                   "    sed \"s|[$][$]|$|g; s| \\(/[^ ]*/weft\\)| $PWD/root\\1|\"; }\n"
                   "export STATE_DIRECTORY=$WEFT_DIR FIRST_FABRIC=ring:3 OPTIONS='--dilation 2'\n"
                   "for start in 1 2; do\n"
                   "    eval \"exec $(unit ExecStart)\" & export MAINPID=$!\n"
                   "    eval \"$(unit ExecStartPost)\"\n"
                   "    weft ctl status --json | grep -o '\"from\"' | wc -l\n"
                   "    weft ctl apply ring:5 >&2\n"
                   "    kill $MAINPID; wait $MAINPID\n"
                   "done");

    cr_assert_str_eq(circuits, "6\n10\n");
}

#define PAGE_FUNCTIONS                                                          \
    "page() { LC_ALL=C MANWIDTH=2000 man --nh -M $prefix/share/man \"$1\"; }\n" \
    "flags() { { grep -oE -- '--[a-z][a-z_-]*' || true; } | sort -u; }\n"       \
    "listed() { \"$@\" --help | sed -nE 's/^  ([a-z]+)[ A-Z]*  [a-z].*/\\1/p'; }\n"

Test(installed, man_pages_have_just_the_flags_of_help)
{
    const char *shown =
        run_installed(install(), PAGE_FUNCTIONS
                      "for program in $prefix/bin/*; do page ${program##*/} >/dev/null; done\n"
                      "for program in weft-switchd weft-perf weft-host; do\n"
                      "    diff <($program --help | flags) <(page $program | flags)\n"
                      "done\n"
                      "{ for name in $(listed weft); do weft $name --help; done\n"
                      "  for name in $(listed weft ctl); do weft ctl $name --help; done; } >help\n"
                      "diff <(flags <help) <(page weft | flags)\n"
                      "page weft");

    assert_contains(shown, "--oversubscribe F");
    assert_contains(shown, "weft ctl impair PORT");
}

Test(installed, the_librarys_man_page_has_every_function)
{
    const char *missing = run_installed(
        install(), PAGE_FUNCTIONS
        "nm -D --defined-only $(find root -name libweft.so) | grep -o 'weft_[a-z_]*' >exported\n"
        "page libweft >page\n"
        "for name in $(<exported); do grep -q \"[ *]$name([a-z]\" page || echo $name; done");

    cr_assert_str_empty(missing);
}
