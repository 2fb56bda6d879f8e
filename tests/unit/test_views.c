/* The view tables: every row can be chosen, and writes a valid document of its format. */
#include <cJSON.h>

#include "report/view_names.h"
#include "tests/unit/call_job.h"
#include "tests/unit/unit.h"

#define RANKS 10
#define STEPS 12
#define SLOW_RANK 3

struct analysed_run {
    struct job job;
    struct alignment alignment;
    struct analysis analysis;
};

/* In each step the ranks compute for 10 ms and then allreduce. SLOW_RANK takes `delay` longer. */
static void run_make(struct analysed_run *run, int64_t delay)
{
    const int64_t compute = 10 * MILLISECOND, length = compute + delay + MILLISECOND;
    run->job = call_job_make(RANKS, RANKS, RECORDED);
    VEC_EACH (summary, run->job.ranks) {
        summary->host = xformat("node \"%d\", </script>", summary->rank);
        for (int step = 0; step < STEPS; step++) {
            int64_t start = SECOND + step * length;
            int64_t arrival = start + compute + (summary->rank == SLOW_RANK ? delay : 0);
            struct call *call =
                call_job_add(&run->job, summary->rank, OP_ALLREDUCE, arrival, start + length);
            call->step = call->sequence = step;
            VEC_PUSH(summary->steps, (struct step){step, start, start + length});
            VEC_PUSH(summary->compute, (struct interval){start, arrival});
        }
        summary->window.start = SECOND;
    }
    alignment_make(&run->alignment, &run->job);
    analysis_run(&run->analysis, &run->alignment, &(struct step_range){0}, DEFAULT_HANG_AFTER);
}

static void run_free(struct analysed_run *run)
{
    analysis_free(&run->analysis);
    alignment_free(&run->alignment);
    job_free(&run->job);
}

/* What `statement` writes to `out`. The caller frees it. */
#define CAPTURE(statement)                                                                         \
    ({                                                                                             \
        char *text_ = NULL;                                                                        \
        size_t length_ = 0;                                                                        \
        FILE *out = open_memstream(&text_, &length_);                                              \
        statement;                                                                                 \
        fclose(out);                                                                               \
        text_;                                                                                     \
    })

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void assert_csv(const char *text)
{
    size_t columns = 0, cells = 1, lines = 0;
    bool is_quoted = false;
    for (; *text; text++) {
        is_quoted ^= *text == '"';
        cells += *text == ',' && !is_quoted;
        if (*text == '\n' && !is_quoted) {
            columns = lines++ ? columns : cells;
            assert_int_equal(cells, columns);
            cells = 1;
        }
    }
    assert_false(is_quoted);
    assert_true(lines > 1 && columns > 1);
}

static void assert_json(const char *text)
{
    cJSON *root = cJSON_ParseWithOpts(text, NULL, true);
    assert_non_null(root);
    assert_int_equal(cJSON_GetObjectItem(root, "schema")->valueint, 1);
    cJSON_Delete(root);
}

/* Any format must end its last line. A new one can get a stricter check here. */
static void assert_valid(const struct view *view, const char *text)
{
    assert_true(string_ends(text, "\n"));
    if (strcmp(view->format, "json") == 0)
        assert_json(text);
    if (strcmp(view->format, "csv") == 0)
        assert_csv(text);
    if (strcmp(view->format, "html") == 0) {
        assert_contains(text, "\"verdict\":\"straggler\"");
        assert_int_equal(count_of(text, "</script>"), count_of(text, "<script"));
    }
}

static void assert_writes(const struct view *views, const char *format, const char *table,
                          char *const *texts, const char *part)
{
    assert_contains(texts[views_find(views, format, table) - views], part);
}

/* Takes the text of each row. */
static void assert_valid_and_distinct(const struct view *views, const string_vec *texts)
{
    for (size_t i = 0; i < texts->count; i++) {
        assert_valid(&views[i], texts->items[i]);
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(texts->items[i], texts->items[j]);
    }
}

TEST(every_row_can_be_chosen)
{
    const struct view *const lists[] = {report_views, comparison_views, ops_views};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        assert_ptr_equal(views_find(lists[i], NULL, NULL), lists[i]);
        assert_string_equal(lists[i]->format, "text");
        for (const struct view *view = lists[i]; view->format; view++) {
            const struct view *first = views_find(lists[i], view->format, NULL);
            assert_ptr_equal(views_find(lists[i], view->format, view->table), view);
            assert_true(view == first || strcmp(view[-1].format, view->format) == 0);
        }
    }
    assert_string_equal(views_find(report_views, "csv", NULL)->table, "ranks");
    assert_null(views_find(report_views, "no such", NULL));
    assert_null(views_find(report_views, "csv", "no such"));
    assert_null(views_find(report_views, "json", "ranks"));
}

