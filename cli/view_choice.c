#include "cli/view_choice.h"

#include <strings.h>

#include "cli/options.h"

const struct view *choose_view(const char *command, const struct view *views, const char *format,
                               const char *table)
{
    const struct view *view = views_find(views, format, table);
    if (view)
        return view;
    const struct view *of_format = views_find(views, format, NULL);
    if (!of_format)
        usage_error(command, "--format takes %s, not '%s'",
                    view_names_formats(views, LIST_IN_MESSAGE).text, format);
    else if (!of_format->table)
        usage_error(command, "--table goes with --format %s",
                    view_names_formats_with_tables(views).text);
    else
        usage_error(command, "--table takes %s, not '%s'",
                    view_names_tables(views, LIST_IN_MESSAGE).text, table);
    return NULL;
}

const char *choose_format(const struct view *views, const char *format, const char *output)
{
    const char *dot = output ? strrchr(output, '.') : NULL;
    if (format || !dot)
        return format;
    const char *suffix = strcasecmp(dot + 1, "htm") == 0 ? "html" : dot + 1;
    for (const struct view *view = views; view->format; view++)
        if (strcasecmp(view->format, suffix) == 0)
            return view->format;
    return NULL;
}
