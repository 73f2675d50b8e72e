#include "base/yaml_file.h"

#include <string.h>

#include "base/file.h"

static int syntax_error(const yaml_parser_t *parser, const char *name, const char *text,
                        struct error *err)
{
    size_t line = parser->problem_mark.line + 1;

    if (parser->error == YAML_MEMORY_ERROR)
        return error_no_memory(err);
    if (parser->error == YAML_READER_ERROR) {
        /* The reader knows only an offset. */
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += text[i] == '\n';
        return error_input(err, "%s:%zu: %s: save the file as UTF-8 text", name, line,
                           parser->problem);
    }
    bool at_tab = parser->encoding == YAML_UTF8_ENCODING && parser->buffer.pointer &&
                  *parser->buffer.pointer == '\t';

    return error_input(err, "%s:%zu: not valid YAML: %s%s", name, line, parser->problem,
                       at_tab ? " (indent with spaces, not tabs)" : "");
}

struct yaml_tally {
    int depth;
    int aliases;
    int nodes;
    int documents;
};

static int tally_event(struct yaml_tally *tally, const yaml_event_t *event, struct error *err)
{
    bool opens =
        event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_MAPPING_START_EVENT;
    bool closes = event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT;
    bool is_scalar = event->type == YAML_SCALAR_EVENT;

    tally->documents += tally->depth == 0 && (opens || (is_scalar && event->data.scalar.length));
    tally->depth += opens - closes;
    tally->nodes += opens || is_scalar;
    /* libyaml compares each anchor with all before it, so they count too. */
    tally->aliases += event->type == YAML_ALIAS_EVENT || (is_scalar && event->data.scalar.anchor) ||
                      (opens && event->data.sequence_start.anchor);
    if (tally->depth > YAML_DEPTH_LIMIT)
        return error_input(err, "nested deeper than the limit of %d", YAML_DEPTH_LIMIT);
    if (tally->aliases > YAML_ALIAS_LIMIT)
        return error_input(err, "more anchors and aliases than the limit of %d", YAML_ALIAS_LIMIT);
    if (tally->nodes > YAML_NODE_LIMIT)
        return error_input(err, "more values than the limit of %d", YAML_NODE_LIMIT);
    if (tally->documents > 1)
        return error_input(err, "a second YAML document starts here: a file holds one");
    return 0;
}

/* A pass over the events refuses a file before its tree takes time or memory. */
static int check_limits(yaml_parser_t *parser, const char *name, const char *text,
                        struct error *err)
{
    struct yaml_tally tally = {0};

