/* Changing the fabric, whole or on one shard, and telling a job what it runs on. */
#include <stdlib.h>
#include <string.h>

#include "fabric/graph/fabric_file.h"
#include "fabric/graph/gpus.h"
#include "fabric/graph/settings.h"
#include "fabric/optics/port_choice.h"
#include "fabric/optics/shard.h"
#include "switchd/control/methods.h"
#include "switchd/protocol.h"

struct transaction {
    char *text; /* read again at the commit, if other shards have changed by then */
    size_t length;
    double dilation;    /* 0 keeps the daemon's */
    int64_t generation; /* that the client last saw */
    int any_ports;
    struct fabric *result; /* what it makes of the fabric of generation staged_in */
    int64_t staged_in;
    struct shard shard; /* no hosts for the whole fabric */
};

/* Clearing the shard's tables, which only parse_shard() fills, would take longer than a patch. */
static struct transaction *transaction_new(void)
{
    struct transaction *transaction = malloc(sizeof(*transaction));

    if (transaction)
        memset(transaction, 0, offsetof(struct transaction, shard.hosts));
    return transaction;
}

void transaction_free(struct transaction *transaction)
{
    if (!transaction)
        return;
    fabric_free(transaction->result);
    free(transaction->text);
    free(transaction);
}

static bool covers(const struct shard *shard, const struct fabric *fabric, uint32_t node)
{
    return !shard->count ||
           (node < fabric->hosts && shard->ranks[fabric_host_of(fabric, node)] != NOT_IN_SHARD);
}

/* The last generation that touched the shard. */
static int64_t patched_in(const struct saved_state *state, const struct shard *shard)
{
    int64_t last = shard->count ? 0 : state->generation;

    for (uint32_t node = 0; shard->count && node < state->fabric->hosts; node++)
        if (covers(shard, state->fabric, node))
            last = MAX(last, state->patched_in[node]);
    return last;
}

static int check_generation(const struct saved_state *state, const struct shard *shard,
                            int64_t seen, struct error *err)
{
    if (seen < patched_in(state, shard) || seen > state->generation)
        return error_set(err, ESTALE, "generation %jd is stale: the fabric is at generation %jd",
                         (intmax_t)seen, (intmax_t)state->generation);
    return 0;
}

/* The host outside the shard, if any, that a circuit joins to one inside. */
static const struct port_ref *outer_end(const struct shard *shard, const struct fabric *fabric,
                                        const struct circuit *circuit)
{
    bool from_inside = covers(shard, fabric, circuit->from.node);
    const struct port_ref *outer = from_inside ? &circuit->to : &circuit->from;

    return from_inside != covers(shard, fabric, circuit->to.node) && outer->node < fabric->hosts
               ? outer
               : NULL;
}

static int check_neighbours(const struct daemon *daemon, const struct shard *shard,
                            struct error *err)
{
    const struct fabric *fabric = daemon->state.fabric;

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct port_ref *outer = outer_end(shard, fabric, &fabric->circuits[i]);

        if (outer && port_in_use(daemon_port(daemon, *outer)))
            return error_set(err, EBUSY, "the shard would unpatch %s, which is in use outside it",
                             fabric_port_name(fabric, *outer).text);
    }
    return 0;
}

/* The transaction's own fabric, with the ports that it will have. */
static int read_given(const struct fabric *present, const struct transaction *transaction,
                      struct fabric **given, struct error *err)
{
    const struct shard *shard = &transaction->shard;
    struct fabric *written;
    int rc = fabric_file_parse("fabric", transaction->text, transaction->length,
                               &FABRIC_SETTINGS_UNSET, &written, err);

    *given = written;
    if (rc < 0)
        return rc;
    free(written->job.ports);
    written->job = (struct job_placement){0};
    if (shard->count && shard->count != fabric_of_hosts(written)->hosts)
        return error_input(err, "the fabric has %u hosts, but the shard has %u",
                           fabric_of_hosts(written)->hosts, shard->count);
    if (!transaction->any_ports)
        return 0;
    rc = fabric_choose_ports(written, present, shard, given, err);
    fabric_free(written);
    return rc;
}

