/* The topology file of HPCC and SimAI: counts, the switches' numbers, and then the links. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/note.h"
#include "fabric/graph/settings.h"
#include "topologies/import/graph_file.h"

#define BLANKS " \t"
#define NODES_MAX (HOSTS_MAX + FABRIC_SWITCHES_MAX)
#define HPCC_COUNTS 3
#define SIMAI_COUNTS 5

struct reader {
    const char *path;
    char *rest;
    char *words; /* that are left of the line in hand */
    uint32_t line;
    uint32_t nodes;
    uint32_t switches;
    uint32_t links;
    uint32_t *numbers; /* in the fabric, of each node */
};

/* How many whole numbers the line starts with. */
static size_t count_numbers(const char *line)
{
    for (size_t count = 0;; count++) {
        line += strspn(line, BLANKS);

        size_t digits = strspn(line, "0123456789");

        if (!digits || !strchr(BLANKS "\r\n", line[digits]))
            return count;
        line += digits;
    }
}

bool is_ns3(const char *start)
{
    const char *rate = strcasestr(start, "bps") ?: strcasestr(start, "b/s");

    /* An edge list may start with "0 1 25 Gbps". */
    return count_numbers(start) >= HPCC_COUNTS && rate && rate > start + strcspn(start, "\r\n");
}

/* Moves to the next line that has words, unless this one has. False at the end. */
static bool find_words(struct reader *reader)
{
    while (!reader->words || strchr("#", *(reader->words += strspn(reader->words, BLANKS)))) {
        if (!reader->rest)
            return false;
        reader->words = strsep(&reader->rest, "\n");
        reader->line++;
    }
    return true;
}

/* Blank at the end of the line. */
static const char *next_word(struct reader *reader)
{
    if (!reader->words)
        return "";
    reader->words += strspn(reader->words, BLANKS);
    return *reader->words == '#' ? "" : strsep(&reader->words, BLANKS);
}

static int read_count(struct reader *reader, const char *what, uint32_t low, uint32_t high,
                      uint32_t *count, struct error *err)
{
    int rc = parse_within(next_word(reader), low, high, count, err);

    if (rc < 0)
        error_prefix(err, "%s", what);
    return rc;
}

/* SimAI puts the GPUs of a server and the NVSwitches after the nodes, and the GPU's type last. */
static int read_counts(struct reader *reader, struct error *err)
{
    size_t numbers = find_words(reader) ? count_numbers(reader->words) : 0;
    uint32_t gpus = 0;
    uint32_t nvswitches = 0;

    if (numbers != HPCC_COUNTS && numbers != SIMAI_COUNTS)
        return error_input(err, "expected HPCC's 'NODES SWITCHES LINKS', or SimAI's 'NODES "
                                "GPUS-A-SERVER NVSWITCHES SWITCHES LINKS GPU'");
    if (read_count(reader, "nodes", 1, NODES_MAX, &reader->nodes, err) < 0 ||
        (numbers == SIMAI_COUNTS &&
         (read_count(reader, "GPUs in a server", 0, HOSTS_MAX, &gpus, err) < 0 ||
          read_count(reader, "NVSwitches", 0, reader->nodes - 1, &nvswitches, err) < 0)) ||
        read_count(reader, "switches", 0, reader->nodes - 1 - nvswitches, &reader->switches, err) <
            0 ||
        read_count(reader, "links", 1, FABRIC_CIRCUITS_MAX / 2, &reader->links, err) < 0)
        return -EINVAL;
    reader->switches += nvswitches;
    if (reader->nodes - reader->switches > HOSTS_MAX || reader->switches > FABRIC_SWITCHES_MAX)
        return error_input(err, "more than the limit of %d hosts or %d switches", HOSTS_MAX,
                           FABRIC_SWITCHES_MAX);
    if (numbers == SIMAI_COUNTS)
        note_print("%s:%u: each GPU is a host and each NVSwitch a packet switch; the %u GPUs in a "
                   "server and their type '%.20s' are not read",
                   reader->path, reader->line, gpus, next_word(reader));
    reader->words = NULL;
    return 0;
}

