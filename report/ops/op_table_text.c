#include "report/ops/op_table_text.h"

#include <inttypes.h>
#include <math.h>

#include "report/ops/ops.h"

#define CELL_WIDTH 12
#define MAX_NAME_WIDTH 55
#define MAX_SHAPES_WIDTH 80
#define MAX_FRAME_WIDTH 75
#define PADDING 4

enum cell_format {
    AS_SHARE,
    AS_TIME,
    AS_AVERAGE,
    AS_BYTES,
    AS_COUNT,
};

static const struct column {
    const char *title;
    enum op_value value;
    enum cell_format cell_format;
} columns[] = {
    {"Self CPU %", VALUE_SELF_CPU, AS_SHARE},
    {"Self CPU", VALUE_SELF_CPU, AS_TIME},
    {"CPU total %", VALUE_CPU, AS_SHARE},
    {"CPU total", VALUE_CPU, AS_TIME},
    {"CPU time avg", VALUE_CPU, AS_AVERAGE},
    {"Self CUDA", VALUE_SELF_DEVICE, AS_TIME},
    {"Self CUDA %", VALUE_SELF_DEVICE, AS_SHARE},
    {"CUDA total", VALUE_DEVICE, AS_TIME},
    {"CUDA time avg", VALUE_DEVICE, AS_AVERAGE},
    {"CPU Mem", VALUE_CPU_MEMORY, AS_BYTES},
    {"Self CPU Mem", VALUE_SELF_CPU_MEMORY, AS_BYTES},
    {"CUDA Mem", VALUE_DEVICE_MEMORY, AS_BYTES},
    {"Self CUDA Mem", VALUE_SELF_DEVICE_MEMORY, AS_BYTES},
    {"# of Calls", VALUE_CALLS, AS_COUNT},
};

struct layout {
    FILE *out;
    const struct op_table *table;
    bool has[VALUE_COUNT];
    int name_width, shapes_width, stack_width; /* 0 without that column */
};

struct short_text format_table_time(double ns)
{
    struct short_text out;
    double scale = ns >= 1e9 ? 1e9 : ns >= 1e6 ? 1e6 : 1e3;
    snprintf(out.text, sizeof out.text, "%.3f%s", ns / scale,
             ns >= 1e9   ? "s"
             : ns >= 1e6 ? "ms"
                         : "us");
    return out;
}

static struct short_text format_memory(int64_t bytes)
{
    struct short_text out;
    int unit = (abs64(bytes) >= 1 << 10) + (abs64(bytes) >= 1 << 20) + (abs64(bytes) >= 1 << 30);
    snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 2 : 0, ldexp((double)bytes, -10 * unit),
             (const char *[]){"B", "KB", "MB", "GB"}[unit]);
    return out;
}

static struct short_text format_cell(const struct op_table *table, const struct op_row *row,
                                     const struct column *column)
{
    struct short_text out = {"NaN"};
    int64_t value = op_value_add(row->values[column->value], 0);
    int64_t total =
        column->value == VALUE_SELF_DEVICE ? table->self_device_total : table->self_cpu_total;
    if (column->cell_format == AS_TIME || column->cell_format == AS_AVERAGE)
        return format_table_time(
            (double)value /
            (double)(column->cell_format == AS_TIME ? 1 : max64(row->values[VALUE_CALLS], 1)));
    if (column->cell_format == AS_BYTES)
        return format_memory(value);
    if (column->cell_format == AS_COUNT || (row->is_async && column->value == VALUE_CPU))
        snprintf(out.text, sizeof out.text, "%" PRId64,
                 column->cell_format == AS_COUNT ? value : 0);
    else if (total > 0)
        snprintf(out.text, sizeof out.text, "%.2f%%", 100 * (double)value / (double)total);
    return out;
}

