#include "work/import/traffic_file.h"

#include "base/text/scan.h"
#include "work/import/formats.h"
#include "work/totals.h"

static bool is_json(const struct work_source *source)
{
    return text_is_json(text_start(source->bytes));
}

static bool is_anything(const struct work_source *source)
{
    (void)source;
    return true;
}

static int parse_either(const struct work_source *source, struct traffic *traffic,
                        struct work_graph **graph, struct error *err)
{
    const char *path = source->request.path;
    const char *text = text_start(source->bytes);
    int rc = text_require(path, source->bytes, source->length, err);

    if (rc == 0)
        rc = is_json(source) ? plan_json_parse(&source->request, text, traffic, graph, err)
                             : traffic_sheet_parse(path, text, source->request.ranks, traffic, err);
    if (rc < 0 || *graph)
        return rc;
    if (traffic_allreduce_bytes(traffic) + traffic_pair_bytes(traffic) > WORK_BYTES_MAX)
        return error_input(err, "%s: the traffic adds up to more than the limit of 2^60 bytes",
                           path);
    traffic_pool(traffic);
    *graph = work_from_traffic(traffic);
    return *graph ? 0 : error_no_memory(err);
}

static int read_text(const struct work_source *source, struct work_graph **graph, struct error *err)
{
    struct traffic *traffic = traffic_create(0);
    int rc = traffic ? parse_either(source, traffic, graph, err) : error_no_memory(err);

    traffic_free(traffic);
    return rc;
}

const struct work_format plan_format = {"plan", .counts_hosts = true, .matches = is_json,
                                        .read = read_text};
const struct work_format matrix_format = {"matrix", .counts_hosts = true, .matches = is_anything,
                                          .read = read_text};
