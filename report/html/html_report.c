#include "report/html/html_report.h"

#include "report/html/chart_data.h"
#include "report/html/finding_data.h"
#include "report/json/json_fields.h"
#include "report/json/json_report.h"

#define FILE_OF_PAGE(name) ".incbin \"report/html/page/" name "\"\n"
#define EMBED(symbol, files)                                                                       \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection");                  \
    extern const char symbol[] __attribute__((visibility("hidden"))) /* NOLINT(*-parentheses) */

EMBED(page_html, FILE_OF_PAGE("page.html"));
EMBED(page_style, FILE_OF_PAGE("page.css"));
EMBED(page_script, FILE_OF_PAGE("common.js") FILE_OF_PAGE("pictures.js") FILE_OF_PAGE("flame.js")
                       FILE_OF_PAGE("findings.js") FILE_OF_PAGE("overview.js")
                           FILE_OF_PAGE("step.js") FILE_OF_PAGE("tables.js") FILE_OF_PAGE("hang.js")
                               FILE_OF_PAGE("history.js") FILE_OF_PAGE("main.js"));

/* Returns what follows the placeholder. */
static const char *print_up_to(FILE *out, const char *page, const char *placeholder)
{
    const char *found = strstr(page, placeholder);
    fwrite(page, 1, found - page, out);
    return found + strlen(placeholder);
}

/* With no '<' in it, no name from a trace can end the script element. */
static void print_data(FILE *out, const struct analysis *analysis)
{
    cJSON *root = json_root_new();
    cJSON_AddItemToObject(root, "report", json_report_tree(analysis));
    finding_data_add(root, analysis);
    chart_data_add(root, analysis);
    char *text = cJSON_PrintUnformatted(root);
    for (const char *at = text; *at; at++) {
        if (*at == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(*at, out);
    }
    free(text);
    cJSON_Delete(root);
}

void html_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options)
{
    (void)options;
    const char *rest = print_up_to(out, page_html, "/* STYLE */");
    fputs(page_style, out);
    rest = print_up_to(out, rest, "\"DATA\"");
    print_data(out, analysis);
    rest = print_up_to(out, rest, "/* SCRIPT */");
    fputs(page_script, out);
    fputs(rest, out);
}