static void measure(struct layout *layout)
{
    VEC_EACH (row, layout->table->rows) {
        for (int value = 0; value < VALUE_COUNT; value++)
            layout->has[value] |= row->values[value] != UNKNOWN;
        layout->name_width = (int)min64(
            max64(layout->name_width, (int64_t)strlen(row->name) + PADDING), MAX_NAME_WIDTH);
        if (row->shapes)
            layout->shapes_width =
                (int)min64(max64(layout->shapes_width, (int64_t)strlen(row->shapes) + PADDING),
                           MAX_SHAPES_WIDTH);
        for (const char *frame = row->stack; frame && *frame;
             frame += strcspn(frame, "\n"), frame += *frame != 0)
            layout->stack_width =
                (int)min64(max64(layout->stack_width, (int64_t)strcspn(frame, "\n") + PADDING),
                           MAX_FRAME_WIDTH);
    }
}

static void print_dashes(FILE *out, int width)
{
    for (int i = 0; i < width; i++)
        fputc('-', out);
    fputs(width ? "  " : "", out);
}

static void print_rule(const struct layout *layout)
{
    print_dashes(layout->out, layout->name_width);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        print_dashes(layout->out, layout->has[columns[i].value] ? CELL_WIDTH : 0);
    print_dashes(layout->out, layout->shapes_width);
    print_dashes(layout->out, layout->stack_width);
    fputc('\n', layout->out);
}

/* `row` is NULL for the header or, given no name, for a line with only a frame. */
static void print_cells(const struct layout *layout, const char *name, const struct op_row *row)
{
    int length = (int)strlen(name);
    bool is_cut = length >= MAX_NAME_WIDTH - 3;
    for (length = is_cut ? MAX_NAME_WIDTH - 3 : length; length && (name[length] & 0xc0) == 0x80;)
        length--; /* not within a character */
    fprintf(layout->out, "%*.*s%s  ", layout->name_width - 3 * is_cut, length, name,
            is_cut ? "..." : "");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (layout->has[columns[i].value])
            fprintf(layout->out, "%*s  ", CELL_WIDTH,
                    row       ? format_cell(layout->table, row, &columns[i]).text
                    : name[0] ? columns[i].title
                              : "");
    if (layout->shapes_width)
        fprintf(layout->out, "%*.*s  ", layout->shapes_width, MAX_SHAPES_WIDTH,
                row       ? row->shapes
                : name[0] ? "Input Shapes"
                          : "");
}

static void print_frame(const struct layout *layout, const char *frame, int length)
{
    int cut = length > layout->stack_width ? length - layout->stack_width + 3 : 0;
    if (layout->stack_width)
        fprintf(layout->out, "%s%-*.*s  ", cut ? "..." : "", layout->stack_width - (cut ? 3 : 0),
                length - cut, frame + cut);
    fputc('\n', layout->out);
}

static void print_row(const struct layout *layout, const struct op_row *row)
{
    const char *frame = row->stack ? row->stack : "";
    print_cells(layout, row->name, row);
    do {
        size_t length = strcspn(frame, "\n");
        print_frame(layout, frame, (int)length);
        frame += length + (frame[length] != 0);
        if (*frame)
            print_cells(layout, "", NULL);
    } while (*frame);
    if (layout->stack_width)
        fputc('\n', layout->out);
}

void op_table_text_write(FILE *out, const struct op_table *table, size_t limit)
{
    struct layout layout = {out, .table = table};
    size_t shown = ops_rows_shown(table->rows.count, limit);
    measure(&layout);
    layout.stack_width =
        layout.stack_width ? (int)max64(layout.stack_width, strlen("Source Location")) : 0;
    print_rule(&layout);
    print_cells(&layout, "Name", NULL);
    print_frame(&layout, "Source Location", strlen("Source Location"));
    print_rule(&layout);
    for (size_t i = 0; i < shown; i++)
        print_row(&layout, &table->rows.items[i]);
    print_rule(&layout);
    if (table->self_cpu_total != UNKNOWN)
        fprintf(out, "Self CPU time total: %s\n",
                format_table_time((double)table->self_cpu_total).text);
    if (table->self_device_total != UNKNOWN)
        fprintf(out, "Self CUDA time total: %s\n",
                format_table_time((double)table->self_device_total).text);
    if (shown < table->rows.count)
        fprintf(out, "%zu of %zu rows; --limit shows more.\n", shown, table->rows.count);
}
