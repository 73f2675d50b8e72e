#include "controller/report/drawing.h"

#include <gvc.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/graph/gpus.h"
#include "fabric/graph/settings.h"

#define SVG_CIRCUITS_MAX 65536
/* Lengths are in points. A node is wide enough for the longest name. */
#define NODE_RADIUS 18.0
#define ARROW_LENGTH 10.0
#define NODE_GAP 22.0
#define GPU_SIDE 16
#define BOX_MARGIN 4.0
#define BOX_TITLE_HEIGHT 18.0
/* Under switches, this many GPUs stand in one row, where each shows its own links. */
#define GPU_ROW_MAX 16
#define SMALLEST_RADIUS 150.0
#define SMALLEST_TIER_GAP 90.0
#define TIER_GAP_PER_WIDTH 0.25
/* On a larger circle a short chord would run under the hosts between its ends. */
#define CHORD_HOSTS_MAX 14
#define ARC_DEPTH_PER_RADIAN 0.8
#define ARC_DEPTH_MAX 0.6
#define ARC_DEPTH_PER_TWIN 0.05
#define PLAIN UINT32_MAX
#define UNREACHED UINT32_MAX

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const palette[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};
static const char plain_colour[] = "#888888";

struct drawing {
    const struct fabric *fabric; /* of hosts */
    const struct fabric *expanded;
    uint32_t gpu_columns; /* in a host's box */
    double host_radius;
    double box_width;
    double box_height;
    bool is_bare;
    Agraph_t *graph;
    Agnode_t **nodes;
    uint32_t *kinds;  /* for each circuit: the index of its stride, or its ring's kind, or PLAIN */
    uint32_t *tiers;  /* for each node: the hops to the nearest host */
    uint32_t *places; /* for each host: where on the circle it stands */
    double radius;    /* of the circle, if there is one */
    uint32_t whole_rings;
    bool has_group_rings;
};

