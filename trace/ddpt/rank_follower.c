#include "trace/ddpt/rank_follower.h"

#include <errno.h>
#include <inttypes.h>

#include "base/limits.h"
#include "trace/ddpt/late_start.h"
#include "trace/ddpt/part_names.h"
#include "trace/ddpt/rank_identity.h"
#include "trace/ddpt/recent_summary.h"

/* A client of NFS may see zeroes where a page has not reached the server yet. */
#define HOLE_LENGTH 16
#define LONGEST_HOLE (1 << 20)
#define POLLS_AT_A_HOLE 5
/* Each lists the folder. */
#define POLLS_BETWEEN_SEARCHES 16

/* How far one part has been read. */
struct part_state {
    off_t offset;                          /* 0 until its identity has been read */
    unsigned char head[CHUNK_HEADER_SIZE]; /* of that chunk, with its checksum */
    struct stat status;                    /* at the last poll */
    size_t records;
    int polls_at_hole, polls_gone;
    bool has_successor, was_refused;
};

struct rank_follower {
    char *stem, *path;
    int64_t part;
    int64_t recent;
    struct summary_needs needs;
    struct part_state state;
    bool has_identity, has_grown, is_growing;
    bool lost_track; /* so the next part is read as if it were the first */
    struct file_identity identity;
    struct recent_summary summary; /* once it has an identity */
};

struct rank_follower *rank_follower_open(const char *path, const struct summary_needs *needs,
                                         int64_t recent)
{
    struct rank_follower *follower = xcalloc(1, sizeof *follower);
    follower->path = xstrdup(path);
    follower->stem = part_names_split(path, &follower->part);
    follower->needs = *needs;
    follower->recent = recent;
    return follower;
}

static void forget_recording(struct rank_follower *follower)
{
    if (follower->has_identity) {
        recent_summary_free(&follower->summary);
        file_identity_free(&follower->identity);
    }
    follower->has_identity = false;
}

void rank_follower_close(struct rank_follower *follower)
{
    if (!follower)
        return;
    forget_recording(follower);
    free(follower->stem);
    free(follower->path);
    free(follower);
}

static void go_to_part(struct rank_follower *follower, int64_t part)
{
    if (part == follower->part)
        return;
    free(follower->path);
    follower->path = part_names_path(follower->stem, part);
    follower->part = part;
    follower->state = (struct part_state){0};
}

static void skip_damage(struct rank_follower *follower, int64_t bytes, string_vec *warnings)
{
    WARN(warnings, "%s: skipped %" PRId64 " bytes that are cut off or corrupt.", follower->path,
         bytes);
    rank_reading_lose(&follower->summary.reading, 0);
}

static enum follow_result refuse(struct rank_follower *follower, const char *reason,
                                 string_vec *warnings)
{
    if (!follower->state.was_refused)
        WARN(warnings, "%s: %s.", follower->path, reason);
    follower->state.was_refused = true;
    return FOLLOW_UNUSABLE;
}

/* What is left of the unpacked chunk. After a jump, what the part carries over is out of date. */
static void take_records(struct rank_follower *follower, struct chunk_file *file, bool jumps,
                         string_vec *warnings)
{
    struct rank_reading *reading = &follower->summary.reading;
    reading->warnings = warnings;
    for (struct record record; chunk_file_next(file, &record);) {
        follower->state.records += 1 + record.text_length / sizeof record;
        if (record.kind != RECORD_HISTORY && !(jumps && record.kind == RECORD_CARRIED))
            rank_reading_take(reading, &record);
    }
    if (file->cursor.malformed)
        skip_damage(follower, (int64_t)(file->cursor.raw.count - file->cursor.at + 1), warnings);
    follower->has_grown = true;
}

static bool is_same_recording(const struct file_identity *a, const struct file_identity *b)
{
    return a->rank == b->rank && a->world_size == b->world_size && a->created == b->created &&
           a->part < b->part && strcmp(a->launcher, b->launcher) == 0;
}

static bool take_identity(struct rank_follower *follower, const struct record *record,
                          string_vec *warnings)
{
    struct file_identity identity;
    if (!rank_identity_of_file(record, &identity))
        return false;
    if (follower->has_identity && !follower->lost_track &&
        is_same_recording(&follower->identity, &identity)) {
        follower->identity.part = identity.part;
        file_identity_free(&identity);
    } else {
        forget_recording(follower);
        follower->identity = identity;
        follower->has_identity = true;
        recent_summary_begin(&follower->summary, follower->path, &follower->needs);
        follower->summary.own.items->sources.items->skips_parts =
            follower->recent || follower->lost_track;
        follower->summary.is_bounded = follower->recent;
        follower->lost_track = false;
    }
    follower->summary.reading.warnings = warnings;
    return rank_reading_take_part(&follower->summary.reading, record, follower->path);
}

