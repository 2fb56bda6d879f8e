#include "trace/ddpt/rank_pieces.h"

#include "trace/ddpt/thinning.h"

/* A reading that holds this much waits less for the GPU, and cuts through a step if it must. */
#define CROWDED (8 << 20)
/* CUPTI is flushed four times a second, and its buffers come in any order. */
#define DEVICE_DISORDER SECOND
#define CROWDED_DEVICE_DISORDER (100 * MILLISECOND)
/* How long a GPU that tells nothing is waited for. */
#define DEVICE_PATIENCE (30 * SECOND)
#define CROWDED_DEVICE_PATIENCE (2 * SECOND)
/* Fewer calls than this, and no step, are taken for the job's start-up. */
#define STEPLESS_CALLS 256
/* Threads write nearly in order. */
#define CALLS_KEPT 16
#define STEPS_KEPT 16
#define TRIES_AT_A_CLEAN_CUT 4

static size_t held_size(const struct rank_reading *reading)
{
    const struct rank_summary *summary = reading->summary;
    return series_size(summary) + nccl_join_size(&reading->nccl) +
           reading->events.held.list.count * sizeof(struct held_event) +
           gpu_events_sample_count(&reading->gpu) * sizeof(struct gpu_sample) +
           reading->calls.messages.gaps.count * sizeof(struct interval) +
           summary->probes.count * sizeof(struct probe) +
           summary->final.work_ends.count * sizeof(int64_t);
}

static bool has_device(const struct rank_reading *reading)
{
    return reading->gpu.gpus.count || reading->gpu.last_correlation ||
           reading->nccl.past.op_count || reading->summary->kernel_count;
}

/* The time before which nothing more is expected, but for the ends of calls. */
static int64_t find_horizon(const struct rank_reading *reading, bool is_crowded)
{
    int64_t now = reading->summary->final.time;
    if (!has_device(reading))
        return now;
    /* Kernels that compute and those that communicate may come in buffers of their own. */
    bool computes = reading->summary->kernel_count || reading->gpu.last_correlation;
    bool communicates = reading->nccl.past.op_count || reading->nccl.past.kernel_count;
    int64_t progress =
        computes || !communicates ? held_events_device_progress(&reading->events.held) : now;
    if (communicates)
        progress = min64(progress,
                         computes ? reading->nccl.progress
                                  : max64(reading->nccl.progress, reading->nccl.channel_progress));
    int64_t patience = is_crowded ? CROWDED_DEVICE_PATIENCE : DEVICE_PATIENCE;
    /* What CUPTI had, it gave when it was turned off. */
    progress =
        reading->gpu.paused ? now - CROWDED_DEVICE_PATIENCE : max64(progress, now - patience);
    return progress - (is_crowded ? CROWDED_DEVICE_DISORDER : DEVICE_DISORDER);
}

/* The last of the sorted times up to `time`, or UNKNOWN. */
static int64_t last_until(const int64_vec *times, int64_t time)
{
    size_t count = VEC_PARTITION(each, *times, *each <= time);
    return count ? times->items[count - 1] : UNKNOWN;
}

/* The last of `places` that lies inside no span and no open call, or else just the last. */
static int64_t choose_place(const struct rank_reading *reading, int64_vec *places, int64_t horizon)
{
    int64_vec open = {0};
    rank_calls_list_open(&reading->calls, &open);
    VEC_SORT(*places, compare_int64);
    int64_t last = last_until(places, horizon), place = last, first_open = INT64_MAX;
    VEC_EACH (time, open)
        first_open = *time > reading->events.cut ? min64(first_open, *time) : first_open;
    VEC_FREE(open);
    for (int i = 0; i < TRIES_AT_A_CLEAN_CUT && place > reading->events.cut; i++) {
        int64_t clean = min64(held_events_crossing(&reading->events.held, place), first_open);
        if (clean >= place)
            return place;
        place = last_until(places, clean);
    }
    return last;
}

static void add_calls(int64_vec *places, const call_vec *calls)
{
    for (size_t i = 0; i + CALLS_KEPT < calls->count; i++)
        VEC_PUSH(*places, calls->items[i].issued);
}