/* The fabric that the transaction would make of the present one. Free it after any result. */
static int resolve(const struct daemon *daemon, const struct transaction *transaction,
                   struct fabric **next, struct error *err)
{
    const struct fabric *present = daemon->state.fabric;
    int rc = read_given(present, transaction, next, err);

    if (rc < 0)
        return rc;

    struct fabric *given = *next;
    struct panel_settings panel = given->settings.panel;

    if (transaction->shard.count) {
        rc = shard_merge(present, &transaction->shard, given, next, err);
        fabric_free(given);
    }
    if (rc < 0)
        return rc;
    panel_settings_inherit(&panel, &present->settings.panel);
    (*next)->settings.panel = panel;
    return daemon_check_ports(daemon, *next, err);
}

static double dilation_after(const struct daemon *daemon, const struct transaction *transaction)
{
    return transaction->dilation != 0 ? transaction->dilation : daemon->state.dilation;
}

static double microseconds(int64_t ns)
{
    return (double)ns / (double)NS_PER_US;
}

static int read_transaction(const struct daemon *daemon, json_t *params,
                            struct transaction *transaction, struct error *err)
{
    json_int_t generation = daemon->state.generation;
    const char *hosts = NULL;
    const char *text;

    if (rpc_unpack(params, err, "{s:s%, s?s, s?F, s?I, s?b}", "fabric", &text, &transaction->length,
                   "hosts", &hosts, "dilation", &transaction->dilation, "generation", &generation,
                   "any_ports", &transaction->any_ports) < 0)
        return -EINVAL;
    if (json_object_get(params, "dilation") && !dilation_is_valid(transaction->dilation))
        return error_input(err, "the dilation must be from 1 to a billion");
    if (hosts && parse_shard(hosts, &transaction->shard, err) < 0)
        return -EINVAL;
    transaction->generation = generation;
    transaction->text = strdup(text);
    if (!transaction->text)
        return error_no_memory(err);
    return check_generation(&daemon->state, &transaction->shard, generation, err);
}

int method_stage(void *context, json_t *params, json_t **result, struct error *err)
{
    struct session *session = context;
    struct daemon *daemon = session->daemon;
    struct transaction *transaction = transaction_new();
    struct fabric *next = NULL;
    int64_t now = clock_now();
    int64_t ready_at = now;
    int rc =
        transaction ? read_transaction(daemon, params, transaction, err) : error_no_memory(err);

    transaction_free(session->staged);
    session->staged = NULL;
    if (rc == 0)
        rc = resolve(daemon, transaction, &next, err);
    if (rc == 0)
        rc = panel_prepare(&daemon->panel, next, now,
                           panel_live_stretch(next, dilation_after(daemon, transaction)), &ready_at,
                           err);
    if (rc == 0) {
        transaction->result = next;
        transaction->staged_in = daemon->state.generation;
        session->staged = transaction;
        *result = json_pack("{s:I, s:b, s:f}", "generation", (json_int_t)daemon->state.generation,
                            "lookahead", next->settings.panel.lookahead == LOOKAHEAD_ON,
                            "wall_wait_us", microseconds(ready_at - now));
    } else {
        transaction_free(transaction);
        fabric_free(next);
    }
    return rc;
}

/* How long until the panel has lit all of the shard, on the wall clock. */
static double wall_wait_us(const struct daemon *daemon, const struct shard *shard)
{
    const struct fabric *fabric = daemon->state.fabric;
    int64_t now = clock_now();
    int64_t lit_at = now;

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        uint32_t sender = fabric->circuits[i].from.node;

        if (covers(shard, fabric, sender) || fabric_is_switch(fabric, sender))
            lit_at = MAX(lit_at, panel_lit_at(&daemon->panel, i));
    }
    return microseconds(lit_at - now);
}

