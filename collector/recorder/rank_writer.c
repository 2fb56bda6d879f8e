#include "collector/recorder/rank_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/output.h"

#define FULL_CHUNK (128 << 10)
#define CLOSING_ROOM 256 /* bytes that the last chunk needs at most */
#define RESERVE_AHEAD (64 << 10)
#define MAX_PENDING_DEFINITIONS (8 << 20)
#define PARTS 8 /* so that deleting one leaves most of the limit in use */
/* Each part repeats the history, the groups and the set-up calls, which get this much each. */
#define HEAD_SHARE 64
#define LARGEST_SHARE (4 << 20)
#define RETRY_INTERVAL (3 * SECOND)

static int create(const char *path)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int file = open(path, flags, 0666);
    if (file >= 0 || (errno != ENOENT && errno != ESTALE))
        return file;
    char *folder = xstrndup(path, (size_t)(basename(path) - path));
    make_folder(folder);
    free(folder);
    return open(path, flags, 0666);
}

/* Readers pass over such a name. */
static char *hidden_name(const char *path)
{
    const char *name = basename(path);
    return xformat("%.*s.%s", (int)(name - path), path, name);
}

bool rank_writer_open(struct rank_writer *writer, const char *stem, struct disk_limit limit,
                      const struct record *identity)
{
    *writer = (struct rank_writer){.file = -1, .limit = limit, .identity = *identity};
    writer->kept.share = writer->carried.share = writer->history.share =
        (size_t)min64(limit.bytes / HEAD_SHARE, LARGEST_SHARE);
    for (int attempt = 1; writer->file < 0 && (attempt == 1 || errno == EEXIST); attempt++) {
        free(writer->path);
        writer->path = attempt == 1 ? xformat("%s%s", stem, RANK_FILE_SUFFIX)
                                    : xformat("%s-%d%s", stem, attempt, RANK_FILE_SUFFIX);
        writer->file = create(writer->path);
    }
    if (writer->file < 0)
        return false;
    writer->stem = xstrndup(writer->path, strlen(writer->path) - strlen(RANK_FILE_SUFFIX));
    writer->identity.text = xstrndup(identity->text, identity->text_length);
    writer->identity.field_count = IDENTITY_FIELDS;
    return true;
}

void rank_writer_lose(struct rank_writer *writer, enum loss_reason reason, int64_t count)
{
    writer->unreported[reason] += count;
    writer->lost[reason] += count;
}

/* Makes sure that the file can grow to `size`, where the file system lets us ask. */
static bool reserve(struct rank_writer *writer, off_t size)
{
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && (rlim_t)size > most.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (off_t ahead = RESERVE_AHEAD; size > writer->reserved; ahead = 0) {
        if (fallocate(writer->file, FALLOC_FL_KEEP_SIZE, writer->size,
                      size + ahead - writer->size) == 0 ||
            (errno != ENOSPC && errno != EDQUOT))
            writer->reserved = size + ahead;
        else if (ahead == 0)
            return false;
    }
    return true;
}

static off_t size_of_full_parts(const struct rank_writer *writer)
{
    off_t size = 0;
    VEC_EACH (part, writer->full_parts)
        size += part->size;
    return size;
}

/* Whether the part being written may grow to `size`, once old ones have been deleted. */
static bool make_room(struct rank_writer *writer, off_t size)
{
    __auto_type parts = &writer->full_parts;
    while (parts->count && size_of_full_parts(writer) + size > writer->limit.bytes) {
        unlink(parts->items->path);
        free(parts->items->path);
        memmove(parts->items, parts->items + 1, --parts->count * sizeof *parts->items);
    }
    return size <= writer->limit.bytes;
}

static void append_alone(const struct record *record, octet_vec *out)
{
    struct chunk_builder chunk = {0};
    chunk_add(&chunk, record);
    chunk_pack(&chunk, CHUNK_HOLDS_DEFINITIONS | CHUNK_POINTS_BACK, out);
    VEC_FREE(chunk.raw);
}

static void append_head(const struct rank_writer *writer, octet_vec *out)
{
    rank_header_append(out);
    append_alone(&writer->identity, out);
}

/* Writes the head of `to`, and after it the chunks of `from`. */
static bool copy_chunks(struct rank_writer *to, const struct rank_writer *from)
{
    octet_vec head = {0};
    append_head(to, &head);
    to->head_size = (off_t)head.count;
    to->size = to->head_size + from->size - from->head_size;
    int source = open(from->path, O_RDONLY | O_CLOEXEC);
    bool copied = source >= 0 && write(to->file, head.items, head.count) == to->head_size;
    for (off_t at = from->head_size; copied && at < from->size;)
        copied = sendfile(to->file, source, &at, (size_t)(from->size - at)) > 0;
    if (source >= 0)
        close(source);
    VEC_FREE(head);
    return copied;
}

static void discard_file(struct rank_writer *writer)
{
    if (writer->file >= 0) {
        close(writer->file);
        unlink(writer->path);
        free((char *)writer->identity.text);
    }
    free(writer->path);
    free(writer->stem);
}

