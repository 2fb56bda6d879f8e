#include "analysis/ops/op_contrast.h"

#include <inttypes.h>
#include <math.h>

#include "trace/format/rank_format_comm.h"

#define CUT_MARK "..."
#define MAX_CUT_LENGTHS 8

typedef VEC(const struct op_table *) table_list;

struct measure {
    int table; /* in the list */
    int64_t time;
};

/* One operator's time in each table, on the host or on the device. */
struct line {
    const struct op_row *row;
    bool on_device;
    VEC(struct measure) measures; /* by table */
};

/* The operators by the tables that are compared. */
struct matrix {
    table_list tables;
    struct names keys;
    VEC(struct line) lines;
    int64_t steps; /* that all tables are scaled to, or 0 */

    /* Names that PyTorch truncated in printing, without the CUT_MARK. */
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

/* Times are scaled to one number of steps, or a rank that was profiled for longer would look
 * slower. */
static void choose_step_count(struct matrix *matrix, string_vec *warnings)
{
    int64_vec counts = {0};
    VEC_EACH (table, matrix->tables)
        if ((*table)->steps > 0)
            VEC_PUSH(counts, (*table)->steps);
    matrix->steps = counts.count ? lower_median64(counts.items, counts.count) : 0;
    VEC_FREE(counts);
    VEC_EACH (table, matrix->tables) {
        if ((*table)->steps > 0 && (*table)->steps != matrix->steps) {
            WARN(warnings,
                 "%s: it has %" PRId64
                 " step%s. In the comparison, all times are scaled to %" PRId64 ".",
                 (*table)->path, (*table)->steps, plural((*table)->steps), matrix->steps);
            return;
        }
    }
}

static void find_cut_names(struct matrix *matrix)
{
    int64_vec *lengths = &matrix->cut_lengths;
    VEC_EACH (table, matrix->tables) {
        VEC_EACH (row, (*table)->rows) {
            if (!(*table)->is_from_text || !string_ends(row->name, CUT_MARK))
                continue;
            struct text stem = {row->name, strlen(row->name) - strlen(CUT_MARK)};
            if (stem.length && names_intern(&matrix->cut_names, stem) == matrix->cut_rows.count) {
                VEC_PUSH(matrix->cut_rows, row);
                VEC_PUSH(*lengths, (int64_t)stem.length);
            }
        }
    }
    if (lengths->count)
        lengths->count = min64(sort_distinct64(lengths->items, lengths->count), MAX_CUT_LENGTHS);
}

/* The printed row whose truncated name is a prefix of this row's name, or NULL. */
static const struct op_row *find_cut_row(const struct matrix *matrix, const struct op_row *row)
{
    VEC_EACH (length, matrix->cut_lengths) {
        size_t index = strlen(row->name) >= (size_t)*length
                           ? names_find(&matrix->cut_names, (struct text){row->name, *length})
                           : NO_SUCH_NAME;
        if (index < matrix->cut_rows.count)
            return matrix->cut_rows.items[index];
    }
    return NULL;
}

static void add_measure(struct matrix *matrix, int table, const struct op_row *row, bool on_device,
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
    int64_t steps = matrix->tables.items[table]->steps;
    if (steps > 0 && steps != matrix->steps)
        time = llround(fmin(fmax((double)time * (double)matrix->steps / (double)steps, 0), 1e18));
    const struct op_row *cut_row = find_cut_row(matrix, row);
    plain.name = cut_row ? cut_row->name : row->name;
    op_row_key(&plain, key);
    VEC_PUSH(*key, on_device);
    size_t index = names_intern(&matrix->keys, text_in(key));
    if (index >= matrix->lines.count)
        VEC_PUSH(matrix->lines, (struct line){row, .on_device = on_device});
    struct line *line = &matrix->lines.items[index];
    if (cut_row && matrix->tables.items[table]->is_from_text)
        line->row = row;
    /* Several rows of one table can have the same truncated name. */
    if (!line->measures.count || VEC_LAST(line->measures).table != table)
        VEC_PUSH(line->measures, (struct measure){table, 0});
    VEC_LAST(line->measures).time = op_value_add(VEC_LAST(line->measures).time, time);
}

static void fill(struct matrix *matrix, string_vec *warnings)
{
    byte_vec key = {0};
    choose_step_count(matrix, warnings);
    find_cut_names(matrix);
    VEC_EACH (table, matrix->tables)
        VEC_EACH (row, (*table)->rows)
            for (int on_device = 0; on_device <= 1; on_device++)
                add_measure(matrix, (int)(table - matrix->tables.items), row, on_device, &key);
    VEC_FREE(key);
}

/* Over the tables from `first` up to `end`. An operator that a trace lacks took no time. */
static struct op_contrast summarise(const struct matrix *matrix, const struct line *line, int first,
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
        if (!is_there && matrix->tables.items[table]->is_from_text)
            continue;
        contrast.slowest_rank =
            time > contrast.other ? matrix->tables.items[table]->rank : contrast.slowest_rank;
        contrast.fastest_rank =
            time < least ? matrix->tables.items[table]->rank : contrast.fastest_rank;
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

static op_contrast_vec finish(struct matrix *matrix, op_contrast_vec contrasts)
{
    VEC_EACH (line, matrix->lines)
        free(line->measures.items);
    VEC_FREE(matrix->lines);
    VEC_FREE(matrix->tables);
    names_free(&matrix->keys);
    names_free(&matrix->cut_names);
    VEC_FREE(matrix->cut_rows);
    VEC_FREE(matrix->cut_lengths);
    VEC_SORT(contrasts, greatest_first);
    return contrasts;
}

op_contrast_vec op_contrast_ranks(const op_table_vec *tables, string_vec *warnings)
{
    struct matrix matrix = {0};
    op_contrast_vec contrasts = {0};
    if (!tables->items->is_from_mixed_jobs)
        choose_tables(&matrix.tables, tables, false, warnings);
    if (matrix.tables.count > 1)
        fill(&matrix, warnings);
    VEC_EACH (line, matrix.lines) {
        VEC_PUSH(contrasts, summarise(&matrix, line, 0, (int)matrix.tables.count));
        contrasts.count -= VEC_LAST(contrasts).ranks < 2;
    }
    return finish(&matrix, contrasts);
}

op_contrast_vec op_contrast_runs(const op_table_vec *before, const op_table_vec *after,
                                 string_vec *warnings)
{
    struct matrix matrix = {0};
    op_contrast_vec contrasts = {0};
    choose_tables(&matrix.tables, before, true, warnings);
    int middle = (int)matrix.tables.count;
    choose_tables(&matrix.tables, after, true, warnings);
    fill(&matrix, warnings);
    VEC_EACH (line, matrix.lines) {
        VEC_PUSH(contrasts, summarise(&matrix, line, 0, middle));
        VEC_LAST(contrasts).other =
            summarise(&matrix, line, middle, (int)matrix.tables.count).usual;
    }
    return finish(&matrix, contrasts);
}
