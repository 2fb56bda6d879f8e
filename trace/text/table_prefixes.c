#include "trace/text/table_prefixes.h"

#include <ctype.h>

#include "base/limits.h"
#include "base/numbers.h"
#include "trace/text/rank_word.h"
#include "trace/text/table_cells.h"

#define MAX_FITTING 4 /* shapes that are tried on a line, from the longest */

/* In a shape, these stand for fields, and a mark stands for itself. */
#define WORD 'a'
#define NUMBER '0' /* it has a digit */
#define TIME 't'

/* What is seen if a field's values are taken for different writers. */
enum evidence {
    STRAY_ROW = 1 << 0, /* these three: with a value that no header has */
    STRAY_RULE = 1 << 1,
    STRAY_FOOTER = 1 << 2,
    ROW_AFTER_END = 1 << 3,
    UNENDED_TABLE = 1 << 4,
};

struct tokens {
    size_t count;
    char shape[LONGEST_PREFIX];
    struct text texts[LONGEST_PREFIX];
};

static bool is_digit_at(struct text text, size_t at)
{
    return at < text.length && isdigit((unsigned char)text.bytes[at]);
}

static bool is_in_field(char byte)
{
    return isalnum((unsigned char)byte) || byte & 0x80;
}

static bool has_minutes_at(struct text text, size_t at)
{
    return is_digit_at(text, at + 2) && text.bytes[at] == ':' && is_digit_at(text, at + 1) &&
           !is_digit_at(text, at + 3);
}

static bool names_day_or_month(struct text word)
{
    static const char names[] = "MonTueWedThuFriSatSunJanFebMarAprMayJunJulAugSepOctNovDec";
    for (const char *name = names; word.length == 3 && *name; name += 3)
        if (memcmp(name, word.bytes, 3) == 0)
            return true;
    return false;
}

/* Times are told by their form, since one may well stay the same throughout a table. Takes
 * "31T23:59:59,5Z" or "12.5s" as one field. */
static char take_field(struct text *rest)
{
    const size_t epoch_digits = 10;
    size_t at = 0, digits = 0, points = 0;
    bool is_clock = false;
    for (; at < rest->length; at++) {
        char byte = rest->bytes[at];
        bool joins = digits && is_digit_at(*rest, at - 1) && is_digit_at(*rest, at + 1);
        if (joins && has_minutes_at(*rest, at) && (is_clock || digits == at || digits >= 4))
            is_clock = true;
        else if (joins && (byte == '.' || (byte == ',' && is_clock)))
            points++;
        else if (!is_in_field(byte))
            break;
        digits += is_digit_at(*rest, at);
    }
    struct text field = {rest->bytes, at};
    *rest = text_after(*rest, at);
    bool is_duration = is_digit_at(field, 0) && (points == 1 || field.bytes[at - 1] == 's');
    if (is_clock || is_duration || (digits == at && digits >= epoch_digits) ||
        names_day_or_month(field))
        return TIME;
    return digits ? NUMBER : WORD;
}

/* Spaces do not count, as numbers are padded with them. */
static void tokenize(struct text rest, size_t most, struct tokens *tokens)
{
    for (tokens->count = 0; tokens->count < most; tokens->count++) {
        while (rest.length && rest.bytes[0] == ' ')
            rest = text_after(rest, 1);
        if (!rest.length)
            return;
        const char *start = rest.bytes;
        char kind = *start;
        if (is_in_field(kind))
            kind = take_field(&rest);
        else
            rest = text_after(rest, 1);
        tokens->shape[tokens->count] = kind;
        tokens->texts[tokens->count] = (struct text){start, rest.bytes - start};
    }
}

static struct text after_tokens(struct text line, const struct tokens *tokens, size_t count)
{
    struct text last = tokens->texts[count - 1];
    return text_after(line, last.bytes + last.length - line.bytes);
}

bool table_prefix_take_alike(struct text prefix, struct text *line)
{
    struct tokens wanted, found;
    tokenize(prefix, LONGEST_PREFIX, &wanted);
    tokenize(*line, wanted.count, &found);
    if (!wanted.count || found.count != wanted.count ||
        memcmp(found.shape, wanted.shape, wanted.count) != 0)
        return false;
    *line = after_tokens(*line, &found, found.count);
    return true;
}

void table_prefixes_note(struct table_prefixes *prefixes, enum table_line_kind kind,
                         struct text line)
{
    line = text_trimmed(line);
    if (!line.length || (kind == LINE_HEADER && line.length > LONGEST_PREFIX))
        return;
    VEC_PUSH(prefixes->noted, (char)kind);
    bytes_add(&prefixes->noted,
              (struct text){line.bytes, min64((int64_t)line.length, LONGEST_PREFIX)});
    VEC_PUSH(prefixes->noted, '\n');
}

struct noted_line {
    size_t next;
    enum table_line_kind kind;
    struct text text;
    struct tokens tokens;
};

