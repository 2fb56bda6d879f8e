#include "trace/load/file_names.h"

#include <ctype.h>

#include "base/text.h"

#define DIGITS "0123456789"

static char *lower_case_name(const char *path)
{
    char *name = xstrdup(basename(path));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

/* Of a mark that a browser, Finder or Explorer puts into the name of a copy; 0 if none is there. */
static size_t copy_mark_length(const char *at)
{
    const char *end = at + strspn(at, " -_");
    if (*end == '(' && isdigit((unsigned char)end[1])) {
        end += 1 + strspn(end + 1, DIGITS);
        return *end == ')' ? end + 1 - at : 0;
    }
    if (end == at || !text_starts(text_of(end), "copy") || isalpha((unsigned char)end[4]))
        return 0;
    end += strlen("copy");
    if (*end == ' ' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, DIGITS);
    return end - at;
}

static bool cut_added_suffix(char *name)
{
    static const char *const suffixes[] = {".gz",  ".zst",  ".zstd", ".xz", ".bz2",
                                           ".bak", ".orig", ".old",  "~"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (string_ends(name, suffixes[i])) {
            name[strlen(name) - strlen(suffixes[i])] = 0;
            return true;
        }
    }
    return false;
}

char *file_plain_name(const char *path)
{
    char *name = lower_case_name(path), *end = name;
    for (const char *at = name; *at;) {
        size_t skipped = copy_mark_length(at);
        if (!skipped)
            *end++ = *at++;
        at += skipped;
    }
    *end = 0;
    while (cut_added_suffix(name))
        ;
    return name;
}

bool file_name_ends(const char *path, const char *suffix)
{
    char *whole = lower_case_name(path), *plain = file_plain_name(path);
    bool ends = string_ends(whole, suffix) || string_ends(plain, suffix);
    free(whole);
    free(plain);
    return ends;
}

static bool ends_in_any(const char *name, const char *const *suffixes)
{
    while (*suffixes && !string_ends(name, *suffixes))
        suffixes++;
    return *suffixes;
}

/* Whether it has the word with no letter on either side. */
static bool has_word(const char *name, const char *word)
{
    for (const char *at = name; (at = strstr(at, word)); at++)
        if ((at == name || !isalpha((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

bool file_name_is_of_log(const char *path)
{
    static const char *const suffixes[] = {".txt",   ".log",    ".out",   ".err",   "stdout",
                                           "stderr", ".output", ".error", ".ipynb", NULL};
    static const char *const words[] = {"log", "logs", "stdout", "stderr", "workerlog", "output"};
    char *name = file_plain_name(path);
    size_t whole = strlen(name), length = whole;
    /* Rotation adds a count or a date, and PBS the job's number. */
    while (length && strchr(DIGITS ".-_", name[length - 1]))
        name[--length] = 0;
    bool is_log = ends_in_any(name, suffixes) ||
                  (length < whole && (string_ends(name, ".o") || string_ends(name, ".e")));
    for (size_t i = 0; i < COUNT_OF(words) && !strchr(name, '.'); i++)
        is_log |= has_word(name, words[i]);
    free(name);
    return is_log;
}

bool file_name_is_surely_of_log(const char *path)
{
    return file_name_is_of_log(path) && !file_name_ends(path, ".txt");
}

bool file_name_is_of_archive(const char *path)
{
    static const char *const suffixes[] = {".zip", ".tar",  ".tgz",  ".txz",
                                           ".tbz", ".tbz2", ".tzst", NULL};
    char *name = file_plain_name(path);
    bool is_archive = ends_in_any(name, suffixes);
    free(name);
    return is_archive;
}