static void swap_strings(char **a, char **b)
{
    char *held = *a;
    *a = *b;
    *b = held;
}

bool rank_writer_relabel(struct rank_writer *writer, const char *stem, const char *identity)
{
    if (writer->identity.fields[IDENTITY_PART] > 0)
        return false;
    struct record record = writer->identity;
    record.text = identity;
    record.text_length = strlen(identity);
    struct rank_writer fresh;
    /* Under the same name it is replaced at a stroke, so that a reader never sees two. */
    bool stays = strcmp(stem, writer->stem) == 0;
    char *hidden = hidden_name(stem);
    bool moved = rank_writer_open(&fresh, stays ? hidden : stem, writer->limit, &record) &&
                 copy_chunks(&fresh, writer) && (!stays || rename(fresh.path, writer->path) == 0);
    free(hidden);
    if (moved && stays) {
        swap_strings(&fresh.path, &writer->path);
        swap_strings(&fresh.stem, &writer->stem);
    }
    discard_file(moved ? writer : &fresh);
    if (moved) {
        writer->path = fresh.path;
        writer->stem = fresh.stem;
        writer->file = fresh.file;
        writer->identity = fresh.identity;
        writer->size = fresh.size;
        if (writer->last_definitions)
            writer->last_definitions += fresh.head_size - writer->head_size;
        writer->head_size = fresh.head_size;
        writer->reserved = 0;
    }
    return moved;
}

/* On failure, sets `reason`. The next chunk overwrites whatever part of this one was written. */
static bool write_chunk(struct rank_writer *writer, const struct chunk_builder *chunk,
                        off_t room_left, enum loss_reason *reason)
{
    bool holds_definitions = chunk == &writer->definitions;
    octet_vec *packed = &writer->packed;
    packed->count = 0;
    if (writer->size == 0)
        append_head(writer, packed);
    size_t head_size = packed->count;
    off_t start = writer->size + (off_t)head_size;
    uint32_t back = (uint32_t)min64(writer->last_definitions ? start - writer->last_definitions : 0,
                                    UINT32_MAX >> CHUNK_BACK_SHIFT);
    chunk_pack(chunk,
               (holds_definitions ? CHUNK_HOLDS_DEFINITIONS : 0) | CHUNK_POINTS_BACK |
                   back << CHUNK_BACK_SHIFT,
               packed);
    off_t end = writer->size + (off_t)packed->count;
    *reason = make_room(writer, end + room_left) ? LOSS_WRITE_FAILED : LOSS_SIZE_LIMIT;
    if (*reason == LOSS_SIZE_LIMIT)
        return false;
    errno = ENOSPC; /* what a short write means */
    if (!reserve(writer, end + room_left) || pwrite(writer->file, packed->items, packed->count,
                                                    writer->size) != (ssize_t)packed->count) {
        writer->write_errno = errno;
        return false;
    }
    writer->head_size += (off_t)head_size;
    writer->size = end;
    if (holds_definitions)
        writer->last_definitions = start;
    return true;
}

/* Gives back what was reserved. NFS may report a failed write only now. */
static void close_part(struct rank_writer *writer)
{
    bool trimmed = ftruncate(writer->file, writer->size) == 0;
    if (close(writer->file) != 0 || !trimmed)
        writer->write_errno = errno;
}

/* All that a reader needs of the parts before. */
static void append_later_head(struct rank_writer *writer, int64_t now, octet_vec *out)
{
    struct chunk_builder definitions = {0}, carried = {0};
    append_head(writer, out);
    kept_definitions_start_part(&writer->kept, &definitions);
    struct record state =
        carried_state_pack(&writer->carried, now, &writer->kept, &definitions, &carried);
    /* The hub's own file has only one, by which its run is known. */
    if (writer->carried.probe.kind)
        chunk_add(&definitions, &writer->carried.probe);
    if (definitions.record_count)
        chunk_pack(&definitions, CHUNK_HOLDS_DEFINITIONS | CHUNK_POINTS_BACK, out);
    append_alone(&state, out);
    step_history_pack(&writer->history, out);
    VEC_FREE(definitions.raw);
    VEC_FREE(carried.raw);
}

/* The file gets its name only with its whole head, and the one before it stays until then. So
 * whenever we are killed, the newest part has the history. Returns the file, or -1. */
static int create_part(const char *path, const octet_vec *head)
{
    char *hidden = hidden_name(path);
    int file = create(hidden);
    errno = file < 0 ? errno : ENOSPC; /* what a short write means */
    if (file >= 0 && (write(file, head->items, head->count) != (ssize_t)head->count ||
                      rename(hidden, path) != 0)) {
        int cause = errno;
        close(file);
        unlink(hidden);
        errno = cause;
        file = -1;
    }
    free(hidden);
    return file;
}

static bool is_gone(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 && (errno == ENOENT || errno == ESTALE || errno == ENOTDIR);
}

