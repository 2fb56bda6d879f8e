#include "trace/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/names.h"
#include "trace/rank_format.h"

struct search {
    string_vec *files, *warnings;
    struct names visited;
};

static bool is_first_visit(struct search *search, const struct stat *status)
{
    const uint64_t key[] = {status->st_dev, status->st_ino};
    size_t known = names_count(&search->visited);
    return names_intern(&search->visited, (struct text){(const char *)key, sizeof key}) == known;
}

static bool may_be_trace(const char *name)
{
    return string_ends(name, RANK_FILE_SUFFIX) || string_ends(name, ".json") ||
           string_ends(name, ".gz");
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void search_folder(struct search *search, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0) {
        WARN(search->warnings, "%s: skipped: %s.", folder, strerror(errno));
        return;
    }
    for (int i = 0; i < count; i++) {
        struct stat status;
        char *path =
            xformat("%s%s%s", folder, string_ends(folder, "/") ? "" : "/", entries[i]->d_name);
        if (stat(path, &status) != 0) {
            if (may_be_trace(path))
                WARN(search->warnings, "%s: skipped: %s.", path, strerror(errno));
        } else if (S_ISDIR(status.st_mode) && is_first_visit(search, &status)) {
            search_folder(search, path);
        } else if (S_ISREG(status.st_mode) && may_be_trace(path) &&
                   is_first_visit(search, &status)) {
            VEC_PUSH(*search->files, xstrdup(path));
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}

static bool add_input(struct search *search, const char *input, struct error *error)
{
    struct stat status;
    if (stat(input, &status) != 0)
        return FAIL(error, "%s: %s", input, strerror(errno));
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return FAIL(error,
                    "%s: not a file or folder; inputs are read more than once, so a pipe "
                    "will not do",
                    input);
    if (!is_first_visit(search, &status))
        return true;
    if (S_ISDIR(status.st_mode))
        search_folder(search, input);
    else
        VEC_PUSH(*search->files, xstrdup(input));
    return true;
}

bool inputs_expand(char *const *inputs, size_t count, string_vec *files, string_vec *warnings,
                   struct error *error)
{
    struct search search = {.files = files, .warnings = warnings};
    bool found = true;
    for (size_t i = 0; found && i < count; i++)
        found = add_input(&search, inputs[i], error);
    names_free(&search.visited);
    if (found && files->count == 0)
        return FAIL(error, "%s: no rank file (*%s) or profiler trace (*.json, *.json.gz) in it",
                    inputs[0], RANK_FILE_SUFFIX);
    return found;
}
