#include "report/views.h"

#include "report/csv/csv_report.h"
#include "report/html/html_report.h"
#include "report/json/json_comparison.h"
#include "report/json/json_report.h"
#include "report/text/text_comparison.h"
#include "report/text/text_report.h"

const struct view report_views[] = {
    {"text", .write_report = text_report_write},
    {"html", .write_report = html_report_write},
    {"json", .write_report = json_report_write},
    {"csv", "ranks", .write_report = csv_report_write_ranks},
    {"csv", "steps", .write_report = csv_report_write_steps},
    {"csv", "collectives", .write_report = csv_report_write_collectives},
    {0},
};

const struct view comparison_views[] = {
    {"text", .write_comparison = text_comparison_write},
    {"json", .write_comparison = json_comparison_write},
    {0},
};

const struct view ops_views[] = {
    {"text", .write_ops = ops_write_text},
    {"json", .write_ops = ops_write_json},
    {"csv", "rows", .write_ops = ops_write_csv_rows},
    {"csv", "ranks", .write_ops = ops_write_csv_contrasts, .table_hint = "for where they differ"},
    {0},
};

const struct view *views_find(const struct view *views, const char *format, const char *table)
{
    for (const struct view *view = views; view->format; view++)
        if (strcmp(view->format, format ? format : views->format) == 0 &&
            (!table || (view->table && strcmp(view->table, table) == 0)))
            return view;
    return NULL;
}
