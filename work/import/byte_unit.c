#include "work/import/byte_unit.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/note.h"
#include "base/text/scan.h"

#define MULTIPLIERS "thousand thousands million millions billion billions"
#define OTHER_UNITS "packets pkts frames flows messages elements percent % share fraction ms us"

/* A word of letters, and where it stands. */
struct word {
    char text[HEADING_WORD_BYTES];
    const char *line;
    const char *start;
    const char *end;
};

static bool is_letter(char letter)
{
    return isalpha((unsigned char)letter) || letter == '%';
}

/* "MB/s" is one word, and "MB/step" and "sentMB" are two. */
static bool next_word(struct word *word)
{
    const char *at = word->end;

    while (!strchr("\r\n", *at) && !is_letter(*at))
        at++;
    word->start = at;
    while (is_letter(*at) && !(at - word->start > 3 && isupper((unsigned char)*at) &&
                               islower((unsigned char)at[-1]) && *at != 'B'))
        at++;
    if (starts_with(at, "/sec") || (strncmp(at, "/s", 2) == 0 && !is_letter(at[2])))
        for (at++; is_letter(*at);)
            at++;
    word->end = at;
    snprintf(word->text, sizeof(word->text), "%.*s", (int)(at - word->start), word->start);
    return at > word->start;
}

/* The number that stands before the word, as in "80 GB"; or NULL. */
static const char *number_before(const struct word *word)
{
    const char *end = word->start - (word->start > word->line && word->start[-1] == ' ');
    const char *at = end;

    while (at > word->line && isdigit((unsigned char)at[-1]))
        at--;
    return at < end ? at : NULL;
}

/* As in "units of 64 KB" and "x 1000 bytes". */
static bool is_multiplier(const struct word *word, const char *number)
{
    char before[HEADING_WORD_BYTES];
    const char *start = number - MIN(number - word->line, HEADING_WORD_BYTES - 1);

    snprintf(before, sizeof(before), "%.*s", (int)(number - start), start);

    const struct heading words = heading_split(before);

    return words.count && word_is_among(words.words[words.count - 1], "of in x \u00d7 unit units");
}

/* K, M, G or T if the word is such a size; B for bytes; b for bits; or 0. */
static char size_named(const struct word *word)
{
    static const char *const prefixes[] = {"k ki kilo kibi", "m mi mega mebi", "g gi giga gibi",
                                           "t ti tera tebi"};
    const char *text = word->text;
    size_t length = strlen(text);
    /* A letter alone may be a name, as in "rack K". */
    bool is_set_apart =
        word->start == word->line ? !*word->end : strchr("([", word->start[-1]) != NULL;

    for (size_t cut = 0; cut <= length; cut++) {
        const char *rest = text + cut;
        char prefix[HEADING_WORD_BYTES];
        bool is_known = !cut && length > 1;

        snprintf(prefix, sizeof(prefix), "%.*s", (int)cut, text);
        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
            is_known |= word_is_among(prefix, prefixes[i]);
        if (!is_known)
            continue;
        if (word_is_among(rest, "bit bits") ||
            (isupper((unsigned char)*text) && !strcmp(rest, "b")))
            return 'b';
        if (word_is_among(rest, "b byte bytes") || (length == 1 && is_set_apart))
            return (char)(cut ? toupper((unsigned char)*text) : 'B');
    }
    return 0;
}

static bool is_other_unit(const struct word *word)
{
    struct heading heading = heading_split(word->text);

    return word_is_among(word->text, OTHER_UNITS) || strchr(word->text, '/') ||
           (strlen(word->text) > strlen("Gb") && heading_take_unit(&heading, parse_rate));
}

static void remember(struct unit_word *kept, const struct word *word, uint32_t line)
{
    memcpy(kept->text, word->text, sizeof(kept->text));
    kept->line = line;
}

static int take_word(struct byte_unit *unit, const struct word *word, uint32_t line,
                     struct error *err)
{
    const char *number = number_before(word);
    char size = size_named(word);

    if (number ? size && is_multiplier(word, number) : word_is_among(word->text, MULTIPLIERS))
        return error_input(err, "'%.*s' may multiply the numbers: give them in B, KB, MB, GB or TB",
                           (int)(word->end - (number ?: word->start)), number ?: word->start);
    if (number && size)
        note_print("%s:%u: '%.*s' is not taken for the numbers' unit", unit->path, line,
                   (int)(word->end - number), number);
    /* As in "80 GB", "GB200" and "mb=4". */
    if (number || isdigit((unsigned char)*word->end) || *word->end == '=')
        return 0;
    if (size == 'b')
        return error_input(err, "'%s': bits or bytes? Give the numbers in B, KB, MB, GB or TB",
                           word->text);
    if (!size && is_other_unit(word))
        remember(&unit->other, word, line);
    /* "Bytes sent (MB)" names one unit. */
    if (!size || (size == 'B' && *unit->prefix))
        return 0;
    if (*unit->prefix && *unit->prefix != size)
        return error_input(err, "'%s' is a second unit, after '%s' in line %u: keep one",
                           word->text, unit->named.text, unit->named.line);
    *unit->prefix = (char)(size == 'B' ? '\0' : size);
    remember(&unit->named, word, line);
    return 0;
}

int byte_unit_scan(struct byte_unit *unit, const char *text, uint32_t line, struct error *err)
{
    for (struct word word = {.line = text, .end = text}; next_word(&word);) {
        if (take_word(unit, &word, line, err) < 0) {
            error_prefix(err, "%s:%u", unit->path, line);
            return -EINVAL;
        }
    }
    return 0;
}

int byte_unit_settle(const struct byte_unit *unit, struct error *err)
{
    if (unit->other.line && !unit->named.line)
        return error_input(err,
                           "%s:%u: the numbers may be in '%s', but traffic is the bytes of one "
                           "iteration: name its unit there, such as bytes or MB",
                           unit->path, unit->other.line, unit->other.text);
    if (unit->other.line)
        note_print("%s:%u: '%s' is not taken for the numbers' unit", unit->path, unit->other.line,
                   unit->other.text);
    if (*unit->prefix)
        note_print("%s:%u: '%s' is the unit of bare numbers, so 1 is 1%s", unit->path,
                   unit->named.line, unit->named.text, unit->prefix);
    return 0;
}
