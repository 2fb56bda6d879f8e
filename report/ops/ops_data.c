/* Operator tables as JSON and CSV. */
#include "report/csv/csv_cells.h"
#include "report/json/json_fields.h"
#include "report/ops/ops.h"

static int64_t rank_or_unknown(int rank)
{
    return rank < 0 ? UNKNOWN : rank;
}

static void add_labels(cJSON *entry, const struct op_row *row)
{
    add_string(entry, "shapes", row->shapes);
    cJSON *frames = row->stack ? cJSON_CreateArray() : cJSON_CreateNull();
    char *stack = xstrdup(row->stack ? row->stack : ""), *rest = stack;
    for (const char *frame; (frame = strsep(&rest, "\n"));)
        if (frame[0])
            cJSON_AddItemToArray(frames, cJSON_CreateString(frame));
    cJSON_AddItemToObject(entry, "stack", frames);
    free(stack);
}

static void add_table(cJSON *list, const struct op_table *table, size_t limit)
{
    cJSON *entry = add_entry(list);
    char *path = make_printable(xstrdup(table->path));
    add_string(entry, "title", table->title);
    add_int(entry, "rank", rank_or_unknown(table->rank));
    add_string(entry, "file", path);
    add_int(entry, "self_cpu_total_ns", table->self_cpu_total);
    add_int(entry, "self_device_total_ns", table->self_device_total);
    add_int(entry, "row_count", (int64_t)table->rows.count);
    cJSON *rows = cJSON_AddArrayToObject(entry, "rows");
    for (size_t i = 0; i < ops_rows_shown(table->rows.count, limit); i++) {
        const struct op_row *row = &table->rows.items[i];
        cJSON *cells = add_entry(rows);
        add_string(cells, "name", row->name);
        for (int value = 0; value < VALUE_COUNT; value++)
            add_int(cells, op_value_name(value), row->values[value]);
        add_labels(cells, row);
    }
    free(path);
}

#define FIGURE_COUNT 5

/* The field names for a difference of two runs, and for a comparison across ranks. */
static const char *const figure_names[2][FIGURE_COUNT] = {
    {"before_ns", "after_ns", "change_ns"},
    {"median_ns", "slowest_ns", "excess_ns", "slowest_rank", "fastest_rank"}};

static int64_t figure_of(const struct op_contrast *contrast, size_t figure)
{
    return (const int64_t[FIGURE_COUNT]){contrast->usual, contrast->other,
                                         op_contrast_change(contrast), contrast->slowest_rank,
                                         contrast->fastest_rank}[figure];
}

/* The limit applies separately to communication and to the other operators. */
static bool is_within_limit(const struct ops_result *result, const struct op_contrast *contrast)
{
    size_t first = contrast->is_communication
                       ? VEC_PARTITION(other, result->contrasts, !other->is_communication)
                       : 0;
    return !result->limit || contrast - result->contrasts.items - first < result->limit;
}

void ops_write_json(FILE *out, const struct ops_result *result)
{
    const char *const *names = figure_names[result->tables != NULL];
    cJSON *root = json_root_new(), *tables = cJSON_AddArrayToObject(root, "tables");
    for (size_t i = 0; result->tables && i < result->tables->count; i++)
        add_table(tables, &result->tables->items[i], result->limit);
    cJSON *contrasts = cJSON_AddArrayToObject(root, result->tables ? "across_ranks" : "changes");
    VEC_EACH (contrast, result->contrasts) {
        if (!is_within_limit(result, contrast))
            continue;
        cJSON *entry = add_entry(contrasts);
        add_string(entry, "name", contrast->row->name);
        add_string(entry, "on", contrast->on_device ? "device" : "cpu");
        cJSON_AddBoolToObject(entry, "communication", contrast->is_communication);
        for (size_t i = 0; i < FIGURE_COUNT && names[i]; i++)
            add_int(entry, names[i], figure_of(contrast, i));
        add_labels(entry, contrast->row);
    }
    cJSON *warnings = cJSON_AddArrayToObject(root, "warnings");
    VEC_EACH (warning, *result->warnings)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(*warning));
    json_root_print(out, root);
}

static void put_labels(FILE *out, const struct op_row *row)
{
    put_text(out, row->shapes);
    put_text(out, row->stack);
    fputc('\n', out);
}

void ops_write_csv_rows(FILE *out, const struct ops_result *result)
{
    if (!result->tables) {
        ops_write_csv_contrasts(out, result);
        return;
    }
    fputs("table,title,rank,name", out);
    for (int value = 0; value < VALUE_COUNT; value++)
        fprintf(out, ",%s", op_value_name(value));
    fputs(",shapes,stack\n", out);
    VEC_EACH (table, *result->tables) {
        for (size_t i = 0; i < ops_rows_shown(table->rows.count, result->limit); i++) {
            fprintf(out, "%td", table - result->tables->items + 1);
            put_text(out, table->title);
            put_int(out, rank_or_unknown(table->rank));
            put_text(out, table->rows.items[i].name);
            for (int value = 0; value < VALUE_COUNT; value++)
                put_int(out, table->rows.items[i].values[value]);
            put_labels(out, &table->rows.items[i]);
        }
    }
}

void ops_write_csv_contrasts(FILE *out, const struct ops_result *result)
{
    const char *const *names = figure_names[result->tables != NULL];
    fputs("name,on,communication", out);
    for (size_t i = 0; i < FIGURE_COUNT && names[i]; i++)
        fprintf(out, ",%s", names[i]);
    fputs(",shapes,stack\n", out);
    VEC_EACH (contrast, result->contrasts) {
        if (!is_within_limit(result, contrast))
            continue;
        put_quoted(out, contrast->row->name);
        put_text(out, contrast->on_device ? "device" : "cpu");
        put_int(out, contrast->is_communication);
        for (size_t i = 0; i < FIGURE_COUNT && names[i]; i++)
            put_int(out, figure_of(contrast, i));
        put_labels(out, contrast->row);
    }
}
