#include "trace/text/table_cells.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define LONGEST_NUMBER 30
#define MAX_FALSE_STARTS 8 /* times that "Name" occurs in a prefix */
#define MIN_COLUMNS 3

struct text text_trimmed(struct text text)
{
    while (text.length && text.bytes[0] == ' ')
        text = text_after(text, 1);
    while (text.length && text.bytes[text.length - 1] == ' ')
        text.length--;
    return text;
}

struct text take_word(struct text *line)
{
    while (line->length && line->bytes[0] == ' ')
        *line = text_after(*line, 1);
    struct text word = {line->bytes, 0};
    while (word.length < line->length && line->bytes[word.length] != ' ')
        word.length++;
    *line = text_after(*line, word.length);
    return word;
}

/* NAN unless the word starts with a plain decimal number. Leaves the rest in it. */
static double take_number(struct text *word)
{
    char digits[LONGEST_NUMBER + 1] = "", *end;
    size_t length = 0;
    while (length < word->length && length < LONGEST_NUMBER &&
           (isdigit((unsigned char)word->bytes[length]) || word->bytes[length] == '.' ||
            word->bytes[length] == '-'))
        length++;
    if (length == 0)
        return NAN;
    double number = strtod(memcpy(digits, word->bytes, length), &end);
    *word = text_after(*word, length);
    return *end ? NAN : number;
}

static int64_t whole(double number)
{
    return fabs(number) < 1e18 ? llround(number) : UNKNOWN;
}

int64_t table_time(struct text word)
{
    double number = take_number(&word);
    return whole(number * (text_is(word, "us")   ? 1e3
                           : text_is(word, "ms") ? 1e6
                           : text_is(word, "s")  ? 1e9
                                                 : NAN));
}

/* "Kb" and "KB" both mean 1024 bytes. */
static int64_t take_memory(struct text word, struct text *line)
{
    static const char *const units[] = {"b", "kb", "mb", "gb", "tb"};
    double number = take_number(&word);
    struct text unit = word.length ? word : take_word(line);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (unit.length == strlen(units[i]) && strncasecmp(unit.bytes, units[i], unit.length) == 0)
            return whole(ldexp(number, 10 * (int)i));
    return UNKNOWN;
}

static bool is_share(struct text word)
{
    return text_is(word, "0") || text_is(word, "NaN") || text_is(word, "nan%") ||
           (!isnan(take_number(&word)) && text_is(word, "%"));
}

/* A '*' stands for a device's name, and FLOPs may have a scale before it. */
static bool take_title(struct text *line, const char *title)
{
    struct text rest = *line, wanted = text_of(title);
    for (struct text word; (word = take_word(&wanted)).length;) {
        struct text found = take_word(&rest);
        bool is_flops =
            found.length >= 5 && strncasecmp(found.bytes + found.length - 5, "FLOPs", 5) == 0;
        bool is_device = found.length > 1 && !text_is(found, "CPU") && !is_flops &&
                         isupper((unsigned char)found.bytes[0]) &&
                         isupper((unsigned char)found.bytes[1]);
        if (text_is(word, "*")       ? !is_device
            : text_is(word, "FLOPs") ? !is_flops
                                     : !text_equals(word, found))
            return false;
    }
    *line = rest;
    return true;
}