/* A host is touched if it is in the shard, or loses a circuit to it. */
static void mark_touched(struct saved_state *next, const struct fabric *present,
                         const struct shard *shard)
{
    for (uint32_t host = 0; host < next->fabric->hosts; host++)
        if (covers(shard, next->fabric, host))
            next->patched_in[host] = next->generation;
    for (uint32_t i = 0; i < present->circuit_count; i++) {
        const struct port_ref *outer = outer_end(shard, present, &present->circuits[i]);

        if (outer)
            next->patched_in[outer->node] = next->generation;
    }
}

static int commit(struct daemon *daemon, struct transaction *transaction, json_t **result,
                  struct error *err)
{
    struct saved_state next = daemon->state;
    struct repatch repatch = {0};
    int rc = 0;

    if (transaction->result && transaction->staged_in == next.generation) {
        next.fabric = transaction->result;
        transaction->result = NULL;
    } else {
        rc = resolve(daemon, transaction, &next.fabric, err);
    }
    next.generation++;
    next.dilation = dilation_after(daemon, transaction);
    if (rc == 0) {
        mark_touched(&next, daemon->state.fabric, &transaction->shard);
        rc = daemon_change(daemon, &next, &repatch, err);
    }
    if (rc < 0) {
        fabric_free(next.fabric);
        return rc;
    }
    *result = json_pack("{s:I, s:I, s:f, s:f, s:f, s:f}", "generation", (json_int_t)next.generation,
                        "circuits_moved", (json_int_t)repatch.circuits_moved, "dark_us",
                        microseconds(repatch.dark_ns) / next.dilation, "panel_shrink",
                        panel_settings_complete(next.fabric->settings.panel).shrink, "wall_wait_us",
                        wall_wait_us(daemon, &transaction->shard), "wall_disk_us",
                        microseconds(daemon->disk_ns));
    daemon_announce(daemon, "commit", json_incref(*result));
    return 0;
}

int method_commit(void *context, json_t *params, json_t **result, struct error *err)
{
    struct session *session = context;
    struct transaction *transaction = session->staged;

    if (!transaction)
        return error_input(err, "nothing is staged on this connection");

    json_int_t generation = transaction->generation;
    int rc = rpc_unpack(params, err, "{s?I}", "generation", &generation);

    if (rc == 0)
        rc = check_generation(&session->daemon->state, &transaction->shard, generation, err);
    if (rc == 0)
        rc = check_neighbours(session->daemon, &transaction->shard, err);
    if (rc == 0)
        rc = commit(session->daemon, transaction, result, err);
    if (rc == 0) {
        transaction_free(transaction);
        session->staged = NULL;
    }
    return rc;
}

/* The same until the job's own hosts are patched again, whatever happens to other shards. */
static uint32_t job_id(const struct saved_state *state, const struct shard *shard)
{
    uint64_t hash = hash_add(0, (uint64_t)patched_in(state, shard));

    for (uint32_t rank = 0; rank < shard->count; rank++)
        hash = hash_add(hash, shard->hosts[rank]);
    return (uint32_t)hash;
}

int method_job(void *context, json_t *params, json_t **result, struct error *err)
{
    const struct daemon *daemon = ((struct session *)context)->daemon;
    struct shard shard = {0};
    struct fabric *part = NULL;
    const char *hosts = NULL;
    int rc = rpc_unpack(params, err, "{s?s}", "hosts", &hosts);

    if (rc == 0 && hosts)
        rc = parse_shard(hosts, &shard, err);
    if (rc == 0 && hosts)
        rc = shard_extract(daemon->state.fabric, &shard, &part, err);
    if (rc < 0)
        return rc;

    struct fabric placed = part ? *part : *daemon->state.fabric;

    placed.job.id = job_id(&daemon->state, &shard);
    placed.job.dilation = daemon->state.dilation;

    char *text = fabric_file_text(&placed);

    *result = json_pack("{s:s, s:f}", "fabric", text, "wall_wait_us", wall_wait_us(daemon, &shard));
    free(text);
    fabric_free(part);
    return 0;
}