/* The builder of events must be empty, since their definitions are in the old part. */
static bool start_part(struct rank_writer *writer, int64_t now)
{
    int64_t number = ++writer->identity.fields[IDENTITY_PART];
    char *path = xformat("%s.part%" PRId64 "%s", writer->stem, number, RANK_FILE_SUFFIX);
    octet_vec head = {0};
    append_later_head(writer, now, &head);
    off_t size = (off_t)head.count;
    make_room(writer, writer->size + size);
    int file = create_part(path, &head);
    VEC_FREE(head);
    if (file < 0) {
        writer->write_errno = errno;
        writer->identity.fields[IDENTITY_PART]--;
        writer->kept.part++; /* the old part lacks what was marked as in the new one */
        writer->next_part_attempt = now + RETRY_INTERVAL;
        free(path);
        return false;
    }
    if (is_gone(writer->path)) {
        close(writer->file);
        free(writer->deleted_path);
        writer->deleted_path = writer->path;
    } else {
        close_part(writer);
        VEC_PUSH(writer->full_parts, (struct part){writer->path, writer->size});
    }
    writer->path = path;
    writer->file = file;
    writer->size = writer->head_size = size;
    writer->reserved = writer->last_definitions = 0;
    return true;
}

/* Definitions are kept until they can be written, since later events need them. */
static void flush(struct rank_writer *writer, int64_t now, const struct record *last)
{
    enum loss_reason reason = LOSS_WRITE_FAILED;
    struct chunk_builder *events = &writer->events;
    if (writer->definitions.record_count &&
        write_chunk(writer, &writer->definitions, CLOSING_ROOM, &reason))
        chunk_clear(&writer->definitions);

    int64_t own_records = (int64_t)events->record_count;
    for (int i = 0; i < LOSS_REASON_COUNT; i++)
        if (writer->unreported[i]) {
            struct record loss = {RECORD_LOSS, now, LOSS_FIELDS,
                                  .fields = {writer->unreported[i], i}};
            carried_state_take(&writer->carried, &loss);
            chunk_add(events, &loss);
        }
    if (last)
        chunk_add(events, last);
    if (events->record_count && write_chunk(writer, events, last ? 0 : CLOSING_ROOM, &reason))
        memset(writer->unreported, 0, sizeof writer->unreported);
    else
        rank_writer_lose(writer, reason, own_records);
    chunk_clear(events);
}

void rank_writer_flush(struct rank_writer *writer, int64_t now)
{
    flush(writer, now, NULL);
    if (writer->limit.drops_oldest && now >= writer->next_part_attempt &&
        writer->size - writer->head_size >= writer->limit.bytes / PARTS)
        start_part(writer, now);
}

bool rank_writer_start_part(struct rank_writer *writer, int64_t now)
{
    flush(writer, now, NULL);
    return start_part(writer, now);
}

/* A file that was only moved is still the best place for the rest. NFS keeps an open one that is
 * deleted under another name. */
static bool was_moved(int file)
{
    struct stat status;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return fstat(file, &status) == 0 && status.st_nlink > 0 &&
           readlink(link, path, sizeof path - 1) > 0 && !strstr(path, "/.nfs");
}

bool rank_writer_replace_deleted(struct rank_writer *writer, int64_t now)
{
    return !is_gone(writer->path) || was_moved(writer->file) || rank_writer_start_part(writer, now);
}

void rank_writer_add(struct rank_writer *writer, const struct record *record)
{
    bool is_definition = record_is_definition(record->kind);
    struct chunk_builder *chunk = is_definition ? &writer->definitions : &writer->events;
    size_t before = chunk->raw.count;
    if (before > MAX_PENDING_DEFINITIONS) {
        rank_writer_lose(writer, LOSS_WRITE_FAILED, 1);
        return;
    }
    if (is_definition) {
        kept_definitions_add(&writer->kept, record, chunk);
    } else {
        kept_definitions_use(&writer->kept, record, &writer->definitions);
        step_history_take(&writer->history, record, carried_state_take(&writer->carried, record));
        chunk_add(chunk, record);
    }
    if (before < FULL_CHUNK && chunk->raw.count >= FULL_CHUNK)
        rank_writer_flush(writer, record->time);
}

static void free_buffers(struct rank_writer *writer)
{
    VEC_EACH (part, writer->full_parts)
        free(part->path);
    VEC_FREE(writer->full_parts);
    free(writer->deleted_path);
    kept_definitions_free(&writer->kept);
    carried_state_free(&writer->carried);
    step_history_free(&writer->history);
    VEC_FREE(writer->definitions.raw);
    VEC_FREE(writer->events.raw);
    VEC_FREE(writer->packed);
}

void rank_writer_discard(struct rank_writer *writer)
{
    VEC_EACH (part, writer->full_parts)
        unlink(part->path);
    discard_file(writer);
    writer->path = NULL;
    free_buffers(writer);
}

void rank_writer_close(struct rank_writer *writer, const struct record *last)
{
    flush(writer, last->time, NULL);
    rank_writer_lose(writer, LOSS_WRITE_FAILED, (int64_t)writer->definitions.record_count);
    chunk_clear(&writer->definitions);
    flush(writer, last->time, last);
    close_part(writer);
    free(writer->stem);
    free((char *)writer->identity.text);
    free_buffers(writer);
}