static bool take_column(struct text *line, struct table_layout *layout)
{
    /* The first that fits counts, so longer titles come before their beginnings. */
    static const struct {
        const char *title;
        struct table_column column;
    } known[] = {
        {"Self CPU total %", {CELL_SHARE, -1}},
        {"Self CPU total", {CELL_TIME, VALUE_SELF_CPU}},
        {"Self CPU %", {CELL_SHARE, -1}},
        {"Self CPU Mem", {CELL_MEMORY, VALUE_SELF_CPU_MEMORY}},
        {"Self CPU", {CELL_TIME, VALUE_SELF_CPU}},
        {"CPU total %", {CELL_SHARE, -1}},
        {"CPU total", {CELL_TIME, VALUE_CPU}},
        {"CPU time avg", {CELL_TIME, -1}},
        {"CPU Mem", {CELL_MEMORY, VALUE_CPU_MEMORY}},
        {"Self * %", {CELL_SHARE, -1}},
        {"Self * Mem", {CELL_MEMORY, VALUE_SELF_DEVICE_MEMORY}},
        {"Self *", {CELL_TIME, VALUE_SELF_DEVICE}},
        {"* total %", {CELL_SHARE, -1}},
        {"* total", {CELL_TIME, VALUE_DEVICE}},
        {"* time avg", {CELL_TIME, -1}},
        {"* Mem", {CELL_MEMORY, VALUE_DEVICE_MEMORY}},
        {"Number of Calls", {CELL_COUNT, VALUE_CALLS}},
        {"# of Calls", {CELL_COUNT, VALUE_CALLS}},
    };
    const struct {
        const char *title;
        bool *is_there;
    } others[] = {
        {"Overload Name", &layout->has_overloads}, {"Node ID", &layout->has_nodes},
        {"Input Shapes", &layout->has_shapes},     {"Source Location", &layout->has_stacks},
        {"Total FLOPs", &layout->has_flops},       {"FLOPs", &layout->has_flops}};
    for (size_t i = 0; i < COUNT_OF(known) && layout->count < MAX_TABLE_COLUMNS; i++) {
        if (take_title(line, known[i].title)) {
            layout->columns[layout->count++] = known[i].column;
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (take_title(line, others[i].title))
            return *others[i].is_there = true;
    return false;
}

enum header_status table_header_read(struct text line, struct table_layout *layout)
{
    static const char first[] = "Name ";
    struct text rest = line;
    if (!text_has(line, "CPU"))
        return HEADER_NONE;
    for (int tries = 0; tries <= MAX_FALSE_STARTS; tries++) {
        const char *name = memmem(rest.bytes, rest.length, first, strlen(first));
        if (!name)
            break;
        struct table_layout found = {.prefix_length = name - line.bytes};
        rest = text_after(line, found.prefix_length + strlen(first));
        while (take_column(&rest, &found))
            continue;
        if (found.count >= MIN_COLUMNS) {
            *layout = found;
            return text_trimmed(rest).length ? HEADER_UNKNOWN : HEADER_FOUND;
        }
    }
    return HEADER_NONE;
}

static bool take_cells(struct text *line, const struct table_layout *layout, int64_t *values)
{
    for (int value = 0; value < VALUE_COUNT; value++)
        values[value] = UNKNOWN;
    for (const struct table_column *column = layout->columns;
         column < layout->columns + layout->count; column++) {
        struct text word = take_word(line);
        int64_t value = column->kind == CELL_SHARE   ? is_share(word) ? 0 : UNKNOWN
                        : column->kind == CELL_TIME  ? table_time(word)
                        : column->kind == CELL_COUNT ? text_to_int(word)
                                                     : take_memory(word, line);
        if (value == UNKNOWN)
            return false;
        if (column->value >= 0)
            values[column->value] = value;
    }
    return true;
}

/* Long ones are cut, and then have no last bracket. */
static struct text take_shapes(struct text *line)
{
    *line = text_trimmed(*line);
    struct text shapes = {line->bytes, 0};
    for (int depth = 0;
         shapes.length < line->length && (depth || (!shapes.length && line->bytes[0] == '['));
         shapes.length++) {
        char byte = line->bytes[shapes.length];
        if (!strchr("[], -0123456789", byte) ||
            (byte == ' ' && line->bytes[shapes.length - 1] != ','))
            break;
        depth += (byte == '[') - (byte == ']');
    }
    *line = text_after(*line, shapes.length);
    return text_trimmed(shapes);
}

static char *copy_of(struct text text)
{
    return make_printable(xstrndup(text.bytes, text.length));
}

/* Only the width of a gap separates a name from its overload, so they stay together. */
static char *name_from(struct text text, bool has_overloads)
{
    char *name = copy_of(text_trimmed(text)), *gap = has_overloads ? strstr(name, "  ") : NULL;
    if (gap) {
        const char *overload = gap + strspn(gap, " ");
        *gap = '.';
        memmove(gap + 1, overload, strlen(overload) + 1);
    }
    return name;
}

bool table_row_read(struct text line, const struct table_layout *layout, struct op_row *row)
{
    struct text cells = line, rest;
    *row = (struct op_row){0};
    for (rest = cells; !take_cells(&rest, layout, row->values); rest = cells)
        if (take_word(&cells).length == 0)
            return false;
    if (layout->has_nodes)
        take_word(&rest);
    struct text shapes = layout->has_shapes ? take_shapes(&rest) : (struct text){0},
                after_flops = rest;
    struct text flops = take_word(&after_flops);
    if (layout->has_flops &&
        (text_is(flops, "--") || (!isnan(take_number(&flops)) && !flops.length)))
        rest = after_flops;
    rest = text_trimmed(rest);
    if (rest.length && !layout->has_stacks)
        return false;
    row->name =
        name_from((struct text){line.bytes, cells.bytes - line.bytes}, layout->has_overloads);
    row->shapes = layout->has_shapes ? copy_of(shapes) : NULL;
    row->stack = layout->has_stacks ? copy_of(rest) : NULL;
    row->on_device = row->values[VALUE_CPU] == 0 && row->values[VALUE_DEVICE] > 0;
    row->is_async = row->values[VALUE_SELF_CPU] == 0 && row->values[VALUE_CPU] > 0 &&
                    text_starts(text_of(row->name), "gloo:");
    return true;
}

bool table_line_seems_a_row(struct text line)
{
    while (take_word(&line).length) {
        struct text cells = line;
        int pairs = 0;
        while (pairs < 2 && is_share(take_word(&cells)) && table_time(take_word(&cells)) != UNKNOWN)
            pairs++;
        if (pairs == 2)
            return true;
    }
    return false;
}