static bool next_noted(const struct table_prefixes *prefixes, struct noted_line *line)
{
    if (line->next == prefixes->noted.count)
        return false;
    struct text rest = text_after(text_in(&prefixes->noted), line->next + 1);
    line->kind = (enum table_line_kind)rest.bytes[-1];
    line->text =
        (struct text){rest.bytes, (const char *)memchr(rest.bytes, '\n', rest.length) - rest.bytes};
    line->next += line->text.length + 2;
    tokenize(line->text, line->kind == LINE_HEADER ? LONGEST_PREFIX : prefixes->longest,
             &line->tokens);
    return true;
}

static size_t length_of_shape(const struct table_prefixes *prefixes, size_t shape)
{
    return names_get(&prefixes->shapes, shape).length;
}

/* Returns how many shapes the tokens begin with, the longest first. */
static size_t find_shapes(const struct table_prefixes *prefixes, const struct tokens *tokens,
                          size_t shapes[MAX_FITTING])
{
    size_t found = 0;
    for (size_t length = tokens->count; length && found < MAX_FITTING; length--) {
        if (prefixes->has_length[length]) {
            shapes[found] = names_find(&prefixes->shapes, (struct text){tokens->shape, length});
            found += shapes[found] != NO_SUCH_NAME;
        }
    }
    return found;
}

/* The values that numbers have in headers, each with the state of the table that it would own. */
struct header_values {
    struct names keys;
    struct header_value {
        size_t token;
        int rules_to_come;
    } * items;
    size_t count, capacity;
    byte_vec key;
};

static void weigh_value(struct table_prefixes *prefixes, struct header_values *values,
                        enum table_line_kind kind, size_t token, struct text text)
{
    char *evidence = &prefixes->evidence.items[token];
    values->key.count = 0;
    bytes_add(&values->key, (struct text){(const char *)&token, sizeof token});
    bytes_add(&values->key, text);
    size_t index = kind == LINE_HEADER ? names_intern(&values->keys, text_in(&values->key))
                                       : names_find(&values->keys, text_in(&values->key));
    if (index == NO_SUCH_NAME) {
        *evidence |= kind == LINE_ROW ? STRAY_ROW : kind == LINE_FOOTER ? STRAY_FOOTER : STRAY_RULE;
        return;
    }
    if (index == values->count)
        VEC_PUSH(*values, (struct header_value){.token = token});
    int *rules_to_come = &values->items[index].rules_to_come;
    if (kind == LINE_HEADER)
        *rules_to_come += 2;
    else if (kind == LINE_RULE && *rules_to_come)
        --*rules_to_come;
    else if (kind == LINE_ROW && !*rules_to_come)
        *evidence |= ROW_AFTER_END;
}

static void add_shape(struct table_prefixes *prefixes, const struct tokens *tokens)
{
    struct text shape = {tokens->shape, tokens->count};
    if (names_intern(&prefixes->shapes, shape) < prefixes->first_tokens.count)
        return;
    VEC_PUSH(prefixes->first_tokens, prefixes->evidence.count);
    for (size_t i = 0; i < shape.length; i++)
        VEC_PUSH(prefixes->evidence, 0);
    prefixes->has_length[shape.length] = true;
    prefixes->longest = shape.length > prefixes->longest ? shape.length : prefixes->longest;
}

/* A shape counts from its first header on, so a log that begins within a table does no harm. */
static bool gather_evidence(struct table_prefixes *prefixes)
{
    struct header_values values = {0};
    size_t shapes[MAX_FITTING];
    for (struct noted_line line = {0}; values.count <= MAX_NAMES && next_noted(prefixes, &line);) {
        if (line.kind == LINE_HEADER)
            add_shape(prefixes, &line.tokens);
        size_t count = find_shapes(prefixes, &line.tokens, shapes);
        for (size_t i = 0; i < count && (i == 0 || line.kind != LINE_HEADER); i++)
            for (size_t at = 0; at < length_of_shape(prefixes, shapes[i]); at++)
                if (line.tokens.shape[at] == NUMBER)
                    weigh_value(prefixes, &values, line.kind,
                                prefixes->first_tokens.items[shapes[i]] + at,
                                line.tokens.texts[at]);
    }
    VEC_EACH (value, values)
        if (value->rules_to_come)
            prefixes->evidence.items[value->token] |= UNENDED_TABLE;
    bool is_within_limit = values.count <= MAX_NAMES;
    names_free(&values.keys);
    free(values.items);
    VEC_FREE(values.key);
    return is_within_limit;
}

/* A writer that has only lost its header has stray rules and rows, but ends no other's table. */
static bool changes(const struct table_prefixes *prefixes, size_t shape, size_t at)
{
    int evidence =
        (unsigned char)prefixes->evidence.items[prefixes->first_tokens.items[shape] + at];
    if (names_get(&prefixes->shapes, shape).bytes[at] == TIME)
        return true;
    if (evidence & UNENDED_TABLE && evidence & (STRAY_ROW | ROW_AFTER_END))
        return true;
    return evidence & STRAY_ROW ? !(evidence & STRAY_RULE) : evidence & STRAY_FOOTER;
}

/* The shape, and the fields that do not change. */
struct label_key {
    size_t length;
    char bytes[sizeof(size_t) + 2 * (size_t)LONGEST_PREFIX];
};

