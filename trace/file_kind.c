#include "trace/file_kind.h"

#include "base/numbers.h"
#include "trace/format/rank_format.h"
#include "trace/json/json.h"

#define FIRST_LOOK 4096
#define TAR_MAGIC_PLACE 257

static struct text first_bytes(struct input *input)
{
    input_need(input, FIRST_LOOK);
    return (struct text){input->at, min64(input->end - input->at, FIRST_LOOK)};
}

static bool opens_like_profile(struct text start)
{
    static const char *const keys[] = {"\"traceEvents\"", "\"deviceProperties\"",
                                       "\"distributedInfo\"", "\"ph\""};
    struct json_cursor cursor =
        json_cursor_of(text_starts(start, "\xef\xbb\xbf") ? text_after(start, 3) : start);
    char first = json_peek(&cursor);
    if ((first != '{' && first != '[') || text_has(start, "\"" MERGED_PROPERTY "\":"))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_has(start, keys[i]))
            return true;
    return false;
}

static bool opens_so(const char *path, bool (*fits)(struct text start))
{
    struct input input;
    struct error ignored;
    if (!input_open(&input, path, FIRST_LOOK, &ignored))
        return false;
    bool does = fits(first_bytes(&input));
    input_close(&input);
    return does;
}

static bool opens_like_trace(struct text start)
{
    return text_starts(start, RANK_FILE_MAGIC) || opens_like_profile(start);
}

static bool opens_like_jobs_own(struct text start)
{
    return text_starts(start, RANK_FILE_MAGIC) ||
           (opens_like_profile(start) &&
            (text_has(start, "\"schemaVersion\"") || text_has(start, "\"deviceProperties\"") ||
             text_has(start, "\"distributedInfo\"")));
}

static bool opens_like_ops_result(struct text start)
{
    return text_starts(start, OPS_HEADING);
}

bool file_seems_a_trace(const char *path)
{
    return opens_so(path, opens_like_trace);
}

bool file_is_from_a_job(const char *path)
{
    return opens_so(path, opens_like_jobs_own);
}

bool file_is_ops_result(const char *path)
{
    return opens_so(path, opens_like_ops_result);
}

const char *file_kind_excuse(struct input *input, const char *path)
{
    struct text start = first_bytes(input);
    if (start.length == 0)
        return "the file is empty";
    if (start.length > TAR_MAGIC_PLACE &&
        text_starts(text_after(start, TAR_MAGIC_PLACE), "ustar") &&
        start.bytes[TAR_MAGIC_PLACE - 1] == 0)
        return "this is a tar archive; unpack it first";
    if (text_starts(start, "PK\3\4") || text_starts(start, "\x28\xb5\x2f\xfd") ||
        text_starts(start, "\xfd"
                           "7zXZ") ||
        text_starts(start, "BZh"))
        return "this is packed with zip, zstd, xz or bzip2; only gzip is read";
    if (text_starts(start, "\xff\xfe") || text_starts(start, "\xfe\xff"))
        return "this is UTF-16; save it as UTF-8";
    if (string_ends(path, ".pftrace") && start.bytes[0] == '\n' && !opens_like_profile(start))
        return "this is a timeline in Perfetto's format, as ddptrace merge writes, and not a "
               "rank's own file";
    return NULL;
}