/* Goes on at that chunk, with the definitions before it. */
static void jump(struct rank_follower *follower, struct chunk_file *file, off_t offset,
                 string_vec *warnings)
{
    struct rank_summary *own = follower->summary.own.items;
    struct chunk_place place;
    int64_vec definitions = late_start_definitions(file, offset);
    size_t read_ahead = file->read_ahead;
    file->read_ahead = 0;
    VEC_EACH (at, definitions) {
        if (*at < follower->state.offset)
            continue;
        if (chunk_file_unpack(file, *at, &place))
            take_records(follower, file, true, warnings);
        else if (chunk_file_peek(file, *at, &place))
            skip_damage(follower, place.end - place.start, warnings);
    }
    VEC_FREE(definitions);
    file->read_ahead = read_ahead;
    VEC_EACH (group, own->groups)
        group->last_order = group->last_entry = UNKNOWN;
    own->final.lacks_start = true;
    follower->state.offset = offset;
}

/* FOLLOW_SAME while the part's first chunk is not whole. */
static enum follow_result read_head(struct rank_follower *follower, struct chunk_file *file,
                                    string_vec *warnings)
{
    const unsigned char *header = chunk_file_bytes(file, 0, RANK_FILE_HEADER_SIZE);
    if (!header || !header[0])
        return FOLLOW_SAME;
    int64_t version = rank_header_version(header);
    if (version != RANK_FILE_VERSION)
        return refuse(follower,
                      version < 0 ? "not a rank file, or its start is lost"
                                  : "its rank file format needs a newer ddptrace",
                      warnings);
    struct chunk_place place;
    struct record record;
    if (!chunk_file_find(file, RANK_FILE_HEADER_SIZE, CHUNK_MAX_SIZE, &place))
        return FOLLOW_SAME;
    if (!chunk_file_next(file, &record) || !take_identity(follower, &record, warnings))
        return refuse(follower, "the record that names the rank is cut or corrupt", warnings);
    const unsigned char *head = chunk_file_bytes(file, RANK_FILE_HEADER_SIZE, CHUNK_HEADER_SIZE);
    if (head)
        memcpy(follower->state.head, head, CHUNK_HEADER_SIZE);
    follower->state.offset = place.end;
    take_records(follower, file, false, warnings);
    return FOLLOW_GREW;
}

/* A copy that has replaced it, as rsync's does, is the same file. So is one that is too short to
 * tell. */
static bool is_another_file(const struct part_state *state, struct chunk_file *file)
{
    size_t read_ahead = file->read_ahead;
    file->read_ahead = 0;
    const unsigned char *head = chunk_file_bytes(file, RANK_FILE_HEADER_SIZE, CHUNK_HEADER_SIZE);
    file->read_ahead = read_ahead;
    return head && head[0] && memcmp(head, state->head, CHUNK_HEADER_SIZE) != 0;
}

static bool has_hole(struct chunk_file *file, off_t from, off_t until)
{
    static const char zeroes[HOLE_LENGTH];
    if (file->status.st_size - from > LONGEST_HOLE)
        return false;
    const unsigned char *bytes = chunk_file_bytes(file, from, (size_t)(until - from));
    return bytes && memmem(bytes, (size_t)(until - from), zeroes, sizeof zeroes);
}

/* Bytes that are no chunk are damage only once a chunk follows them, or nothing more can. Until
 * then they may be half written, or a failed write that the recorder will write over. */
static bool pass_damage(struct rank_follower *follower, struct chunk_file *file, bool is_complete,
                        string_vec *warnings)
{
    struct part_state *state = &follower->state;
    struct chunk_place next;
    off_t size = file->status.st_size;
    off_t end = chunk_file_find(file, state->offset + 1, size, &next) ? next.start
                : is_complete                                         ? size
                              : size - CHUNK_MAX_SIZE - CHUNK_HEADER_SIZE;
    if (end <= state->offset || (!is_complete && has_hole(file, state->offset, end) &&
                                 state->polls_at_hole++ < POLLS_AT_A_HOLE))
        return false;
    skip_damage(follower, end - state->offset, warnings);
    state->offset = end;
    return true;
}

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_ino == now->st_ino && before->st_size == now->st_size &&
           before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           before->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

/* With `is_complete`, the recorder has gone on to the next part. */
static enum follow_result read_part(struct rank_follower *follower, struct chunk_file *file,
                                    bool is_complete, string_vec *warnings)
{
    struct part_state *state = &follower->state;
    struct chunk_place place;
    off_t size = file->status.st_size;
    if (state->offset && is_unchanged(&state->status, &file->status) && !state->polls_at_hole &&
        !is_complete)
        return FOLLOW_SAME;
    if (state->offset &&
        (state->status.st_ino != file->status.st_ino ||
         !chunk_file_peek(file, state->offset, &place)) &&
        is_another_file(state, file))
        *state = (struct part_state){0};
    state->status = file->status;
    enum follow_result result = state->offset ? FOLLOW_GREW : read_head(follower, file, warnings);
    while (result == FOLLOW_GREW && state->offset < size) {
        if (state->records > FREE_RECORDS + MAX_RECORDS_PER_BYTE * (size_t)state->offset)
            return refuse(follower, "it unpacks to over 32 records for each of its bytes",
                          warnings);
        if (chunk_file_unpack(file, state->offset, &place)) {
            take_records(follower, file, false, warnings);
            state->offset = place.end;
        } else if (!pass_damage(follower, file, is_complete, warnings)) {
            break;
        }
        state->polls_at_hole = 0;
    }
    return result;
}