    for (bool more = true; more;) {
        yaml_event_t event;

        if (!yaml_parser_parse(parser, &event))
            return syntax_error(parser, name, text, err);
        int rc = tally_event(&tally, &event, err);

        if (rc < 0)
            error_prefix(err, "%s:%zu", name, event.start_mark.line + 1);
        more = event.type != YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* Loads the text into @p document or, with none, checks its limits. */
static int run_parser(yaml_document_t *document, const char *name, const char *text, size_t length,
                      struct error *err)
{
    yaml_parser_t parser;
    int rc = 0;

    if (!yaml_parser_initialize(&parser))
        return error_no_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    if (!document)
        rc = check_limits(&parser, name, text, err);
    else if (!yaml_parser_load(&parser, document))
        rc = syntax_error(&parser, name, text, err);
    yaml_parser_delete(&parser);
    return rc;
}

static const char *scalar_text(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static int read_version(struct yaml_file *file, uint32_t newest, struct error *err)
{
    const yaml_node_t *root = file->root;

    if (!root)
        return error_input(err, "%s:1: the file is empty", file->name);
    if (newest == YAML_FOREIGN_FILE)
        return 0;
    if (root->type != YAML_MAPPING_NODE)
        return yaml_error(file, root, err, "expected keys and values, starting with 'weft: %u'",
                          newest);
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const char *key = scalar_text(yaml_document_get_node(&file->document, pair->key));
        const yaml_node_t *value = yaml_document_get_node(&file->document, pair->value);
        uint32_t version = 0;

        if (!key || strcmp(key, "weft") != 0)
            continue;
        if (yaml_read_value(file, value, key, parse_positive, &version, err) < 0)
            return -EINVAL;
        if (version > newest)
            return yaml_error(file, value, err,
                              "format version %u needs a newer Weft: this one reads up to %u",
                              version, newest);
        return (int)version;
    }
    return yaml_error(file, root, err, "the format version is missing: add 'weft: %u'", newest);
}

int yaml_file_parse(struct yaml_file *file, const char *name, const char *text, size_t length,
                    uint32_t newest_version, struct error *err)
{
    int rc = run_parser(NULL, name, text, length, err);

    if (rc == 0)
        rc = run_parser(&file->document, name, text, length, err);
    if (rc < 0)
        return rc;
    file->name = name;
    file->root = yaml_document_get_root_node(&file->document);
    rc = read_version(file, newest_version, err);
    if (rc < 0)
        yaml_file_close(file);
    return rc;
}

int yaml_file_open(struct yaml_file *file, const char *path, uint32_t newest_version,
                   struct error *err)
{
    char *text;
    size_t length;
    int rc = file_read(path, &text, &length, err);

    if (rc == 0)
        rc = yaml_file_parse(file, path, text, length, newest_version, err);
    free(text);
    return rc;
}

void yaml_file_close(struct yaml_file *file)
{
    yaml_document_delete(&file->document);
}

uint32_t yaml_line(const yaml_node_t *node)
{
    return (uint32_t)node->start_mark.line + 1;
}

void yaml_locate(const struct yaml_file *file, const yaml_node_t *node, struct error *err)
{
    error_prefix(err, "%s:%u", file->name, yaml_line(node));
}

int yaml_read_value(struct yaml_file *file, const yaml_node_t *node, const char *what,
                    parse_fn *parse, void *field, struct error *err)
{
    const char *text = scalar_text(node);

    if (!text)
        return yaml_error(file, node, err, "%s: expected a single value", what);
    if (strlen(text) != node->data.scalar.length)
        return yaml_error(file, node, err, "%s: the value holds a NUL character", what);

    int rc = parse(text, field, err);

    if (rc < 0) {
        error_prefix(err, "%s", what);
        yaml_locate(file, node, err);
    }
    return rc;
}

int yaml_read_map(struct yaml_file *file, const yaml_node_t *node, const struct setting *table,
                  void *target, struct error *err)
{
    uint64_t seen = 0;

    if (node->type != YAML_MAPPING_NODE)
        return yaml_error(file, node, err, "expected keys and values, such as '%s: ...'",
                          table[0].name);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&file->document, pair->key);
        yaml_node_t *value = yaml_document_get_node(&file->document, pair->value);
        const char *name = scalar_text(key);

        if (!name)
            return yaml_error(file, key, err, "a key must be a plain word");
        if (node == file->root && strcmp(name, "weft") == 0)
            continue;

        int index = setting_find(table, name, err);

        if (index < 0) {
            yaml_locate(file, key, err);
            return index;
        }
        if (seen >> index & 1)
            return yaml_error(file, key, err, "key '%s' is given twice", name);
        seen |= UINT64_C(1) << index;

        void *field = (char *)target + table[index].offset;

        if (!table[index].parse)
            *(yaml_node_t **)field = value;
        else if (yaml_read_value(file, value, name, table[index].parse, field, err) < 0)
            return -EINVAL;
    }
    return 0;
}

int yaml_list_length(const struct yaml_file *file, const yaml_node_t *node, const char *what,
                     struct error *err)
{
    if (!node || (node->type == YAML_SCALAR_NODE && node->data.scalar.length == 0))
        return 0;
    if (node->type != YAML_SEQUENCE_NODE)
        return yaml_error(file, node, err, "%s: expected a list", what);
    return (int)(node->data.sequence.items.top - node->data.sequence.items.start);
}

yaml_node_t *yaml_list_item(struct yaml_file *file, const yaml_node_t *list, int index)
{
    return yaml_document_get_node(&file->document, list->data.sequence.items.start[index]);
}
