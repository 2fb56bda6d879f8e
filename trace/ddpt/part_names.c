#include "trace/ddpt/part_names.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "trace/format/rank_format.h"

#define MARK ".part"
#define MOST_DIGITS 9

char *part_names_split(const char *path, int64_t *part)
{
    size_t length = strlen(path), digits = 0, mark = strlen(MARK);
    length -= string_ends(path, RANK_FILE_SUFFIX) ? strlen(RANK_FILE_SUFFIX) : 0;
    while (digits < length && strchr("0123456789", path[length - 1 - digits]))
        digits++;
    bool is_later = digits && digits <= MOST_DIGITS && length >= digits + mark &&
                    memcmp(path + length - digits - mark, MARK, mark) == 0;
    *part = is_later ? text_to_int((struct text){path + length - digits, digits}) : 0;
    return xstrndup(path, is_later ? length - digits - mark : length);
}

char *part_names_path(const char *stem, int64_t part)
{
    return part ? xformat("%s" MARK "%" PRId64 RANK_FILE_SUFFIX, stem, part)
                : xformat("%s" RANK_FILE_SUFFIX, stem);
}

bool part_names_exists(const char *stem, int64_t part)
{
    char *path = part_names_path(stem, part);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

int64_t part_names_search_after(const char *stem, int64_t part)
{
    const char *slash = strrchr(stem, '/'), *name = slash ? slash + 1 : stem;
    char *folder = slash ? xstrndup(stem, (size_t)(name - stem)) : xstrdup(".");
    DIR *listing = opendir(folder);
    int64_t lowest = -1;
    free(folder);
    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!text_starts(text_of(entry->d_name), name) ||
            !string_ends(entry->d_name, RANK_FILE_SUFFIX))
            continue;
        int64_t number;
        char *own = part_names_split(entry->d_name, &number);
        if (strcmp(own, name) == 0 && number > part && (lowest < 0 || number < lowest))
            lowest = number;
        free(own);
    }
    closedir(listing);
    return lowest;
}
