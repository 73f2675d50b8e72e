/* A panel that Weft does not emulate: real cables or a real switch, patched by a hook or by hand.
 */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system/process.h"
#include "controller/hosts/cabling.h"
#include "controller/hosts/finding.h"
#include "controller/panels/driver.h"
#include "fabric/graph/builder.h"

#define PATCH_LIST_VERSION 1

static void print_patch(FILE *out, const struct testbed *testbed, const struct fabric *fabric,
                        uint32_t index)
{
    const struct circuit *circuit = &fabric->circuits[index];
    uint32_t back = fabric_circuit_from(fabric, circuit->to);
    bool is_duplex = back != NO_CIRCUIT && port_equal(fabric->circuits[back].to, circuit->from);
    struct quantity from = port_name(fabric->hosts, circuit->from);
    struct quantity to = port_name(fabric->hosts, circuit->to);

    if (!is_duplex || index <= back)
        fprintf(out, "%s %s %s %s %s\n", from.text, is_duplex ? "--" : "->", to.text,
                testbed_find(testbed, circuit->from)->label ?: from.text,
                testbed_find(testbed, circuit->to)->label ?: to.text);
}

/* NULL when there is no memory. */
static char *patch_list(const struct testbed *testbed, const struct fabric *fabric)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        print_patch(out, testbed, fabric, i);
    fclose(out);
    return text;
}

/* So that the hook can tell Weft's ports from others on the same panel. */
static void add_labels(struct command *hook, const struct testbed *testbed)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    for (uint32_t host = 0; out && host < testbed->host_count; host++)
        for (struct port_ref port = {host, 0}; port.port < testbed->hosts[host].port_count;
             port.port++)
            fprintf(out, " %s",
                    testbed_find(testbed, port)->label ?: port_name(HOSTS_MAX, port).text);
    if (out && fclose(out) == 0)
        command_add(hook, "WEFT_LABELS=%s", text + 1);
    else
        hook->has_failed = true;
    free(text);
}

/* It runs in the testbed file's folder, so that the file can name what lies beside it. */
static int run_hook(const struct testbed *testbed, uint32_t mtu, const char *list,
                    struct error *err)
{
    struct command hook = {0};
    char file[PATH_MAX];

    snprintf(file, sizeof(file), "%s", testbed->name);
    command_add(&hook, "env");
    command_add(&hook, "--chdir=%s", dirname(file));
    command_add(&hook, "WEFT_PATCH_VERSION=%d", PATCH_LIST_VERSION);
    command_add(&hook, "WEFT_MTU=%u", mtu);
    add_labels(&hook, testbed);
    command_add_words(&hook, testbed->hook);

    int rc = hook.has_failed ? error_no_memory(err)
                             : process_run(hook.words, list, "the testbed's hook", err);

    command_free(&hook);
    return rc;
}

static int ask_person(const struct fabric *fabric, const char *list, struct error *err)
{
    int key = '\n';

    fprintf(stderr, "weft: the patch list of %s:\n%s", fabric->origin, list);
    if (isatty(STDIN_FILENO)) {
        fputs("weft: press Enter when it is patched\n", stderr);
        do
            key = getchar();
        while (key != '\n' && key != EOF);
    }
    return key == EOF ? error_set(err, EINTR, "the panel was not patched") : 0;
}

static int check_links(const struct rank_placement *placement, const struct fabric *fabric,
                       enum cabling_scope scope, struct error *err)
{
    json_t *findings;
    int failures = cabling_check(placement, fabric, &fabric->settings, scope, &findings, err);

    for (size_t i = 0; failures > 0 && i < json_array_size(findings); i++)
        finding_print(stderr, json_array_get(findings, i));
    json_decref(findings);
    return failures > 0 ? error_set(err, EIO, "the links are not those of %s", fabric->origin)
                        : failures;
}

static int lay(const struct testbed *testbed, const struct fabric *fabric, struct error *err)
{
    char *list = patch_list(testbed, fabric);

    if (!list)
        return error_no_memory(err);

    int rc = testbed->hook ? run_hook(testbed, fabric->settings.mtu, list, err)
                           : ask_person(fabric, list, err);

    free(list);
    return rc;
}

/* The cables of @p fabric that @p before lacks, which may be NULL. */
static int find_new_cables(const struct fabric *fabric, const struct fabric *before,
                           struct fabric **cables, struct error *err)
{
    struct fabric_builder builder;

    builder_start(&builder, fabric->origin, fabric->hosts, 0, &fabric->settings);
    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        if (!before || fabric_match_circuit(fabric, i, before) == NO_CIRCUIT)
            builder_link(&builder, fabric->circuits[i].from, fabric->circuits[i].to, false);
    return builder_finish(&builder, cables, err);
}

/* Weft cannot see the light, so the dark time is all that patching and checking took. */
static int external_commit(struct panel_driver *driver, const struct fabric *fabric,
                           struct repatch *repatch, struct error *err)
{
    const struct testbed *testbed = driver->placement->testbed;
    const struct rank_placement reach = {.testbed = driver->placement->testbed};
    int64_t started_at = clock_now();
    struct fabric *moved = NULL;
    /* Wherever a job once lay, here its hosts are the testbed's first. */
    struct fabric unplaced = *fabric;

    unplaced.job.ports = NULL;

    int rc = fabric->circuit_count ? cabling_admit(testbed, &unplaced, err) : 0;

    if (rc == 0)
        rc = find_new_cables(fabric, driver->cabled, &moved, err);
    if (rc != 0)
        return rc;
    /* Running jobs hold their ports, so then only the new cables can be checked. */
    if (moved->circuit_count || !driver->has_running_jobs) {
        rc = lay(testbed, fabric, err);
        if (rc == 0)
            rc = driver->has_running_jobs ? check_links(&reach, moved, CABLING_FABRIC_PORTS, err)
                                          : check_links(&reach, fabric, CABLING_ALL_PORTS, err);
    }
    *repatch = (struct repatch){moved->circuit_count, clock_now() - started_at};
    fabric_free(moved);
    fabric_free(driver->cabled);
    driver->cabled = NULL;
    return rc < 0 ? rc : find_new_cables(fabric, NULL, &driver->cabled, err);
}

static int external_open(struct panel_driver *driver, const struct fabric *fabric,
                         struct error *err)
{
    return external_commit(driver, fabric, &(struct repatch){0}, err);
}

static void external_close(struct panel_driver *driver)
{
    fabric_free(driver->cabled);
    driver->cabled = NULL;
}

const struct panel_driver_ops external_panel = {
    .open = external_open,
    .commit = external_commit,
    .close = external_close,
};
