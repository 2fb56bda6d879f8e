#include "analysis/ops/op_contrast.h"

#include "trace/format/rank_format_comm.h"
#include <inttypes.h>
#include <math.h>

#define CUT_MARK "..."
#define MOST_CUT_LENGTHS 8

typedef VEC(const struct op_table *) table_list;

struct measure {
    int table; /* in the list */
    int64_t time;
};

struct line {
    const struct op_row *row;
    bool on_device;
    VEC(struct measure) measures; /* by table */
};

struct sheet {
    table_list tables;
    struct names keys;
    VEC(struct line) lines;
    int64_t steps; /* that all tables are scaled to, or 0 */

    /* Names that PyTorch cut in printing, without their marks. */
    struct names cut_names;
    VEC(const struct op_row *) cut_rows;
    int64_vec cut_lengths;
};

static bool is_communication(const char *name)
{
    static const char *const parts[] = {"gloo:", "mpi:", "c10d::", "_c10d_functional",
                                        "record_param_comms"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return comm_kernel_named(name, strlen(name), NULL)->kind != COMM_NONE;
}

/* Adds the last table of each rank, or the last of all if none has a rank. */
static void choose_tables(table_list *list, const op_table_vec *tables, bool warns,
                          string_vec *warnings)
{
    size_t before = list->count;
    const struct op_table *left_out = NULL;
    VEC_EACH (table, *tables)
        if (table == &VEC_LAST(*tables) || (table[1].rank != table->rank && table->rank >= 0))
            VEC_PUSH(*list, table);
        else if (!left_out)
            left_out = table;
    size_t chosen = list->count - before;
    if (left_out && (warns || chosen > 1))
        WARN(warnings,
             "%s: compared only the trace of each rank, or else its last table: %zu of %zu.",
             left_out->path, chosen, tables->count);
}

/* A rank that was profiled for longer is not slower for that. */
static void even_out_steps(struct sheet *sheet, string_vec *warnings)
{
    int64_vec counts = {0};
    VEC_EACH (table, sheet->tables)
        if ((*table)->steps > 0)
            VEC_PUSH(counts, (*table)->steps);
    sheet->steps = counts.count ? lower_median64(counts.items, counts.count) : 0;
    VEC_FREE(counts);
    VEC_EACH (table, sheet->tables) {
        if ((*table)->steps > 0 && (*table)->steps != sheet->steps) {
            WARN(warnings,
                 "%s: it has %" PRId64
                 " step%s. In the comparison, all times are scaled to %" PRId64 ".",
                 (*table)->path, (*table)->steps, plural((*table)->steps), sheet->steps);
            return;
        }
    }
}

static void find_cut_names(struct sheet *sheet)
{
    int64_vec *lengths = &sheet->cut_lengths;
    VEC_EACH (table, sheet->tables) {
        VEC_EACH (row, (*table)->rows) {
            if (!(*table)->is_from_text || !string_ends(row->name, CUT_MARK))
                continue;
            struct text stem = {row->name, strlen(row->name) - strlen(CUT_MARK)};
            if (stem.length && names_intern(&sheet->cut_names, stem) == sheet->cut_rows.count) {
                VEC_PUSH(sheet->cut_rows, row);
                VEC_PUSH(*lengths, (int64_t)stem.length);
            }
        }
    }
    if (lengths->count)
        lengths->count = min64(sort_distinct64(lengths->items, lengths->count), MOST_CUT_LENGTHS);
}

/* The printed row under whose cut name this one would stand, or NULL. */
static const struct op_row *cut_namesake(const struct sheet *sheet, const struct op_row *row)
{
    VEC_EACH (length, sheet->cut_lengths) {
        size_t index = strlen(row->name) >= (size_t)*length
                           ? names_find(&sheet->cut_names, (struct text){row->name, *length})
                           : NO_SUCH_NAME;
        if (index < sheet->cut_rows.count)
            return sheet->cut_rows.items[index];
    }
    return NULL;
}

static void enter(struct sheet *sheet, int table, const struct op_row *row, bool on_device,
                  byte_vec *key)
{
    const int64_t *values = row->values;
    int64_t time =
        !on_device
            ? values[row->is_async ? VALUE_CPU : VALUE_SELF_CPU]
            : values[values[VALUE_SELF_DEVICE] == UNKNOWN ? VALUE_DEVICE : VALUE_SELF_DEVICE];
    struct op_row plain = *row;
    plain.is_annotation = false; /* which printed tables do not tell */
    if (time == UNKNOWN || (time == 0 && on_device != row->on_device))
        return;
    int64_t steps = sheet->tables.items[table]->steps;
    if (steps > 0 && steps != sheet->steps)
        time = llround(fmin(fmax((double)time * (double)sheet->steps / (double)steps, 0), 1e18));
    const struct op_row *namesake = cut_namesake(sheet, row);
    plain.name = namesake ? namesake->name : row->name;
    op_row_key(&plain, key);
    VEC_PUSH(*key, on_device);
    size_t index = names_intern(&sheet->keys, text_in(key));
    if (index >= sheet->lines.count)
        VEC_PUSH(sheet->lines, (struct line){row, .on_device = on_device});
    struct line *line = &sheet->lines.items[index];
    if (namesake && sheet->tables.items[table]->is_from_text)
        line->row = row;
    /* Cut names repeat. */
    if (!line->measures.count || VEC_LAST(line->measures).table != table)
        VEC_PUSH(line->measures, (struct measure){table, 0});
    VEC_LAST(line->measures).time = op_value_add(VEC_LAST(line->measures).time, time);
}

static void fill(struct sheet *sheet, string_vec *warnings)
{
    byte_vec key = {0};
    even_out_steps(sheet, warnings);
    find_cut_names(sheet);
    VEC_EACH (table, sheet->tables)
        VEC_EACH (row, (*table)->rows)
            for (int on_device = 0; on_device <= 1; on_device++)
                enter(sheet, (int)(table - sheet->tables.items), row, on_device, &key);
    VEC_FREE(key);
}

/* Over the tables from `first` up to `end`. What a trace lacks took no time. */
static struct op_contrast summarise(const struct sheet *sheet, const struct line *line, int first,
                                    int end)
{
    struct op_contrast contrast = {line->row, line->on_device, is_communication(line->row->name),
                                   UNKNOWN, .other = UNKNOWN};
    size_t next = VEC_PARTITION(measure, line->measures, measure->table < first);
    int64_vec times = {0};
    int64_t least = INT64_MAX;
    for (int table = first; table < end; table++) {
        bool is_there = next < line->measures.count && line->measures.items[next].table == table;
        int64_t time = is_there ? line->measures.items[next++].time : 0;
        if (!is_there && sheet->tables.items[table]->is_from_text)
            continue;
        contrast.slowest_rank =
            time > contrast.other ? sheet->tables.items[table]->rank : contrast.slowest_rank;
        contrast.fastest_rank =
            time < least ? sheet->tables.items[table]->rank : contrast.fastest_rank;
        contrast.other = max64(contrast.other, time);
        least = min64(least, time);
        VEC_PUSH(times, time);
    }
    contrast.ranks = times.count;
    contrast.usual = times.count ? lower_median64(times.items, times.count) : UNKNOWN;
    VEC_FREE(times);
    return contrast;
}

static int64_t size_of(const struct op_contrast *contrast)
{
    int64_t change = op_contrast_change(contrast);
    return change == UNKNOWN ? -1 : abs64(change);
}

static int greatest_first(const void *a, const void *b)
{
    const struct op_contrast *left = a, *right = b;
    return left->is_communication != right->is_communication
               ? COMPARE(left->is_communication, right->is_communication)
               : COMPARE(size_of(right), size_of(left));
}

static op_contrast_vec finish(struct sheet *sheet, op_contrast_vec contrasts)
{
    VEC_EACH (line, sheet->lines)
        free(line->measures.items);
    VEC_FREE(sheet->lines);
    VEC_FREE(sheet->tables);
    names_free(&sheet->keys);
    names_free(&sheet->cut_names);
    VEC_FREE(sheet->cut_rows);
    VEC_FREE(sheet->cut_lengths);
    VEC_SORT(contrasts, greatest_first);
    return contrasts;
}

op_contrast_vec op_contrast_ranks(const op_table_vec *tables, string_vec *warnings)
{
    struct sheet sheet = {0};
    op_contrast_vec contrasts = {0};
    if (!tables->items->is_among_strangers)
        choose_tables(&sheet.tables, tables, false, warnings);
    if (sheet.tables.count > 1)
        fill(&sheet, warnings);
    VEC_EACH (line, sheet.lines) {
        VEC_PUSH(contrasts, summarise(&sheet, line, 0, (int)sheet.tables.count));
        contrasts.count -= VEC_LAST(contrasts).ranks < 2;
    }
    return finish(&sheet, contrasts);
}

op_contrast_vec op_contrast_runs(const op_table_vec *before, const op_table_vec *after,
                                 string_vec *warnings)
{
    struct sheet sheet = {0};
    op_contrast_vec contrasts = {0};
    choose_tables(&sheet.tables, before, true, warnings);
    int middle = (int)sheet.tables.count;
    choose_tables(&sheet.tables, after, true, warnings);
    fill(&sheet, warnings);
    VEC_EACH (line, sheet.lines) {
        VEC_PUSH(contrasts, summarise(&sheet, line, 0, middle));
        VEC_LAST(contrasts).other = summarise(&sheet, line, middle, (int)sheet.tables.count).usual;
    }
    return finish(&sheet, contrasts);
}
