#include "collectives/algorithms/verify/msccl/program.h"

#include <libxml/xmlreader.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/setting.h"

static const struct msccl_operation operations[] = {
    {.name = "s", .reads_source = true, .sends = true},
    {.name = "r", .receives = true, .stores = true},
    {.name = "rcs", .receives = true, .stores = true, .sends = true},
    {.name = "rrc", .reads_source = true, .receives = true, .stores = true},
    {.name = "rrs", .reads_source = true, .receives = true, .sends = true},
    {.name = "rrcs", .reads_source = true, .receives = true, .stores = true, .sends = true},
    {.name = "cpy", .reads_source = true, .stores = true},
    {.name = "re", .reads_target = true, .reads_source = true, .stores = true},
    {.name = "nop"},
};

struct reader {
    xmlTextReader *xml;
    struct msccl_program *program;
    struct error *err;
    bool is_malformed;
    uint32_t line;
    uint32_t declared_gpus;
    size_t gpu_capacity;
    size_t block_capacity;
    size_t instruction_capacity;
    const char *parents[3]; /* the names of the elements that are open */
};

static int parse_operation(const char *text, void *field, struct error *err)
{
    const char *names[ARRAY_SIZE(operations)];

    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        names[i] = operations[i].name;

    int index = parse_choice(text, names, ARRAY_SIZE(names), err);

    if (index >= 0)
        *(const struct msccl_operation **)field = &operations[index];
    return MIN(index, 0);
}

static int parse_buffer(const char *text, void *field, struct error *err)
{
    static const char *const names[] = {
        [MSCCL_INPUT] = "i", [MSCCL_OUTPUT] = "o", [MSCCL_SCRATCH] = "s"};

    return parse_enum(text, names, MSCCL_BUFFERS, field, err);
}

static int parse_index(const char *text, void *field, struct error *err)
{
    *(uint32_t *)field = MSCCL_NONE;
    return strcmp(text, "-1") == 0 ? 0 : parse_within(text, 0, INT32_MAX, field, err);
}

static int parse_coll(const char *text, void *field, struct error *err)
{
    static const char *const names[] = {
        [COLLECTIVE_ALLREDUCE] = "allreduce", [COLLECTIVE_REDUCESCATTER] = "reduce_scatter",
        [COLLECTIVE_ALLGATHER] = "allgather", [COLLECTIVE_BROADCAST] = "broadcast",
        [COLLECTIVE_REDUCE] = "reduce",       [COLLECTIVE_ALLTOALL] = "alltoall",
    };

    if (strcmp(text, "custom") == 0)
        return error_input(err, "a custom collective cannot be proved: name the one that it is");
    /* As RCCL's files spell it. */
    if (strcmp(text, "reducescatter") == 0)
        text = names[COLLECTIVE_REDUCESCATTER];
    return parse_enum(text, names, ARRAY_SIZE(names), field, err);
}

struct algo_keys {
    enum collective collective;
    uint32_t chunks;
    uint32_t gpus;
    uint32_t in_place;
};

/* In each table, the attributes that must be there come first. */
static const struct setting algo_table[] = {
    SETTING("coll", parse_coll, struct algo_keys, collective),
    SETTING("nchunksperloop", parse_positive, struct algo_keys, chunks),
    SETTING("ngpus", parse_positive, struct algo_keys, gpus),
    SETTING("inplace", parse_count, struct algo_keys, in_place),
    {0},
};

static const struct setting gpu_table[] = {
    SETTING("id", parse_count, struct msccl_gpu, id),
    SETTING("s_chunks", parse_count, struct msccl_gpu, scratch_chunks),
    {0},
};

static const struct setting block_table[] = {
    SETTING("id", parse_count, struct msccl_block, id),
    SETTING("send", parse_index, struct msccl_block, sends_to),
    SETTING("recv", parse_index, struct msccl_block, receives_from),
    SETTING("chan", parse_count, struct msccl_block, channel),
    {0},
};

