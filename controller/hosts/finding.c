#include "controller/hosts/finding.h"

#include <stdarg.h>
#include <string.h>

#include "base/plain_text.h"

static const char *const state_names[] = {"ok", "note", "fail"};

void finding_add(json_t *findings, enum finding_state state, const char *topic, const char *remedy,
                 const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    json_array_append_new(findings, json_pack("{s:s, s:s, s:s, s:o, s:s*}", "where", "", "topic",
                                              topic, "state", state_names[state], "text",
                                              json_vsprintf(format, arguments), "remedy",
                                              state == FINDING_OK ? NULL : remedy));
    va_end(arguments);
}

static const char *field(const json_t *finding, const char *key)
{
    return json_string_value(json_object_get(finding, key)) ?: "";
}

bool finding_is_failure(const json_t *finding)
{
    return strcmp(field(finding, "state"), state_names[FINDING_FAIL]) == 0;
}

void finding_print(FILE *out, const json_t *finding)
{
    int indent = fprintf(out, "%-4s  %-6s  %-13s  ", field(finding, "state"),
                         field(finding, "where"), field(finding, "topic"));

    fprintf(out, "%s\n", plain_lines(field(finding, "text")).text);
    if (*field(finding, "remedy"))
        fprintf(out, "%*sto mend: %s\n", indent, "", plain_lines(field(finding, "remedy")).text);
}