/* Where totals are cut anyway: at the start of a step, or without steps at a call. */
static int64_t choose_cut(struct rank_reading *reading, bool is_crowded)
{
    const struct rank_summary *summary = reading->summary;
    struct piece_state *state = &reading->pieces;
    int64_t horizon = find_horizon(reading, is_crowded);
    if (reading->events.for_timeline || horizon < reading->events.since)
        return horizon;
    int64_vec places = {0};
    VEC_EACH (step, summary->steps)
        VEC_PUSH(places, step->start);
    int64_t cut = choose_place(reading, &places, horizon);
    size_t calls = summary->calls.count + summary->p2p.count + reading->nccl.ops.count +
                   reading->nccl.kernels.count;
    bool lacks_steps =
        !reading->life.last_step && (state->cuts_at_calls || calls >= STEPLESS_CALLS);
    if (cut <= reading->events.cut && (lacks_steps || is_crowded)) {
        state->cuts_at_calls = true;
        places.count = 0;
        add_calls(&places, &summary->calls);
        add_calls(&places, &summary->p2p);
        cut = choose_place(reading, &places, horizon);
        if (cut <= reading->events.cut && has_device(reading))
            cut = held_events_crossing(&reading->events.held, horizon);
        if (cut <= reading->events.cut && is_crowded)
            cut = horizon;
    }
    VEC_FREE(places);
    return cut;
}

static void add_stall(struct rank_reading *reading, int64_t start, int64_t end)
{
    start = max64(start, reading->events.cut);
    struct trace_event stall = rank_events_slice("phase", start, end - start);
    stall.role = ROLE_BLOCKED;
    stall.track = UINT64_MAX;
    if (start < end && !reading->events.for_timeline)
        rank_events_emit(&reading->events, &stall);
}

/* A stall is recorded when it ends. One that the cut goes through must not pass for compute. */
static void add_open_stalls(struct rank_reading *reading, int64_t cut)
{
    const struct final_state *final = &reading->summary->final;
    int64_t blocked = rank_calls_blocked_since(&reading->calls);
    if (blocked != UNKNOWN && blocked > reading->life.last_step)
        add_stall(reading, blocked, cut);
    /* A heartbeat tells its start to a millisecond. */
    if ((final->phase == SPAN_INPUT || span_is_pause(final->phase)) &&
        final->phase_start > reading->life.last_step)
        add_stall(reading, final->phase_start + MILLISECOND, min64(cut, reading->last_heartbeat));
}

void rank_pieces_recall_steps(const struct rank_reading *reading)
{
    __auto_type steps = &reading->summary->steps;
    size_t count = reading->pieces.earlier.count;
    if (!count)
        return;
    VEC_RESERVE(*steps, steps->count + count);
    memmove(steps->items + count, steps->items, steps->count * sizeof *steps->items);
    memcpy(steps->items, reading->pieces.earlier.items, count * sizeof *steps->items);
    steps->count += count;
}

void rank_pieces_sum_up(const struct rank_reading *reading, int64_t end, string_vec *warnings)
{
    struct rank_summary *summary = reading->events.summary;
    /* With no kernels, a rank counts as computing unless it is seen stalled. */
    if (reading->events.held.has_kernels)
        summary->activity.granularity = GRANULARITY_KERNELS;
    else
        intervals_add(&summary->host_compute, max64(summary->window.start, reading->events.cut),
                      end);
    summary_finish(summary, 0, warnings);
    size_t recalled = reading->pieces.earlier.count;
    if (recalled)
        memmove(summary->steps.items, summary->steps.items + recalled,
                (summary->steps.count -= recalled) * sizeof *summary->steps.items);
}

static void set_calls_aside(call_vec *calls, call_vec *later, int64_t cut)
{
    VEC_EACH (call, *calls)
        if (call->issued >= cut)
            VEC_PUSH(*later, *call);
    VEC_KEEP(call, *calls, call->issued < cut);
}

/* Moves what lies after the cut to `later`. */
static void set_aside(struct rank_summary *summary, struct rank_summary *later, int64_t cut)
{
    set_calls_aside(&summary->calls, &later->calls, cut);
    set_calls_aside(&summary->p2p, &later->p2p, cut);
    VEC_EACH (step, summary->steps)
        if (step->start >= cut)
            VEC_PUSH(later->steps, *step);
    VEC_KEEP(step, summary->steps, step->start < cut);
    VEC_EACH (pause, summary->unsampled) {
        intervals_add(&later->unsampled, max64(pause->start, cut), pause->end);
        pause->end = min64(pause->end, cut);
    }
    VEC_KEEP(pause, summary->unsampled, pause->start < cut);
}

