/* Reads the dumps of PyTorch's Flight Recorder, as pickles or as JSON. */
#include <ctype.h>
#include <sys/stat.h>

#include "base/input.h"
#include "trace/flight/combine.h"
#include "trace/flight/dump_summary.h"
#include "trace/json/json.h"
#include "trace/reader.h"

#define WINDOW (1 << 16)
#define MAX_DUMP_BYTES (512 << 20)
#define FIRST_MARK_END 48
#define LONGEST_TICK (10 * MILLISECOND) /* of the clock that Linux stamps files with */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static struct text without_mark(struct text text)
{
    return text_after(text, text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

static bool recognizes(struct text head)
{
    static const char *const marks[] = {"pg_config",    "pg_status",        "seq_id",
                                        "nccl_version", "comm_lib_version", NULL};
    static const char *const keys[] = {"version",        "entries",      "pg_config",
                                       "pg_status",      "nccl_version", "comm_lib_version",
                                       "nccl_comm_state"};
    /* One that is cut before the first mark lacks the dot that ends a pickle. */
    if (!text_has_any(head, marks))
        return values_is_pickle(head) && head.length < FIRST_MARK_END &&
               head.bytes[head.length - 1] != '.';
    if (values_is_pickle(head))
        return true;
    struct json_cursor cursor = json_cursor_of(without_mark(head));
    struct text key;
    if (!json_enter(&cursor, '{') || !json_next_key(&cursor, &key) ||
        text_has(head, "\"distributedInfo\""))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_is(key, keys[i]))
            return true;
    return false;
}

/* A rank that is killed as it dumps may leave nothing but the name. */
static bool claims(const char *path, struct text head)
{
    const char *name = basename(path);
    return recognizes(head) ||
           (name[0] && isdigit((unsigned char)name[strlen(name) - 1]) &&
            (strstr(name, "trace_rank_") || strstr(name, "_dump_")) && head.length == 0);
}

/* A pickle's parts refer to each other, so a dump is held whole. */
static bool read_whole(const char *path, byte_vec *bytes, struct error *error)
{
    struct input input;
    if (!input_open(&input, path, WINDOW, error))
        return false;
    while (input_refill(&input)) {
        bytes_add(bytes, (struct text){input.at, input.end - input.at});
        input.at = input.end;
        if (bytes->count > MAX_DUMP_BYTES)
            input_refuse(&input, "it is over 512 MiB, which is about a million entries");
    }
    const char *fault = input.fault[0]         ? input.fault
                        : input.broken_members ? "the gzip data is corrupt"
                        : bytes->count == 0    ? "it is empty, as when a rank is killed as it dumps"
                                               : NULL;
    bool is_read = !fault || FAIL(error, "%s: %s", path, fault);
    input_close(&input);
    return is_read;
}

/* A dump does not say when it was taken, but its file is no older. */
static int64_t written_by(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_mtim.tv_sec <= 0 ||
        status.st_mtim.tv_sec > INT64_MAX / SECOND - 2)
        return UNKNOWN;
    /* Some file systems keep only seconds. */
    return status.st_mtim.tv_sec * SECOND +
           (status.st_mtim.tv_nsec ? status.st_mtim.tv_nsec + LONGEST_TICK : SECOND);
}

static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    const char *path = source->path;
    byte_vec bytes = {0};
    struct dump dump = {0};
    struct error cause;
    (void)warnings;
    /* The newest entries come last, so nothing can be told from the start of a dump. */
    bool is_read = read_whole(path, &bytes, error) &&
                   (dump_parse(&dump, without_mark(text_in(&bytes)), &cause) ||
                    FAIL(error, "%s: %s", path, cause.text)) &&
                   (dump.unreadable == 0 ||
                    FAIL(error, "%s: %zu of its entries lack a name, a number, a time or a state",
                         path, dump.unreadable));
    if (is_read) {
        dump_settle_entries(&dump);
        struct rank_summary *summary = summary_begin(ranks, source, needs);
        dump_summarize(&dump, written_by(path), summary);
        summary->integrity = dump.is_miscounted ? FILE_DAMAGED : FILE_INTACT;
    }
    dump_free(&dump);
    VEC_FREE(bytes);
    return is_read;
}

const struct reader flight_reader = {
    .name = "flight",
    .description = "Flight Recorder dump",
    .provides = HAS_EXACT_SEQUENCE | HAS_OPEN_CALLS | IS_SNAPSHOT | LACKS_COMPUTE,
    .recognizes = recognizes,
    .claims = claims,
    .summarize = summarize,
    .combine = dumps_combine,
};
