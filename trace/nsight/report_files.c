#include "trace/nsight/report_files.h"

#include <unistd.h>

#include "base/shell.h"

/* Of the suffix in the base name, which packing may have added to; or the path's end. */
static const char *find_suffix(const char *path)
{
    const char *name = basename(path), *suffix = strcasestr(name, ".nsys-rep");
    suffix = suffix ? suffix : strcasestr(name, ".qdrep");
    return suffix ? suffix : path + strlen(path);
}

bool report_file_is(const char *path, struct text head)
{
    const char *suffix = find_suffix(path);
    return text_starts(head, "NVIDIA Tegra Profiler Report") ||
           (*suffix && !strchr(suffix + 1, '.'));
}

char *report_file_export_path(const char *path)
{
    return xformat("%.*s.sqlite", (int)(find_suffix(path) - path), path);
}

static void add_path(byte_vec *line, const char *path)
{
    bytes_add(line, text_of(path[0] == '-' ? " ./" : " "));
    shell_add_word(line, path);
}

char *report_files_advice(const string_vec *paths)
{
    const char *path = paths->items[0];
    /* nsys cannot read a packed file, nor a member of an archive. */
    const char *suffix = find_suffix(path), *packing = *suffix ? strchr(suffix + 1, '.') : NULL;
    bool is_member = access(path, F_OK) != 0;
    const char *start = is_member ? basename(path) : path;
    char *unpacked = xstrndup(start, packing ? (size_t)(packing - start) : strlen(start));
    char *export = report_file_export_path(unpacked);
    byte_vec command = {0};
    bytes_add(&command, text_of(EXPORT_COMMAND " --output"));
    add_path(&command, export);
    add_path(&command, unpacked);
    char *others =
        paths->count > 1 ? xformat(", and likewise the other %zu", paths->count - 1) : xstrdup("");
    char *advice = xformat("%s: only Nsight Systems can read its own reports. %s it%s (without "
                           "--include-json if your nsys is too old to know that): %.*s",
                           path, packing || is_member ? "Unpack and export" : "Export", others,
                           (int)command.count, command.items);
    free(others);
    free(export);
    free(unpacked);
    VEC_FREE(command);
    return advice;
}