TEST(the_lists_in_help_and_messages_follow_the_rows)
{
    const struct view views[] = {{.format = "a"},
                                 {"b", .table = "x"},
                                 {"b", "y", .table_hint = "for more"},
                                 {.format = "c"},
                                 {0}};
    assert_string_equal(view_names_formats(views, LIST_IN_MESSAGE).text, "a, b or c");
    assert_string_equal(view_names_formats(views, LIST_IN_HELP).text, "a|b|c (default: a)");
    assert_string_equal(view_names_tables(views, LIST_IN_MESSAGE).text, "x or y");
    assert_string_equal(view_names_tables(views, LIST_IN_HELP).text,
                        "x|y (default: x); y for more");
    assert_string_equal(view_names_formats_with_tables(views).text, "b");
}

TEST(every_report_view_is_valid)
{
    struct analysed_run run;
    string_vec texts = {0};
    run_make(&run, 5 * MILLISECOND);
    for (const struct view *view = report_views; view->format; view++) {
        char *text = CAPTURE(view->write_report(out, &run.analysis, &(struct view_options){0}));
        VEC_PUSH(texts, text);
    }
    assert_valid_and_distinct(report_views, &texts);
    assert_writes(report_views, "text", NULL, texts.items, "holds up the job: fixing that gains 5");
    assert_writes(report_views, "text", NULL, texts.items, "--all shows every rank");
    assert_writes(report_views, "csv", "ranks", texts.items,
                  "\n3,\"node \"\"3\"\", </script>\",1,");
    assert_writes(report_views, "csv", "steps", texts.items, "\n9,11,");
    assert_writes(report_views, "csv", "collectives", texts.items,
                  "\"0-9\",10,\"allreduce\",1024,");

    char *all = CAPTURE(
        report_views->write_report(out, &run.analysis, &(struct view_options){.shows_all = true}));
    assert_null(strstr(all, "--all shows every rank"));
    free(all);
    string_vec_free(&texts);
    run_free(&run);
}

TEST(every_comparison_view_is_valid)
{
    struct analysed_run before, after;
    struct comparison comparison;
    string_vec texts = {0};
    run_make(&before, 11 * MILLISECOND);
    run_make(&after, 0);
    comparison_make(&comparison, &before.analysis, &after.analysis);
    for (const struct view *view = comparison_views; view->format; view++) {
        char *text = CAPTURE(view->write_comparison(out, &comparison));
        VEC_PUSH(texts, text);
    }
    assert_valid_and_distinct(comparison_views, &texts);
    assert_writes(comparison_views, "text", NULL, texts.items, "100.0% more steps a second");
    assert_writes(comparison_views, "json", NULL, texts.items, "\"speed_change\":\t1,");
    string_vec_free(&texts);
    comparison_free(&comparison);
    run_free(&before);
    run_free(&after);
}

TEST(every_ops_view_is_valid)
{
    op_table_vec tables = {0};
    string_vec texts = {0}, warnings = {0};
    for (int rank = 0; rank < 2; rank++) {
        int64_t time = (1 + rank) * MILLISECOND;
        struct op_table table = {.path = xformat("rank%d", rank),
                                 .rank = rank,
                                 .self_cpu_total = time,
                                 .self_device_total = UNKNOWN};
        VEC_PUSH(table.rows, (struct op_row){xstrdup("aten::mm"), .values = {4, time, time}});
        VEC_PUSH(tables, table);
    }
    struct ops_result result = {&tables, op_contrast_ranks(&tables, &warnings),
                                .warnings = &warnings};
    for (const struct view *view = ops_views; view->format; view++) {
        char *text = CAPTURE(view->write_ops(out, &result));
        VEC_PUSH(texts, text);
    }
    assert_valid_and_distinct(ops_views, &texts);
    assert_writes(ops_views, "text", NULL, texts.items, "Self CPU time total: 2.000ms");
    assert_writes(ops_views, "csv", "rows", texts.items, "\n2,,1,\"aten::mm\",4,2000000,");
    assert_writes(ops_views, "csv", "ranks", texts.items, ",1000000,2000000,1000000,1,0,");

    /* A difference of two runs has no tables, and every view must bear that. */
    result.tables = NULL;
    for (const struct view *view = ops_views; view->format; view++) {
        char *text = CAPTURE(view->write_ops(out, &result));
        assert_valid(view, text);
        assert_contains(text, "before");
        free(text);
    }
    VEC_FREE(result.contrasts);
    string_vec_free(&texts);
    op_tables_free(&tables);
}

RUN_TESTS(cmocka_unit_test(every_row_can_be_chosen),
          cmocka_unit_test(the_lists_in_help_and_messages_follow_the_rows),
          cmocka_unit_test(every_report_view_is_valid),
          cmocka_unit_test(every_comparison_view_is_valid),
          cmocka_unit_test(every_ops_view_is_valid))