/* Chooses the part to begin with, and in a long one reads its head and jumps. */
static void join(struct rank_follower *follower, string_vec *warnings)
{
    struct late_start start = {.recent = follower->recent};
    struct chunk_file file;
    int64_t part = follower->part;
    while (follower->recent && part_names_exists(follower->stem, part + 1))
        part++;
    for (;; part--) {
        go_to_part(follower, part);
        off_t offset = -1;
        if (follower->recent && chunk_file_open(&file, follower->path)) {
            offset = late_start_find(&start, &file);
            follower->state.status.st_ino = file.status.st_ino;
            if (offset > 0 && read_head(follower, &file, warnings) == FOLLOW_GREW) {
                follower->summary.reading.events.since = start.since;
                jump(follower, &file, offset, warnings);
            }
            chunk_file_close(&file);
        }
        if (offset >= 0 || part == 0 || !part_names_exists(follower->stem, part - 1))
            return;
    }
}

static void update_identity(struct rank_follower *follower)
{
    struct file_identity *identity = &follower->identity;
    const struct rank_summary *own = follower->summary.own.items;
    int64_t offset = own->probes.count ? VEC_LAST(own->probes).offset : 0;
    if (own->probes.count && !identity->hub) {
        identity->hub = own->probes.items->hub;
        identity->start = identity->created - own->probes.items->offset;
    }
    identity->end = own->final.time - offset;
}

/* The part to go on with when this one has vanished; or -1. */
static int64_t find_later_part(struct rank_follower *follower)
{
    if (part_names_exists(follower->stem, follower->part + 1))
        return follower->part + 1;
    return follower->state.polls_gone++ % POLLS_BETWEEN_SEARCHES == 0
               ? part_names_search_after(follower->stem, follower->part)
               : -1;
}

static enum follow_result read_parts(struct rank_follower *follower, bool catches_up,
                                     string_vec *warnings)
{
    for (struct chunk_file file;;) {
        struct part_state *state = &follower->state;
        /* On another machine, the end of a part may be seen a moment after the start of the next.
         */
        bool is_complete = state->has_successor;
        state->has_successor = part_names_exists(follower->stem, follower->part + 1);
        is_complete |= state->has_successor &&
                       (catches_up || part_names_exists(follower->stem, follower->part + 2));
        if (chunk_file_open(&file, follower->path)) {
            enum follow_result result = read_part(follower, &file, is_complete, warnings);
            chunk_file_close(&file);
            if (!is_complete)
                return result;
            go_to_part(follower, follower->part + 1);
            continue;
        }
        if (errno != ENOENT && errno != ESTALE)
            return refuse(follower, strerror(errno), warnings);
        int64_t later = find_later_part(follower);
        if (later < 0)
            return FOLLOW_GONE;
        /* A call whose exit was in it would seem to hang. */
        follower->lost_track = follower->has_identity;
        if (follower->lost_track)
            WARN(warnings, "%s: deleted before it was read to its end.", follower->path);
        go_to_part(follower, later);
    }
}

enum follow_result rank_follower_poll(struct rank_follower *follower, string_vec *warnings)
{
    bool is_first = !follower->has_identity;
    follower->has_grown = false;
    if (is_first)
        join(follower, warnings);
    enum follow_result result = read_parts(follower, is_first, warnings);
    follower->is_growing = follower->has_grown && !is_first;
    if (!follower->has_grown)
        return result == FOLLOW_GREW ? FOLLOW_SAME : result;
    update_identity(follower);
    return FOLLOW_GREW;
}

const struct file_identity *rank_follower_identity(const struct rank_follower *follower)
{
    return follower->has_identity ? &follower->identity : NULL;
}

const char *rank_follower_path(const struct rank_follower *follower)
{
    return follower->path;
}

int64_t rank_follower_time(const struct rank_follower *follower)
{
    return follower->summary.own.items->final.time;
}

int64_t rank_follower_start(const struct rank_follower *follower)
{
    return follower->summary.start;
}

void rank_follower_warn_of_losses(const struct rank_follower *follower, string_vec *warnings)
{
    rank_reading_warn_of_losses(&follower->summary.reading, warnings);
}

bool rank_follower_has_ended(const struct rank_follower *follower)
{
    return follower->summary.own.items->ending;
}

enum process_liveness rank_follower_liveness(const struct rank_follower *follower)
{
    return process_liveness(follower->summary.reading.process);
}

void rank_follower_snapshot(struct rank_follower *follower, int64_t since,
                            struct rank_summary *summary, string_vec *warnings)
{
    enum process_liveness liveness =
        follower->is_growing ? PROCESS_ALIVE : rank_follower_liveness(follower);
    recent_summary_make(&follower->summary, since, follower->path, liveness, summary, warnings);
}

void rank_follower_forget(struct rank_follower *follower, int64_t time)
{
    recent_summary_forget(&follower->summary, time);
}