static void set(void *object, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

static void set(void *object, const char *name, const char *format, ...)
{
    char value[256];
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
    if (drawing->expanded->of_hosts)
        fprintf(out, ", %u GPUs a host", fabric_gpus_per_host(drawing->expanded));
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

/* "x,y" of the point @p inset in from a host's centre, towards the middle of the circle. */
static struct quantity point_inside(const struct drawing *drawing, uint32_t host, double inset)
{
    double angle = 2 * M_PI * drawing->places[host] / drawing->fabric->hosts;
    double radius = drawing->radius;
    struct quantity point;

    snprintf(point.text, sizeof(point.text), "%.1f,%.1f", radius + (radius - inset) * sin(angle),
             radius + (radius - inset) * cos(angle));
    return point;
}

/* From a host's centre to its edge, towards the middle of the circle. */
static double rim_of(const struct drawing *drawing, uint32_t host)
{
    double angle = 2 * M_PI * drawing->places[host] / drawing->fabric->hosts;

    if (!drawing->expanded->of_hosts)
        return NODE_RADIUS;
    return 0.5 /
           fmax(fabs(sin(angle)) / drawing->box_width, fabs(cos(angle)) / drawing->box_height);
}

/* Bends a link inwards, the deeper the further it goes, so that each stride makes its own band. */
static void bend_link(const struct drawing *drawing, Agedge_t *edge, const struct circuit *circuit,
                      bool has_arrow)
{
    uint32_t hosts = drawing->fabric->hosts;
    uint32_t from = circuit->from.node;
    uint32_t to = circuit->to.node;
    uint32_t ahead = (hosts + drawing->places[to] - drawing->places[from]) % hosts;
    uint32_t apart = MIN(ahead, hosts - ahead);
    double depth = fmin(ARC_DEPTH_PER_RADIAN * 2 * M_PI * apart / hosts, ARC_DEPTH_MAX);
    uint32_t nearer = 0;

    if (hosts <= CHORD_HOSTS_MAX || apart == 1)
        return;
    /* Links between the same hosts differ in depth. */
    for (const struct circuit *other = &drawing->fabric->circuits[drawing->fabric->first_out[from]];
         other < circuit; other++)
        nearer += other->to.node == to;

    double inset =
        drawing->host_radius + drawing->radius * depth / (1 + ARC_DEPTH_PER_TWIN * nearer);

    set(edge, "pos", "%s%s %s %s %s %s", has_arrow ? "e," : "",
        has_arrow ? point_inside(drawing, to, rim_of(drawing, to)).text : "",
        point_inside(drawing, from, rim_of(drawing, from)).text,
        point_inside(drawing, from, inset).text, point_inside(drawing, to, inset).text,
        point_inside(drawing, to, rim_of(drawing, to) + (has_arrow ? ARROW_LENGTH : 0)).text);
}

static double host_spacing(const struct drawing *drawing)
{
    return 2 * drawing->host_radius + NODE_GAP;
}

/* In the order of the first ring, if that takes in every host. */
static void place_on_circle(struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    bool by_ring =
        !fabric->stride_count && fabric->ring_count && fabric->rings[0].length == fabric->hosts;

    drawing->radius = fmax(SMALLEST_RADIUS, fabric->hosts * host_spacing(drawing) / (2 * M_PI));
    for (uint32_t place = 0; place < fabric->hosts; place++) {
        uint32_t host = by_ring ? fabric->rings[0].hosts[place] : place;

        drawing->places[host] = place;
        set(drawing->nodes[host], "pos", "%s", point_inside(drawing, host, 0).text);
    }
    scale_marks(drawing, 2 * drawing->radius);
}

/* Spreads the nodes of @p tier along a row, and returns how many there are. */
static uint32_t place_row(const struct drawing *drawing, uint32_t tier, double width, double height)
{
    uint32_t nodes = fabric_nodes(drawing->fabric);
    uint32_t count = 0;
    uint32_t placed = 0;

    for (uint32_t node = 0; node < nodes; node++)
        count += drawing->tiers[node] == tier;
    for (uint32_t node = 0; node < nodes; node++)
        if (drawing->tiers[node] == tier)
            set(drawing->nodes[node], "pos", "%.1f,%.1f", width * (placed++ + 0.5) / count, height);
    return count;
}

/* Hosts stand in the bottom row, and switches above them. Those that no host reaches go on top. */
static void place_in_tiers(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    const struct circuit *end = fabric->circuits + fabric->circuit_count;
    double width = fmax(fabric->hosts * host_spacing(drawing),
                        fabric->switches * (2 * NODE_RADIUS + NODE_GAP));
    double gap =
        fmax(SMALLEST_TIER_GAP + drawing->host_radius - NODE_RADIUS, width * TIER_GAP_PER_WIDTH);
    uint32_t *tiers = drawing->tiers;
    uint32_t tier = 0;

    for (uint32_t node = fabric->hosts; node < fabric_nodes(fabric); node++)
        tiers[node] = UNREACHED;
    for (; place_row(drawing, tier, width, tier * gap) > 0; tier++)
        for (const struct circuit *circuit = fabric->circuits; circuit < end; circuit++)
            if (tiers[circuit->from.node] == tier && tiers[circuit->to.node] == UNREACHED)
                tiers[circuit->to.node] = tier + 1;
    place_row(drawing, UNREACHED, width, tier * gap);
    scale_marks(drawing, width);
}

static void size_hosts(struct drawing *drawing)
{
    uint32_t gpus = fabric_gpus_per_host(drawing->expanded);
    uint32_t columns =
        drawing->fabric->switches && gpus <= GPU_ROW_MAX ? gpus : (uint32_t)ceil(sqrt(2.0 * gpus));
    uint32_t rows = DIV_ROUND_UP(gpus, columns);

    drawing->gpu_columns = DIV_ROUND_UP(gpus, rows);
    drawing->box_width = drawing->gpu_columns * (GPU_SIDE + 2.0) + BOX_MARGIN;
    drawing->box_height = rows * (GPU_SIDE + 2.0) + BOX_TITLE_HEIGHT;
    drawing->host_radius =
        gpus == 1 ? NODE_RADIUS : hypot(drawing->box_width, drawing->box_height) / 2;
}

/* Makes each host a box, with a cell for each GPU above its name. */
static void set_boxes(const struct drawing *drawing)
{
    uint32_t gpus = fabric_gpus_per_host(drawing->expanded);
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return;
    fputs("<table cellborder=\"0\" cellpadding=\"0\"><tr>", out);
    for (uint32_t place = 0; place < gpus; place++)
        fprintf(out,
                "%s<td port=\"g%u\" width=\"%d\" height=\"%d\" border=\"1\">"
                "<font point-size=\"8\">%u</font></td>",
                place && place % drawing->gpu_columns == 0 ? "</tr><tr>" : "", place, GPU_SIDE,
                GPU_SIDE, place);
    fprintf(out, "</tr><tr><td colspan=\"%u\">\\N</td></tr></table>", drawing->gpu_columns);
    if (fclose(out) == 0) {
        char *label = agstrdup_html(drawing->graph, text);

        for (uint32_t host = 0; host < drawing->fabric->hosts; host++) {
            agset(drawing->nodes[host], (char *)"label", label);
            set(drawing->nodes[host], "shape", "plain");
            set(drawing->nodes[host], "fixedsize", "false");
        }
        agstrfree(drawing->graph, label);
    }
    free(text);
}

static void add_nodes(const struct drawing *drawing)
{
    static const char *const style[][2] = {
        {"shape", "circle"},        {"fixedsize", "true"},  {"width", "0.5"},
        {"style", "filled"},        {"fillcolor", "white"}, {"fontsize", "11"},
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
    if (drawing->expanded->of_hosts)
        set_boxes(drawing);
}

/* The page knows a circuit by its number in the expanded fabric. */
static uint32_t page_number(const struct drawing *drawing, uint32_t circuit)
{
    return fabric_circuit_from(
        drawing->expanded,
        fabric_gpu_port(drawing->expanded, drawing->fabric->circuits[circuit].from));
}

/* Where GPUs stand in a row, a link ends on top of the one that has its port. */
static void attach_end(const struct drawing *drawing, Agedge_t *edge, const char *end,
                       struct port_ref port)
{
    uint32_t gpus = fabric_gpus_per_host(drawing->expanded);

    if (gpus > 1 && drawing->fabric->switches && drawing->gpu_columns == gpus &&
        !fabric_is_switch(drawing->fabric, port.node))
        set(edge, end, "g%u:n", fabric_gpu_port(drawing->expanded, port).node % gpus);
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

        if (drawing->is_bare && reverse == NO_CIRCUIT)
            set(edge, "id", "c%u", page_number(drawing, i));
        else if (drawing->is_bare)
            set(edge, "id", "c%u-%u", page_number(drawing, i), page_number(drawing, reverse));
        set(edge, "color", "%s", colour_of(drawing->kinds[i]));
        set(edge, "from_port", "%u", circuit->from.port);
        set(edge, "to_port", "%u", circuit->to.port);
        attach_end(drawing, edge, "tailport", circuit->from);
        attach_end(drawing, edge, "headport", circuit->to);
        if (!fabric->switches)
            bend_link(drawing, edge, circuit, reverse == NO_CIRCUIT);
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
    set(graph, "layout", "nop2"); /* nodes and arcs have their places already */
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
    if (settings->paths)
        set(graph, "paths", "%u", settings->paths);
    if (settings->gpus_per_host)
        set(graph, "gpus-per-host", "%u", settings->gpus_per_host);
    if (settings->device.is_preset)
        set(graph, "device", "%s", settings->device.name);
    if (settings->gpu_rate_bps || (settings->device.name[0] && !settings->device.is_preset))
        set(graph, "gpu-rate", "%s",
            format_rate(settings->gpu_rate_bps ?: settings->device.link_bps).text);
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
    size_hosts(drawing);
    add_nodes(drawing);
    if (fabric->switches)
        place_in_tiers(drawing);
    else
        place_on_circle(drawing);
    add_edges(drawing);
    if (!drawing->is_bare)
        add_legend(drawing);
}

/* NULL when there is no memory. */
static Agraph_t *graph_of(const struct fabric *expanded, bool is_bare)
{
    const struct fabric *fabric = fabric_of_hosts(expanded);
    struct drawing drawing = {
        .fabric = fabric,
        .expanded = expanded,
        .is_bare = is_bare,
        .nodes = ARRAY_NEW(Agnode_t *, fabric_nodes(fabric)),
        .kinds = ARRAY_NEW(uint32_t, fabric->circuit_count),
        .places = ARRAY_NEW(uint32_t, fabric->hosts),
        .tiers = ARRAY_NEW(uint32_t, fabric_nodes(fabric)),
    };

    if (drawing.nodes && drawing.kinds && drawing.tiers && drawing.places)
        draw(&drawing);
    free(drawing.nodes);
    free(drawing.kinds);
    free(drawing.tiers);
    free(drawing.places);
    return drawing.graph;
}

int drawing_write_dot(FILE *out, const void *content, struct error *err)
{
    Agraph_t *graph = graph_of(content, false);

    if (!graph)
        return error_no_memory(err);

    int rc = agwrite(graph, out) == 0 ? 0 : error_system(err, "cannot write the graph");

    agclose(graph);
    return rc;
}

/* By way of memory, since Graphviz ends the process when a write fails. */
static int render(GVC_t *context, Agraph_t *graph, char **svg, struct error *err)
{
    size_t length;
    FILE *memory = open_memstream(svg, &length);

    if (!memory)
        return error_no_memory(err);

    bool is_drawn = gvRender(context, graph, "svg", memory) == 0;

    return fclose(memory) == 0 && is_drawn ? 0 : error_set(err, EIO, "Graphviz cannot write SVG");
}

int drawing_svg(const struct fabric *fabric, bool is_bare, char **svg, struct error *err)
{
    /* Never freed: the Pango plug-in keeps a pointer into it for the next picture. */
    static GVC_t *context;

    *svg = NULL;
    if (fabric->circuit_count > SVG_CIRCUITS_MAX)
        return error_input(err, "%s: a picture holds up to %d circuits, not %u", fabric->origin,
                           SVG_CIRCUITS_MAX, fabric->circuit_count);
    if (!context)
        context = gvContext();

    Agraph_t *graph = graph_of(fabric, is_bare);
    int rc;

    if (!graph)
        return error_no_memory(err);
    if (gvLayout(context, graph, "nop2") == 0) {
        rc = render(context, graph, svg, err);
        gvFreeLayout(context, graph);
    } else {
        rc = error_set(err, EIO, "Graphviz cannot lay out the fabric: is graphviz installed?");
    }
    agclose(graph);
    return rc;
}

int drawing_write_svg(FILE *out, const void *content, struct error *err)
{
    char *svg;
    int rc = drawing_svg(content, false, &svg, err);

    if (rc == 0)
        fputs(svg, out);
    free(svg);
    return rc;
}
