#include "controller/report/drawing.h"

#include <gvc.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/settings.h"

#define SVG_CIRCUITS_MAX 65536
/* In points. A node is 36 wide, which holds the longest name. */
#define NODE_SPACING 58.0
#define SMALLEST_RADIUS 150.0
#define SMALLEST_TIER_GAP 90.0
#define TIER_GAP_PER_WIDTH 0.1
#define PLAIN UINT32_MAX

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const palette[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};
static const char plain_colour[] = "#888888";

struct drawing {
    const struct fabric *fabric;
    Agraph_t *graph;
    Agnode_t **nodes;
    uint32_t *kinds; /* for each circuit: the index of its stride, or its ring's kind, or PLAIN */
    uint32_t *tiers; /* for each node: the hops to the nearest host */
    uint32_t whole_rings;
    bool has_group_rings;
};

static void set(void *object, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

static void set(void *object, const char *name, const char *format, ...)
{
    char value[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    agsafeset(object, (char *)name, value, (char *)"");
}

static void set_default(Agraph_t *graph, int kind, const char *name, const char *value)
{
    agattr(graph, kind, (char *)name, (char *)value);
}

static const char *colour_of(uint32_t kind)
{
    return kind == PLAIN ? plain_colour : palette[kind % ARRAY_SIZE(palette)];
}

/* Marks one plain link from @p from to @p to, if there is one. */
static bool mark_link(struct drawing *drawing, uint32_t from, uint32_t to, uint32_t kind)
{
    const struct fabric *fabric = drawing->fabric;

    for (uint32_t i = fabric->first_out[from]; i < fabric->first_out[from + 1]; i++) {
        if (fabric->circuits[i].to.node != to || drawing->kinds[i] != PLAIN)
            continue;
        drawing->kinds[i] = kind;
        if (fabric_reverse(fabric, i) != NO_CIRCUIT)
            drawing->kinds[fabric_reverse(fabric, i)] = kind;
        return true;
    }
    return false;
}

static void mark_strides(struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;

    for (uint32_t i = 0; i < fabric->stride_count; i++)
        for (uint32_t host = 0; host < fabric->hosts; host++)
            while (mark_link(drawing, host, (host + fabric->strides[i]) % fabric->hosts, i))
                continue;
}

/* Each ring through all hosts is a kind of its own. The rings of smaller groups share the next. */
static void mark_rings(struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    uint32_t whole = 0;

    for (uint32_t i = 0; i < fabric->ring_count; i++)
        drawing->whole_rings += fabric->rings[i].length == fabric->hosts;
    drawing->has_group_rings = drawing->whole_rings < fabric->ring_count;
    for (uint32_t i = 0; i < fabric->ring_count; i++) {
        const struct ring *ring = &fabric->rings[i];
        uint32_t kind = ring->length == fabric->hosts ? whole++ : drawing->whole_rings;

        for (uint32_t at = 0; at < ring->length; at++)
            mark_link(drawing, ring->hosts[at], ring->hosts[(at + 1) % ring->length], kind);
    }
}

static void add_legend(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    uint32_t kinds = fabric->stride_count ? fabric->stride_count : drawing->whole_rings;
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");

    if (!out)
        return;
    fprintf(out, "%u hosts, degree %u", fabric->hosts, fabric->settings.degree);
    for (uint32_t i = 0; i < MIN(kinds, ARRAY_SIZE(palette)); i++)
        fprintf(out, "<br/><font color=\"%s\">%s %u</font>", colour_of(i),
                fabric->stride_count ? "stride" : "ring",
                fabric->stride_count ? fabric->strides[i] : i + 1);
    if (kinds > ARRAY_SIZE(palette))
        fputs("<br/>the colours then repeat", out);
    if (drawing->has_group_rings)
        fprintf(out, "<br/><font color=\"%s\">rings of smaller groups</font>", colour_of(kinds));
    fclose(out);

    char *label = agstrdup_html(drawing->graph, text);

    agsafeset(drawing->graph, (char *)"label", label, (char *)"");
    agstrfree(drawing->graph, label);
}

/* The legend and the lines grow with the picture, so that they show when it is seen whole. */
static void scale_marks(const struct drawing *drawing, double width)
{
    char thickness[16];

    snprintf(thickness, sizeof(thickness), "%.1f", CLAMP(width / 900, 1.4, 4));
    set_default(drawing->graph, AGEDGE, "penwidth", thickness);
    set(drawing->graph, "fontsize", "%.0f", fmax(14, width / 50));
}

/* In the order of the first ring, if that takes in every host. */
static void place_on_circle(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    double radius = fmax(SMALLEST_RADIUS, fabric->hosts * NODE_SPACING / (2 * M_PI));
    bool by_ring =
        !fabric->stride_count && fabric->ring_count && fabric->rings[0].length == fabric->hosts;

    for (uint32_t place = 0; place < fabric->hosts; place++) {
        double angle = 2 * M_PI * place / fabric->hosts;

        set(drawing->nodes[by_ring ? fabric->rings[0].hosts[place] : place], "pos", "%.1f,%.1f",
            radius * (1 + sin(angle)), radius * (1 + cos(angle)));
    }
    scale_marks(drawing, 2 * radius);
}

/* Hosts stand in the bottom row, and switches above them. */
static void place_in_tiers(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    uint32_t *tiers = drawing->tiers;
    double width = MAX(fabric->hosts, fabric->switches) * NODE_SPACING;
    double gap = fmax(SMALLEST_TIER_GAP, width * TIER_GAP_PER_WIDTH);
    uint32_t placed = 0;

    for (uint32_t node = fabric->hosts; node < fabric_nodes(fabric); node++)
        tiers[node] = UINT32_MAX;
    for (uint32_t tier = 0, count = 1; count > 0; tier++) {
        count = placed = 0;
        for (uint32_t node = 0; node < fabric_nodes(fabric); node++)
            count += tiers[node] == tier;
        /* Switches that no host reaches make the last row. */
        uint32_t row = count ? tier : UINT32_MAX;

        for (uint32_t node = 0; node < fabric_nodes(fabric); node++) {
            if (tiers[node] != row)
                continue;
            set(drawing->nodes[node], "pos", "%.1f,%.1f",
                width * (placed++ + 0.5) / (count ? count : fabric->switches), tier * gap);
            for (uint32_t i = fabric->first_out[node]; count && i < fabric->first_out[node + 1];
                 i++)
                tiers[fabric->circuits[i].to.node] =
                    MIN(tiers[fabric->circuits[i].to.node], tier + 1);
        }
    }
    scale_marks(drawing, width);
}

static void add_nodes(const struct drawing *drawing)
{
    static const char *const style[][2] = {
        {"shape", "circle"},        {"fixedsize", "true"},  {"width", "0.5"},
        {"style", "filled"},        {"fillcolor", "white"}, {"fontsize", "10"},
        {"fontname", "sans-serif"}, {"label", "\\N"},
    };
    const struct fabric *fabric = drawing->fabric;

    for (size_t i = 0; i < ARRAY_SIZE(style); i++)
        set_default(drawing->graph, AGNODE, style[i][0], style[i][1]);
    for (uint32_t node = 0; node < fabric_nodes(fabric); node++) {
        struct quantity name = port_name(fabric->hosts, (struct port_ref){node, PORT_ANY});

        drawing->nodes[node] = agnode(drawing->graph, name.text, true);
        if (fabric_is_switch(fabric, node))
            set(drawing->nodes[node], "shape", "box");
    }
}

static void add_edges(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct circuit *circuit = &fabric->circuits[i];
        uint32_t reverse = fabric_reverse(fabric, i);

        if (reverse < i)
            continue;

        Agedge_t *edge = agedge(drawing->graph, drawing->nodes[circuit->from.node],
                                drawing->nodes[circuit->to.node], NULL, true);

        set(edge, "color", "%s", colour_of(drawing->kinds[i]));
        set(edge, "from_port", "%u", circuit->from.port);
        set(edge, "to_port", "%u", circuit->to.port);
        if (reverse != NO_CIRCUIT && agisdirected(drawing->graph))
            set(edge, "dir", "none");
        if (circuit->rate_bps != fabric->settings.rate_bps)
            set(edge, "rate", "%s", format_rate(circuit->rate_bps).text);
        if (circuit->latency_ns != fabric->settings.latency_ns)
            set(edge, "latency", "%s", format_time(circuit->latency_ns).text);
    }
}

static void add_settings(Agraph_t *graph, const struct fabric_settings *settings)
{
    set(graph, "layout", "nop"); /* every node has its place already */
    set(graph, "outputorder", "edgesfirst");
    set(graph, "fontname", "sans-serif");
    set(graph, "pad", "0.2");
    set(graph, "degree", "%u", settings->degree);
    set(graph, "rate", "%s", format_rate(settings->rate_bps).text);
    set(graph, "latency", "%s", format_time(settings->latency_ns).text);
    set(graph, "mtu", "%u", settings->mtu);
    if (settings->ecmp != ECMP_BY_FLOW)
        set(graph, "ecmp", "%s", ecmp_name(settings->ecmp));
    if (settings->buffer_bytes)
        set(graph, "buffer", "%s", format_size(settings->buffer_bytes).text);
}

static void draw(struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    bool all_duplex = true;

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        drawing->kinds[i] = PLAIN;
        all_duplex = all_duplex && fabric_reverse(fabric, i) != NO_CIRCUIT;
    }
    if (fabric->stride_count)
        mark_strides(drawing);
    else if (!fabric->switches)
        mark_rings(drawing);
    drawing->graph = agopen((char *)"fabric", all_duplex ? Agundirected : Agdirected, NULL);
    add_settings(drawing->graph, &fabric->settings);
    add_nodes(drawing);
    if (fabric->switches)
        place_in_tiers(drawing);
    else
        place_on_circle(drawing);
    add_edges(drawing);
    add_legend(drawing);
}

