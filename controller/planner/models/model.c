#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/examples.h"
#include "base/file.h"
#include "base/text/scan.h"
#include "controller/planner/models/model_readers.h"

struct projections transformer_projections(const struct transformer *shape)
{
    uint64_t hidden = shape->hidden;
    uint64_t queries = (uint64_t)shape->heads * shape->head_size;
    uint64_t keys_and_values = (uint64_t)shape->key_value_heads *
                               (shape->head_size - shape->rotary_size + shape->value_size);
    struct projections list = {0};

    if (shape->query_rank)
        list.items[list.count++] = (struct projection){hidden, shape->query_rank};
    if (shape->key_value_rank) {
        list.items[list.count++] =
            (struct projection){shape->query_rank ?: hidden, queries, SPLIT_OUTPUTS};
        list.items[list.count++] =
            (struct projection){hidden, (uint64_t)shape->key_value_rank + shape->rotary_size};
        list.items[list.count++] =
            (struct projection){shape->key_value_rank, keys_and_values, SPLIT_OUTPUTS};
    } else {
        list.items[list.count++] =
            (struct projection){hidden, queries + keys_and_values, SPLIT_OUTPUTS};
    }
    list.items[list.count++] =
        (struct projection){(uint64_t)shape->heads * shape->value_size, hidden, SPLIT_INPUTS};
    return list;
}

static int take_work(struct model *model, int rc)
{
    model->kind = MODEL_TASK_GRAPH;
    if (rc == 0)
        work_print_notes(model->task_graph, model->name);
    return rc;
}

static int parse_any(const struct work_request *request, char *bytes, size_t length,
                     struct model *model, struct error *err)
{
    struct work_source source = {*request, bytes, length, true};

    if (work_is_evident(&source))
        return take_work(model, work_parse(&source, &model->task_graph, err));
    if (text_require(model->name, bytes, length, err) < 0)
        return -EINVAL;

    char *text = text_tidy(bytes);

    if (text_is_json(text) && !strstr(text, "\"traffic\""))
        return config_parse(text, model, err);
    if (!text_is_json(text) && strstr(text, " -- "))
        return profile_parse(text, model, err);
    source.bytes = text;
    source.length = strlen(text);

    int rc = take_work(model, work_parse(&source, &model->task_graph, err));

    if (rc != -EINVAL || text_is_json(text))
        return rc;
    return error_input(err,
                       "%s:1: this is not a Hugging Face config, a PipeDream profile or any work "
                       "that 'weft work' reads",
                       model->name);
}

static int reject_name(const char *name, struct error *err)
{
    error_format(err, "'%.100s' is neither a file nor a built-in model:", name);
    for (size_t i = 0; model_built_in_name(i); i++)
        error_append(err, " %s", model_built_in_name(i));
    return -EINVAL;
}

static int read_model(const struct work_request *request, struct model *model, struct error *err)
{
    char *bytes;
    size_t length;

    if (model_is_built_in(model->name))
        return built_in_make(model, err);
    if (access(model->name, F_OK) != 0 && !strpbrk(model->name, "./"))
        return reject_name(model->name, err);

    const char *path = example_path(model->name);

    if (work_is_evident_at(path))
        return take_work(model, work_read(request, &model->task_graph, err));

    int rc = file_read(path, &bytes, &length, err);

    if (rc < 0)
        return rc;
    rc = parse_any(request, bytes, length, model, err);
    free(bytes);
    return rc;
}

int model_load_for(const struct work_request *request, struct model **model, struct error *err)
{
    struct model *found = ARRAY_NEW(struct model, 1);

    if (found)
        found->name = strdup(request->path);

    int rc = found && found->name ? read_model(request, found, err) : error_no_memory(err);

    if (rc < 0)
        model_free(found);
    *model = rc < 0 ? NULL : found;
    return rc;
}

int model_load(const char *text, struct model **model, struct error *err)
{
    return model_load_for(&(struct work_request){text}, model, err);
}

void model_free(struct model *model)
{
    if (!model)
        return;
    work_graph_free(model->task_graph);
    free(model->layers);
    free(model->name);
    free(model);
}
