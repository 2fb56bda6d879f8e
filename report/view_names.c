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
    if (style == LIST_IN_SYNOPSIS)
        return "|";
    if (index + 1 < count)
        return ", ";
    return style == LIST_IN_HELP && index == 1 ? ", or " : " or ";
}

static struct name_list list_names(const struct view *views, enum selection selection,
                                   enum list_style style)
{
    struct name_list list = {""};
    size_t count = 0, index = 0;
    for (const struct view *view = views; view->format; view++)
        count += is_listed(views, view, selection);
    for (const struct view *view = views; view->format; view++) {
        if (!is_listed(views, view, selection))
            continue;
        const char *hint = style == LIST_IN_HELP && selection == TABLES ? view->table_hint : NULL;
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s%s%s%s",
                 separator_before(index, count, style),
                 selection == TABLES ? view->table : view->format,
                 style == LIST_IN_HELP && index == 0 ? " (the default)" : "", hint ? " " : "",
                 hint ? hint : "");
        index++;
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