/* NULL when there is no memory. */
static Agraph_t *graph_of(const struct fabric *fabric)
{
    struct drawing drawing = {
        .fabric = fabric,
        .nodes = ARRAY_NEW(Agnode_t *, fabric_nodes(fabric)),
        .kinds = ARRAY_NEW(uint32_t, fabric->circuit_count),
        .tiers = ARRAY_NEW(uint32_t, fabric_nodes(fabric)),
    };

    if (drawing.nodes && drawing.kinds && drawing.tiers)
        draw(&drawing);
    free(drawing.nodes);
    free(drawing.kinds);
    free(drawing.tiers);
    return drawing.graph;
}

int drawing_write_dot(FILE *out, const void *content, struct error *err)
{
    Agraph_t *graph = graph_of(content);

    if (!graph)
        return error_no_memory(err);

    int rc = agwrite(graph, out) == 0 ? 0 : error_system(err, "cannot write the graph");

    agclose(graph);
    return rc;
}

int drawing_write_svg(FILE *out, const void *content, struct error *err)
{
    const struct fabric *fabric = content;

    if (fabric->circuit_count > SVG_CIRCUITS_MAX)
        return error_input(err, "%s: a picture holds up to %d circuits, not %u", fabric->origin,
                           SVG_CIRCUITS_MAX, fabric->circuit_count);

    GVC_t *context = gvContext();
    Agraph_t *graph = graph_of(fabric);
    int rc = graph ? 0 : error_no_memory(err);

    if (graph && gvLayout(context, graph, "nop") != 0) {
        rc = error_set(err, EIO, "Graphviz cannot lay out the fabric: is graphviz installed?");
    } else if (graph) {
        if (gvRender(context, graph, "svg", out) != 0)
            rc = error_set(err, EIO, "Graphviz cannot write SVG");
        gvFreeLayout(context, graph);
    }
    if (graph)
        agclose(graph);
    gvFreeContext(context);
    return rc;
}
