#include "trace/ddpt/late_start.h"

#include "base/intervals.h"
#include "base/numbers.h"

#define FIRST_LOOK (16 << 10)
#define SHORT_READ 512
/* Before a rank's last progress: the calls that it hangs in may have been queued for a while. */
#define LEAST_BEFORE_STANDSTILL (10 * SECOND)
/* For the entries of the calls that end just after `since`. */
#define LEAD (2 * SECOND)
#define TOO_FAR (UINT32_MAX >> CHUNK_BACK_SHIFT)

static bool shows_work(int kind)
{
    return kind == RECORD_STEP || kind == RECORD_EXIT || kind == RECORD_NCCL_OP ||
           kind == RECORD_NCCL_KERNEL;
}

/* Returns the time of the unpacked chunk's latest record. */
static int64_t look_at_chunk(struct late_start *start, struct chunk_file *file)
{
    int64_t last = 0;
    for (struct record record; chunk_file_next(file, &record);) {
        last = max64(last, record.time);
        if (shows_work(record.kind))
            start->progress = max64(start->progress, record.time);
    }
    start->last = max64(start->last, last);
    return last;
}

static bool is_early_enough(struct late_start *start, int64_t time)
{
    start->since = min64(start->last - start->recent,
                         start->progress - max64(start->recent, LEAST_BEFORE_STANDSTILL));
    return start->progress && time <= start->since - LEAD;
}

off_t late_start_find(struct late_start *start, struct chunk_file *file)
{
    struct chunk_place place;
    /* Without that flag the definitions cannot be told from the rest. */
    if (!chunk_file_peek(file, RANK_FILE_HEADER_SIZE, &place) ||
        !(place.flags & CHUNK_HOLDS_DEFINITIONS))
        return 0;
    off_t until = file->status.st_size;
    file->read_ahead = FIRST_LOOK;
    for (off_t length = FIRST_LOOK; until > 0; length += length / 2) {
        off_t from = max64(until - length, 0), best = -1;
        VEC(struct interval) chunks = {0}; /* each one's offset and time */
        for (off_t at = from; chunk_file_find(file, at, until, &place); at = place.end) {
            int64_t time = look_at_chunk(start, file);
            if (!(place.flags & CHUNK_HOLDS_DEFINITIONS))
                VEC_PUSH(chunks, (struct interval){place.start, time});
        }
        for (size_t i = 0; i < chunks.count && is_early_enough(start, chunks.items[i].end); i++)
            best = chunks.items[i].start;
        VEC_FREE(chunks);
        /* So little would be skipped, and the start of a part tells what was open. */
        if (best >= 0)
            return best < 4 * FIRST_LOOK ? 0 : best;
        until = from;
    }
    return -1;
}

/* False if some chunk does not tell. */
static bool follow_pointers(struct chunk_file *file, off_t head_end, off_t offset, int64_vec *found)
{
    struct chunk_place place;
    for (off_t at = offset; chunk_file_peek(file, at, &place) && place.flags & CHUNK_POINTS_BACK;) {
        off_t back = place.flags >> CHUNK_BACK_SHIFT;
        if (back == TOO_FAR || (at != offset && !(place.flags & CHUNK_HOLDS_DEFINITIONS)))
            return false;
        at -= back;
        if (back == 0 || at < head_end)
            return true;
        VEC_PUSH(*found, at);
    }
    return false;
}

int64_vec late_start_definitions(struct chunk_file *file, off_t offset)
{
    int64_vec found = {0};
    struct chunk_place place;
    size_t read_ahead = file->read_ahead;
    off_t at = RANK_FILE_HEADER_SIZE;
    for (;
         at < offset && chunk_file_peek(file, at, &place) && place.flags & CHUNK_HOLDS_DEFINITIONS;
         at = place.end)
        VEC_PUSH(found, at);
    size_t in_head = found.count;
    file->read_ahead = SHORT_READ;
    bool is_complete = follow_pointers(file, at, offset, &found);
    file->read_ahead = read_ahead;
    found.count = is_complete ? found.count : in_head;
    for (; !is_complete && at < offset &&
           ((chunk_file_peek(file, at, &place) && place.end <= offset) ||
            chunk_file_find(file, at, offset, &place));
         at = place.end)
        if (place.flags & CHUNK_HOLDS_DEFINITIONS)
            VEC_PUSH(found, place.start);
    VEC_SORT(found, compare_int64);
    return found;
}