static const struct setting instruction_table[] = {
    SETTING("s", parse_count, struct msccl_instruction, number),
    SETTING("type", parse_operation, struct msccl_instruction, operation),
    SETTING("srcbuf", parse_buffer, struct msccl_instruction, source.buffer),
    SETTING("srcoff", parse_index, struct msccl_instruction, source.offset),
    SETTING("dstbuf", parse_buffer, struct msccl_instruction, target.buffer),
    SETTING("dstoff", parse_index, struct msccl_instruction, target.offset),
    SETTING("cnt", parse_count, struct msccl_instruction, chunks),
    SETTING("depid", parse_index, struct msccl_instruction, awaited_block),
    SETTING("deps", parse_index, struct msccl_instruction, awaited_number),
    {0},
};

static int read_attributes(struct reader *reader, const struct setting *table, size_t required,
                           void *target)
{
    for (size_t i = 0; table[i].name; i++) {
        xmlChar *text = xmlTextReaderGetAttribute(reader->xml, (const xmlChar *)table[i].name);
        int rc = 0;

        if (text && (rc = table[i].parse((const char *)text, (char *)target + table[i].offset,
                                         reader->err)) < 0)
            error_prefix(reader->err, "%s", table[i].name);
        else if (!text && i < required)
            rc = error_input(reader->err, "the attribute '%s' is missing", table[i].name);
        xmlFree(text);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static int read_algo(struct reader *reader)
{
    struct algo_keys keys = {0};
    int rc = read_attributes(reader, algo_table, 2, &keys);

    reader->program->line = reader->line;
    reader->program->collective = keys.collective;
    reader->program->chunks = keys.chunks;
    reader->program->is_in_place = keys.in_place;
    reader->declared_gpus = keys.gpus;
    return rc;
}

static int read_gpu(struct reader *reader)
{
    struct msccl_program *program = reader->program;

    if (!ARRAY_RESERVE(program->gpus, reader->gpu_capacity, (size_t)program->gpu_count + 1))
        return error_no_memory(reader->err);

    struct msccl_gpu *gpu = &program->gpus[program->gpu_count++];

    *gpu = (struct msccl_gpu){.line = reader->line};
    return read_attributes(reader, gpu_table, 1, gpu);
}

static int read_block(struct reader *reader)
{
    struct msccl_program *program = reader->program;

    if (!ARRAY_RESERVE(program->blocks, reader->block_capacity, (size_t)program->block_count + 1))
        return error_no_memory(reader->err);

    struct msccl_block *block = &program->blocks[program->block_count++];

    *block = (struct msccl_block){.gpu = program->gpus[program->gpu_count - 1].id,
                                  .first_instruction = program->instruction_count,
                                  .line = reader->line};
    if (read_attributes(reader, block_table, 3, block) < 0)
        return -EINVAL;
    if (block->id >= MSCCL_BLOCKS_PER_GPU_MAX)
        return error_input(reader->err, "more thread blocks on a GPU than the limit of %u",
                           MSCCL_BLOCKS_PER_GPU_MAX);
    return 0;
}

static int read_instruction(struct reader *reader)
{
    struct msccl_program *program = reader->program;
    struct msccl_block *block = &program->blocks[program->block_count - 1];

    if (!ARRAY_RESERVE(program->instructions, reader->instruction_capacity,
                       (size_t)program->instruction_count + 1))
        return error_no_memory(reader->err);

    struct msccl_instruction *instruction = &program->instructions[program->instruction_count++];

    *instruction = (struct msccl_instruction){
        .awaited_block = MSCCL_NONE, .awaited_number = MSCCL_NONE, .line = reader->line};
    if (read_attributes(reader, instruction_table, 7, instruction) < 0)
        return -EINVAL;
    if (instruction->number != block->instruction_count++)
        return error_input(reader->err, "expected step %u here: list the steps in order from 0",
                           block->instruction_count - 1);
    return 0;
}

/* MSCCL's runtime passes over elements that it does not know, such as TE-CCL's <copy>. */
static int read_element(struct reader *reader)
{
    static const struct {
        const char *name;
        int (*read)(struct reader *reader);
    } levels[] = {
        {.name = "algo", .read = read_algo},
        {.name = "gpu", .read = read_gpu},
        {.name = "tb", .read = read_block},
        {.name = "step", .read = read_instruction},
    };
    const char *name = (const char *)xmlTextReaderConstName(reader->xml);
    size_t depth = (size_t)xmlTextReaderDepth(reader->xml);
    size_t level = 0;

    while (level < ARRAY_SIZE(levels) && strcmp(name, levels[level].name) != 0)
        level++;
    if (depth == 0 && level != 0)
        return error_input(reader->err, "MSCCL's XML starts with <algo>, not <%.40s>", name);
    if (depth < ARRAY_SIZE(reader->parents))
        reader->parents[depth] = name;
    if (level == ARRAY_SIZE(levels))
        return 0;
    if (level != depth ||
        (level && strcmp(reader->parents[level - 1], levels[level - 1].name) != 0))
        return error_input(reader->err, "<%s> is out of place: the order is <algo><gpu><tb><step>",
                           name);
    return levels[level].read(reader);
}

static int read_elements(struct reader *reader)
{
    int rc = 0;
    int more = 0;

    while (rc == 0 && (more = xmlTextReaderRead(reader->xml)) == 1 && !reader->is_malformed) {
        int type = xmlTextReaderNodeType(reader->xml);

        /* Its entities could make a small file vast. */
        if (type == XML_READER_TYPE_DOCUMENT_TYPE)
            return msccl_error(reader->program, 1U, reader->err, "MSCCL's XML has no DOCTYPE");
        if (type != XML_READER_TYPE_ELEMENT)
            continue;
        reader->line = (uint32_t)xmlGetLineNo(xmlTextReaderCurrentNode(reader->xml));
        rc = read_element(reader);
    }
    if (rc == -EINVAL)
        error_prefix(reader->err, "%s:%u", reader->program->name, reader->line);
    if (rc == 0 && reader->is_malformed)
        return -EINVAL;
    /* libxml2 does not tell the handler of bytes that it cannot convert. */
    if (rc == 0 && more < 0)
        return error_input(reader->err, "%s:%d: not valid XML: it cannot be read as text",
                           reader->program->name, xmlTextReaderGetParserLineNumber(reader->xml));
    return rc;
}

static void keep_first_error(void *context, const char *message, xmlParserSeverities severity,
                             xmlTextReaderLocatorPtr locator)
{
    struct reader *reader = context;

    (void)locator; /* it has the line of the last whole element */
    if (reader->is_malformed || severity != XML_PARSER_SEVERITY_ERROR)
        return;
    reader->is_malformed = true;
    error_format(reader->err, "%s:%d: not whole, valid XML: %.*s", reader->program->name,
                 xmlTextReaderGetParserLineNumber(reader->xml), (int)strcspn(message, "\n"),
                 message);
}

static int compare_gpus(const void *a, const void *b)
{
    uint32_t first = ((const struct msccl_gpu *)a)->id;
    uint32_t second = ((const struct msccl_gpu *)b)->id;

    return COMPARE(first, second);
}

static int order_gpus(struct msccl_program *program, uint32_t declared, struct error *err)
{
    if (!program->gpu_count || (declared && declared != program->gpu_count))
        return msccl_error(program, program->line, err, "ngpus is %u, but there are %u of <gpu>",
                           declared, program->gpu_count);
    qsort(program->gpus, program->gpu_count, sizeof(*program->gpus), compare_gpus);
    for (uint32_t id = 0; id < program->gpu_count; id++)
        if (program->gpus[id].id != id)
            return msccl_error(program, program->gpus[id].line, err,
                               "the GPUs' ids must be 0 to %u, each once", program->gpu_count - 1);
    return 0;
}

int msccl_program_parse(const char *name, const char *text, size_t length,
                        struct msccl_program *program, struct error *err)
{
    struct reader reader = {
        .xml = xmlReaderForMemory(text, (int)length, NULL, NULL,
                                  XML_PARSE_NONET | XML_PARSE_BIG_LINES),
        .program = program,
        .err = err,
    };

    *program = (struct msccl_program){.name = name};
    if (!reader.xml)
        return error_no_memory(err);
    xmlTextReaderSetErrorHandler(reader.xml, keep_first_error, &reader);

    int rc = read_elements(&reader);

    xmlFreeTextReader(reader.xml);
    return rc < 0 ? rc : order_gpus(program, reader.declared_gpus, err);
}

void msccl_program_free(struct msccl_program *program)
{
    free(program->gpus);
    free(program->blocks);
    free(program->instructions);
}
