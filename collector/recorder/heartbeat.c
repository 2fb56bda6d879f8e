#include "collector/recorder/heartbeat.h"

#include "base/process.h"
#include "collector/channel.h"

/* While batches and passes are all that a rank does, as in an evaluation at light detail. */
#define WORK_INTERVAL (200 * MILLISECOND)

/* The end of a batch or pass that no heartbeat has told of, or 0. */
static int64_t untold_work(const struct recording *recording)
{
    int64_t work = recording->reader.ring ? recording->reader.ring->last_work : 0;
    return work > 0 && work != recording->told_work ? work : 0;
}

/* What the rank is doing is all that there is to know of one that is stuck. */
void heartbeat_write(struct recording *recording, int64_t now)
{
    struct record beat = {
        RECORD_HEARTBEAT, now, HEARTBEAT_FIELDS,
        .fields = {[HEARTBEAT_WALL_OFFSET] = wall_clock_epoch() - recording->launcher_epoch,
                   [HEARTBEAT_STATE] = process_state(recording->pid)}};
    const struct ring *ring = recording->reader.ring;
    int64_t latest = 0;
    bool is_paused = false;
    /* The innermost, but a pause says more than what runs inside it. */
    for (int kind = 0; ring && kind < SPAN_KIND_COUNT; kind++) {
        int64_t start = ring->open_spans[kind];
        if (start > 0 && (span_is_pause(kind) == is_paused ? start > latest : !is_paused)) {
            latest = start;
            is_paused = span_is_pause(kind);
            beat.fields[HEARTBEAT_PHASE] = kind + 1;
            beat.fields[HEARTBEAT_PHASE_AGE] =
                (now - recording->to_file_time - start) / MILLISECOND;
            beat.fields[HEARTBEAT_SPAN_NAME] = kind == SPAN_NAMED ? ring->open_span_name : 0;
        }
    }
    int64_t work = untold_work(recording);
    if (work) {
        beat.fields[HEARTBEAT_WORK_AGE] =
            max64(now - recording->to_file_time - work, 0) / MILLISECOND + 1;
        recording->told_work = work;
        recording->work_told_at = now;
    }
    rank_writer_add(&recording->writer, &beat);
}

bool heartbeat_has_news(const struct recording *recording, int64_t now)
{
    return untold_work(recording) && now - recording->work_told_at >= WORK_INTERVAL &&
           monotonic_ns() - recording->last_progress >= WORK_INTERVAL;
}
