#include "analysis/ops/op_ranks.h"

#include "trace/load/rank_names.h"
#include "trace/text/rank_word.h"

/* torchrun's --log-dir has "attempt_0/3/stdout.log", where 3 is the rank on that node. */
static int local_rank_in_path(const char *path, struct text *node)
{
    const char *attempt = strstr(path, "attempt_"), *folder = attempt ? strchr(attempt, '/') : NULL;
    int64_t rank = folder ? text_to_int((struct text){folder + 1, strcspn(folder + 1, "/")}) : -1;
    if (rank < 0 || rank >= MAX_RANKS)
        return -1;
    *node = (struct text){path, attempt - path};
    return (int)rank;
}

struct local_table {
    struct op_table *table;
    size_t source; /* a log, or a folder of torchrun's */
};

static int by_node(const void *a, const void *b)
{
    const struct local_table *left = a, *right = b;
    return left->source != right->source ? COMPARE(left->source, right->source)
                                         : COMPARE(left->table->node, right->table->node);
}

/* torchrun counts from 0 on each node, and its logs do not say which node is which. */
static void number_nodes(op_table_vec *tables, string_vec *warnings)
{
    VEC(struct local_table) locals = {0};
    struct names sources = {0};
    int64_t width = 0, node = 0;
    VEC_EACH (table, *tables) {
        struct text source = text_of(table->path);
        int in_path = table->is_from_text ? local_rank_in_path(table->path, &source) : -1;
        table->local_rank = table->local_rank < 0 ? in_path : table->local_rank;
        if (table->rank < 0 && table->local_rank >= 0)
            VEC_PUSH(locals, (struct local_table){table, names_intern(&sources, source)});
        width = max64(width, table->local_rank + 1);
    }
    VEC_SORT(locals, by_node);
    VEC_EACH (local, locals) {
        bool is_new = local > locals.items && by_node(local - 1, local) != 0;
        int64_t rank = (node += is_new) * width + local->table->local_rank;
        local->table->rank = rank < MAX_RANKS ? (int)rank : -1;
        if (is_new && node == 1)
            WARN(warnings,
                 "%s: torchrun's labels count from 0 on each node. The ranks here are a guess: "
                 "%d to a node, with the nodes in the order of their files and labels.",
                 local->table->path, (int)width);
    }
    VEC_FREE(locals);
    names_free(&sources);
}

static bool starts_file(const op_table_vec *tables, const struct op_table *table)
{
    return table == tables->items || strcmp(table[-1].path, table->path) != 0;
}

/* As in "slurm-4242_3.out". Traces must overlap in time, or the numbers may count profiler windows
 * and not ranks. */
static bool take_numbers(op_table_vec *tables, const string_vec *paths)
{
    struct interval shared = {INT64_MIN, INT64_MAX};
    int_vec ranks = {0};
    VEC_EACH (table, *tables)
        if (!table->is_from_text)
            shared = (struct interval){max64(shared.start, table->window.start),
                                       min64(shared.end, table->window.end)};
    bool found = shared.start < shared.end && ranks_in_numbers(paths, &ranks);
    size_t file = 0;
    for (size_t i = 0; found && i < tables->count; i++) {
        file += i && starts_file(tables, &tables->items[i]);
        tables->items[i].rank = ranks.items[file];
    }
    VEC_FREE(ranks);
    return found;
}

static void take_ranks_from_names(op_table_vec *tables, string_vec *warnings)
{
    string_vec paths = {0}; /* borrowed */
    bool any_is_known = false;
    VEC_EACH (table, *tables) {
        table->rank = table->rank < 0 ? rank_in_name(table->path) : table->rank;
        any_is_known |= table->rank >= 0;
        if (table->rank < 0 && starts_file(tables, table))
            VEC_PUSH(paths, table->path);
    }
    if (paths.count > 1 && !any_is_known && take_numbers(tables, &paths))
        WARN(warnings, "%s and the others name no rank; took the numbers in their names.",
             paths.items[0]);
    else if (paths.count > !any_is_known)
        WARN(warnings,
             "%s names no rank, so it is not compared with the others; put \"rank<N>\" in the "
             "name of each file.",
             paths.items[0]);
    VEC_FREE(paths);
}

static int by_rank_and_start(const void *a, const void *b)
{
    const struct op_table *left = a, *right = b;
    return left->rank != right->rank || left->rank < 0 ? COMPARE(left->rank, right->rank)
           : left->is_from_text != right->is_from_text
               ? COMPARE(right->is_from_text, left->is_from_text)
               : COMPARE(left->window.start, right->window.start);
}

static bool are_of_one_job(const op_table_vec *tables, string_vec *warnings)
{
    file_origin_vec claims = {0};
    struct error error;
    VEC_EACH (table, *tables)
        if (!table->is_from_text)
            VEC_PUSH(claims, (struct file_origin){table->path, table->rank, table->world_size,
                                                  table->window, table->origin});
    bool are = origin_check_one_job(&claims, warnings, &error);
    if (!are)
        WARN(warnings, "%s. The tables are shown, but not compared.", error.text);
    VEC_FREE(claims);
    return are;
}

static void join_windows(op_table_vec *tables, string_vec *warnings)
{
    size_t kept = 0;
    VEC_EACH (table, *tables) {
        struct op_table *last = kept ? &tables->items[kept - 1] : NULL;
        if (last && last->rank == table->rank && table->rank >= 0 && !last->is_from_text) {
            WARN(warnings, "%s: added to %s, as both are rank %d's.", table->path, last->path,
                 table->rank);
            op_table_merge(last, table);
        } else {
            tables->items[kept++] = *table;
        }
    }
    tables->count = kept;
}

static void warn_of_missing(const op_table_vec *tables, string_vec *warnings)
{
    int world_size = 0, next = 0;
    int_vec missing = {0};
    VEC_EACH (table, *tables)
        world_size = (int)max64(world_size, table->world_size);
    for (size_t i = 0; i <= tables->count; i++) {
        int rank = i < tables->count ? tables->items[i].rank : world_size;
        for (; next <= rank && next < world_size; next++)
            if (next < rank)
                VEC_PUSH(missing, next);
    }
    char *list = rank_list_format(missing.items, missing.count);
    if (missing.count && tables->count > 1)
        WARN(warnings, "No table for rank%s %s, of %d.", plural(missing.count), list, world_size);
    free(list);
    VEC_FREE(missing);
}

void op_ranks_assign(op_table_vec *tables, string_vec *warnings)
{
    number_nodes(tables, warnings);
    take_ranks_from_names(tables, warnings);
    VEC_SORT(*tables, by_rank_and_start);
    if (are_of_one_job(tables, warnings)) {
        join_windows(tables, warnings);
        warn_of_missing(tables, warnings);
        return;
    }
    VEC_EACH (table, *tables)
        table->is_from_mixed_jobs = true;
}