/* Hosts keep their order, and so do switches. */
static int number_nodes(struct reader *reader, struct error *err)
{
    uint32_t next[] = {0, reader->nodes - reader->switches};

    reader->numbers = ARRAY_NEW(uint32_t, reader->nodes);
    if (!reader->numbers)
        return error_no_memory(err);
    for (uint32_t i = 0; i < reader->switches; i++) {
        uint32_t node;

        if (!find_words(reader) || strpbrk(reader->words, "bB"))
            return error_input(err, "the first line counts %u switches, but %u are listed",
                               reader->switches, i);
        if (read_count(reader, "switch", 0, reader->nodes - 1, &node, err) < 0)
            return -EINVAL;
        if (reader->numbers[node]++)
            return error_input(err, "switch %u is listed twice", node);
    }
    if (*next_word(reader))
        return error_input(err, "more switches are listed than the %u that the first line counts",
                           reader->switches);
    for (uint32_t node = 0; node < reader->nodes; node++)
        reader->numbers[node] = next[reader->numbers[node]]++;
    return 0;
}

static int read_link(struct reader *reader, struct link_request *link, bool *has_loss,
                     struct error *err)
{
    uint32_t from;
    uint32_t to;
    double loss = 0;

    *link = (struct link_request){.duplex = true, .line = reader->line};
    if (read_count(reader, "node", 0, reader->nodes - 1, &from, err) < 0 ||
        read_count(reader, "node", 0, reader->nodes - 1, &to, err) < 0)
        return -EINVAL;

    const char *rate = next_word(reader);
    const char *delay = next_word(reader);
    const char *share = next_word(reader);

    if (!*delay || *next_word(reader))
        return error_input(err, "expected a link such as '0 4 25Gbps 0.001ms 0'");
    if (parse_rate(rate, &link->rate_bps, err) < 0 ||
        parse_latency(delay, &link->latency_ns, err) < 0 ||
        (*share && parse_share(share, &loss, err) < 0))
        return -EINVAL;
    if (loss > 0 && !*has_loss)
        note_print("%s:%u: a link's error rate is not read: 'weft ctl impair' adds loss",
                   reader->path, reader->line);
    *has_loss |= loss > 0;
    link->from = (struct port_ref){reader->numbers[from], PORT_ANY};
    link->to = (struct port_ref){reader->numbers[to], PORT_ANY};
    return 0;
}

/* The first link's rate and latency are the fabric's. An override holds for every link. */
static int read_links(struct reader *reader, const struct fabric_settings *overrides,
                      struct fabric_builder *builder, struct error *err)
{
    bool has_loss = false;

    for (uint32_t i = 0; i < reader->links; i++) {
        struct fabric_settings settings = *overrides;
        struct fabric_settings own = FABRIC_SETTINGS_UNSET;
        struct link_request link;

        if (!find_words(reader))
            return error_input(err, "the first line counts %u links, but %u are listed",
                               reader->links, i);
        if (read_link(reader, &link, &has_loss, err) < 0)
            return -EINVAL;
        own.rate_bps = link.rate_bps;
        own.latency_ns = link.latency_ns;
        fabric_settings_inherit(&settings, &own);
        link.rate_bps = settings.rate_bps;
        link.latency_ns = settings.latency_ns;
        if (i == 0)
            builder_start(builder, reader->path, reader->nodes - reader->switches, reader->switches,
                          &settings);
        builder_add(builder, link);
    }
    /* HPCC's own example explains the format below its links. */
    if (find_words(reader) && isdigit((unsigned char)*reader->words))
        return error_input(err, "more links are listed than the %u that the first line counts",
                           reader->links);
    if (find_words(reader))
        note_print("%s:%u: the text below the links is not read", reader->path, reader->line);
    return 0;
}

int ns3_parse(const char *path, char *text, const struct fabric_settings *overrides,
              struct fabric **fabric, struct error *err)
{
    struct reader reader = {.path = path, .rest = text};
    struct fabric_builder builder = {0};
    int rc = read_counts(&reader, err);

    if (rc == 0)
        rc = number_nodes(&reader, err);
    if (rc == 0)
        rc = read_links(&reader, overrides, &builder, err);
    free(reader.numbers);
    if (rc == 0)
        return builder_finish(&builder, fabric, err);
    error_prefix(err, "%s:%u", path, reader.line);
    builder_abandon(&builder);
    return rc;
}