static struct text key_of(const struct table_prefixes *prefixes, size_t shape,
                          const struct tokens *tokens, struct label_key *key)
{
    memcpy(key->bytes, &shape, key->length = sizeof shape);
    for (size_t at = 0; at < length_of_shape(prefixes, shape); at++) {
        struct text text = tokens->texts[at];
        if (!is_in_field(tokens->shape[at]) || changes(prefixes, shape, at))
            continue;
        if (key->length + text.length >= sizeof key->bytes) /* no header's is so long */
            return text_of("");
        memcpy(key->bytes + key->length, text.bytes, text.length);
        key->length += text.length;
        key->bytes[key->length++] = ' ';
    }
    return (struct text){key->bytes, key->length};
}

/* The words of a header's prefix in which nothing changes. */
static byte_vec steady_words(const struct table_prefixes *prefixes, size_t shape,
                             const struct noted_line *header)
{
    byte_vec words = {0};
    size_t at = 0;
    for (struct text rest = header->text, word; (word = take_word(&rest)).length;) {
        bool is_steady = true;
        for (; at < header->tokens.count && header->tokens.texts[at].bytes < rest.bytes; at++)
            is_steady &= !changes(prefixes, shape, at);
        if (is_steady && words.count)
            VEC_PUSH(words, ' ');
        if (is_steady)
            bytes_add(&words, word);
    }
    VEC_PUSH(words, 0);
    return words;
}

static struct table_label label_of(const struct table_prefixes *prefixes, size_t shape,
                                   const struct noted_line *header)
{
    struct log_prefix ignored = NO_PREFIX;
    char *name = steady_words(prefixes, shape, header).items;
    struct table_label label = {name, plain_rank_in(name), log_prefix_task(text_of(name)), -1,
                                .is_blank = !name[0]};
    /* What follows a launcher's label is the process's own, and what precedes it is its node's. */
    struct text node = log_prefix_read(text_of(name), &ignored);
    name[text_trimmed(node).length] = 0;
    return label;
}

static struct table_label *find_label(const struct table_prefixes *prefixes,
                                      const struct tokens *tokens, bool must_repeat, size_t *length)
{
    size_t shapes[MAX_FITTING], count = find_shapes(prefixes, tokens, shapes);
    struct label_key key;
    for (size_t i = 0; i < count; i++) {
        size_t index = names_find(&prefixes->label_keys, key_of(prefixes, shapes[i], tokens, &key));
        *length = length_of_shape(prefixes, shapes[i]);
        if (index != NO_SUCH_NAME && (!must_repeat || prefixes->labels.items[index].repeats))
            return &prefixes->labels.items[index];
    }
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp((*(struct table_label *const *)a)->name,
                      (*(struct table_label *const *)b)->name);
}

static void number_nodes(struct table_prefixes *prefixes)
{
    VEC(struct table_label *) sorted = {0};
    int node = 0;
    VEC_EACH (label, prefixes->labels)
        if (label->repeats && label->name[0])
            VEC_PUSH(sorted, label);
    VEC_SORT(sorted, by_name);
    VEC_EACH (label, sorted)
        (*label)->node = node += label > sorted.items && by_name(label - 1, label) != 0;
    VEC_EACH (label, sorted)
        if (node == 0 || (*label)->rank >= 0 || (*label)->task >= 0)
            (*label)->name[0] = 0;
    VEC_FREE(sorted);
}

bool table_prefixes_learn(struct table_prefixes *prefixes)
{
    bool is_within_limit = gather_evidence(prefixes);
    struct label_key key;
    for (struct noted_line line = {0}; is_within_limit && next_noted(prefixes, &line);) {
        size_t shapes[MAX_FITTING], length;
        if (line.kind != LINE_HEADER) {
            struct table_label *label = find_label(prefixes, &line.tokens, false, &length);
            if (label)
                label->repeats = true;
        } else if (find_shapes(prefixes, &line.tokens, shapes) &&
                   names_intern(&prefixes->label_keys, key_of(prefixes, *shapes, &line.tokens,
                                                              &key)) == prefixes->labels.count) {
            VEC_PUSH(prefixes->labels, label_of(prefixes, *shapes, &line));
        }
    }
    number_nodes(prefixes);
    VEC_FREE(prefixes->noted);
    return is_within_limit;
}

const struct table_label *table_prefixes_take(const struct table_prefixes *prefixes,
                                              struct text *line)
{
    struct tokens tokens;
    size_t length;
    tokenize(*line, prefixes->longest, &tokens);
    const struct table_label *label = find_label(prefixes, &tokens, true, &length);
    if (label)
        *line = after_tokens(*line, &tokens, length);
    return label;
}

void table_prefixes_free(struct table_prefixes *prefixes)
{
    VEC_EACH (label, prefixes->labels)
        free(label->name);
    VEC_FREE(prefixes->labels);
    VEC_FREE(prefixes->noted);
    VEC_FREE(prefixes->first_tokens);
    VEC_FREE(prefixes->evidence);
    names_free(&prefixes->shapes);
    names_free(&prefixes->label_keys);
}
