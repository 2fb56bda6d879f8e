#include "report/view_names.h"

enum selection {
    FORMATS,
    FORMATS_WITH_TABLES,
    TABLES
};

static bool is_listed(const struct view *views, const struct view *view, enum selection selection)
{
    bool starts_format = view == views || strcmp(view[-1].format, view->format) != 0;
    return (selection == TABLES || starts_format) && (selection == FORMATS || view->table);
}

static const char *separator_before(size_t index, size_t count, enum list_style style)
{
    if (index == 0)
        return "";
    if (style == LIST_IN_HELP)
        return "|";
    return index + 1 < count ? ", " : " or ";
}

static const char *name_of(const struct view *view, enum selection selection)
{
    return selection == TABLES ? view->table : view->format;
}

static void append(struct name_list *list, const char *before, const char *word, const char *after)
{
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s%s", before, word, after);
}

static struct name_list list_names(const struct view *views, enum selection selection,
                                   enum list_style style)
{
    struct name_list list = {""};
    size_t count = 0, index = 0;
    for (const struct view *view = views; view->format; view++)
        count += is_listed(views, view, selection);
    const char *first = NULL;
    for (const struct view *view = views; view->format; view++) {
        if (!is_listed(views, view, selection))
            continue;
        first = first ? first : name_of(view, selection);
        append(&list, separator_before(index++, count, style), name_of(view, selection), "");
    }
    if (style != LIST_IN_HELP || !first)
        return list;
    append(&list, " (default: ", first, ")");
    for (const struct view *view = views; selection == TABLES && view->format; view++) {
        if (view->table_hint) {
            append(&list, "; ", view->table, " ");
            append(&list, "", view->table_hint, "");
        }
    }
    return list;
}

struct name_list view_names_formats(const struct view *views, enum list_style style)
{
    return list_names(views, FORMATS, style);
}

struct name_list view_names_tables(const struct view *views, enum list_style style)
{
    return list_names(views, TABLES, style);
}

struct name_list view_names_formats_with_tables(const struct view *views)
{
    return list_names(views, FORMATS_WITH_TABLES, LIST_IN_MESSAGE);
}