/* Of the summary's steps: the last few, and those in which a call was issued that is still open. */
static struct piece_state keep_steps(const struct rank_reading *reading)
{
    const struct rank_summary *summary = reading->summary;
    struct piece_state state = reading->pieces;
    int64_vec open = {0};
    rank_calls_list_open(&reading->calls, &open);
    VEC_EACH (op, reading->nccl.ops)
        if (!op->was_told)
            VEC_PUSH(open, op->enqueued);
    VEC_EACH (kernel, reading->nccl.kernels)
        VEC_PUSH(open, kernel->launched);
    VEC_SORT(open, compare_int64);
    memset(&state.earlier, 0, sizeof state.earlier);
    VEC_EACH (step, summary->steps)
        if (&VEC_LAST(summary->steps) - step < STEPS_KEPT ||
            last_until(&open, step->end) >= step->start)
            VEC_PUSH(state.earlier, *step);
    VEC_FREE(open);
    return state;
}

/* Leaves in the summary's series only what came before the cut, summed up. */
static void cut_at(struct rank_reading *reading, int64_t cut, struct rank_summary *later)
{
    struct rank_summary *summary = reading->summary;
    struct rank_messages *messages = &reading->calls.messages;
    rank_pieces_recall_steps(reading);
    gpu_events_add_pause(&reading->gpu);
    nccl_calls_add_before(&reading->calls, &reading->nccl, &reading->tally, cut);
    add_open_stalls(reading, cut);
    rank_messages_add_gaps(messages, summary);
    messages->gaps.count = 0;
    set_aside(summary, later, cut);
    messages->earlier_collectives += summary->calls.count;
    held_events_give_before(&reading->events.held, summary, cut);
    nccl_calls_add_others(&reading->tally, NULL);
    struct piece_state next = keep_steps(reading);
    struct interval window = summary->window;
    string_vec ignored = {0};
    rank_pieces_sum_up(reading, cut, &ignored);
    string_vec_free(&ignored);
    summary->window = window;
    VEC_FREE(reading->pieces.earlier);
    reading->pieces = next;
    reading->events.cut = cut;
}

static void send(struct rank_reading *reading, struct rank_summary *piece)
{
    if (reading->events.for_timeline || !series_size(piece))
        series_free(piece);
    else
        series_send(reading->summary, piece);
}

/* Samples depend on nothing, so they can leave while a rank hangs. */
static void send_samples(struct rank_reading *reading)
{
    struct rank_summary *summary = reading->summary;
    struct rank_summary piece = {.stacks.samples = summary->stacks.samples,
                                 .gpu.samples = summary->gpu.samples,
                                 .host_readings = summary->host_readings};
    memset(&summary->stacks.samples, 0, sizeof summary->stacks.samples);
    memset(&summary->gpu.samples, 0, sizeof summary->gpu.samples);
    memset(&summary->host_readings, 0, sizeof summary->host_readings);
    send(reading, &piece);
}

void rank_pieces_send_if_due(struct rank_reading *reading)
{
    struct rank_summary *summary = reading->summary;
    size_t size = held_size(reading), left = reading->pieces.left;
    /* What stays is gone through at each try, so as much again must have come. */
    size_t wanted = reading->pieces.size > left / 2 ? reading->pieces.size : left / 2;
    if (!reading->pieces.size || size < left + wanted || summary->ending)
        return;
    stacks_finish(&summary->stacks);
    gpu_events_give_samples(&reading->gpu);
    int64_t cut = choose_cut(reading, size >= CROWDED);
    if (cut > reading->events.cut) {
        struct rank_summary later = {0};
        cut_at(reading, cut, &later);
        send(reading, summary);
        series_move(summary, &later);
    } else {
        send_samples(reading);
    }
    thin_probes(summary, reading->pieces.size);
    thin_work_ends(&summary->final);
    reading->pieces.left = held_size(reading);
}
