#include "analysis/hang/stillness.h"

/* A loop that polls keeps coming back to the same few places, and strays into others only for a
 * moment. So reaching a new place is work if the thread spends this long there. */
#define SHORTEST_STAY (250 * MILLISECOND)
/* Going round a loop is work if it is spread over several functions, by this many samples. */
#define RECENT_SAMPLES 100
#define MIN_FUNCTIONS 3
#define MAX_SHARE_OF_ONE 0.7
/* Bytes a second. Logs and status reports stay far below it. */
#define LEAST_IO_RATE 250e3
#define LONGEST_IO_PAUSE (5 * SECOND)

struct signs {
    struct interval span;
    int64_vec times;
};

static void add_sign(struct signs *signs, int64_t time)
{
    if (time > signs->span.start && time < signs->span.end)
        VEC_PUSH(signs->times, time);
}

static void add_calls(struct signs *signs, const struct rank_summary *summary)
{
    signs->span.start = max64(signs->span.start, summary->final.earlier_progress);
    VEC_EACH (call, summary->calls) {
        add_sign(signs, call->issued);
        add_sign(signs, call->end);
    }
    VEC_EACH (call, summary->p2p)
        add_sign(signs, call->end);
    VEC_EACH (step, summary->steps)
        add_sign(signs, step->end);
    if (summary->kernel_count) {
        VEC_EACH (busy, summary->compute)
            for (int64_t time = busy->end; time > max64(busy->start, signs->span.start);
                 time -= SECOND / 10)
                add_sign(signs, time);
    }
}

typedef VEC(const struct stack_sample *) sample_list;

static bool runs_a_model(const struct stacks *stacks, uint32_t frame)
{
    struct text file = stacks_location(stacks, frame).file;
    return text_has(file, "/torch/nn/modules/") || text_has(file, "/torch/nn/functional.py");
}

/* Whether the samples up to `last` are spread over several functions. */
static bool is_varied(const struct stacks *stacks, const sample_list *samples, size_t last)
{
    int64_t functions[RECENT_SAMPLES];
    size_t count = 0, repeated = 0, most = 0;
    for (; count < RECENT_SAMPLES && count <= last; count++)
        functions[count] = stacks_frame(stacks, samples->items[last - count]->frame)->function;
    sort64(functions, count);
    for (size_t i = 0, run = 0; i < count; i++) {
        run = i && functions[i] == functions[i - 1] ? run + 1 : 1;
        repeated += run == 2;
        most = run > most ? run : most;
    }
    return repeated >= MIN_FUNCTIONS && (double)most <= MAX_SHARE_OF_ONE * (double)count;
}

static void add_moves(struct signs *signs, const struct stacks *stacks)
{
    sample_list samples = {0};
    int64_t *stays = xcalloc(stacks->frames.count + 1, sizeof *stays);
    VEC_EACH (sample, stacks->samples) {
        if (sample_is_of_main_python(sample) && sample->frame && sample->end > signs->span.start &&
            sample->start < signs->span.end) {
            VEC_PUSH(samples, sample);
            stays[sample->frame] += min64(sample->end - sample->start, SHORTEST_STAY);
        }
    }
    int64_t last_look = 0;
    for (size_t i = 0; i < samples.count; i++) {
        const struct stack_sample *sample = samples.items[i];
        bool is_new = stays[sample->frame] >= SHORTEST_STAY;
        stays[sample->frame] = 0;
        if (i == 0 || sample->frame == samples.items[i - 1]->frame)
            continue;
        bool looks = sample->start - last_look >= SHORTEST_STAY;
        last_look = looks ? sample->start : last_look;
        if (is_new || runs_a_model(stacks, sample->frame) ||
            (looks && is_varied(stacks, &samples, i)))
            add_sign(signs, sample->start);
    }
    free(stays);
    VEC_FREE(samples);
}

/* Outside a checkpoint, a lone burst may be a background thread's, such as a logger's upload. */
static void add_io(struct signs *signs, const struct rank_summary *summary)
{
    const host_reading_vec *readings = &summary->host_readings;
    int64_t first = UNKNOWN, last = UNKNOWN; /* of the present run of bursts */
    for (size_t i = 1; i < readings->count; i++) {
        struct interval between = {readings->items[i - 1].time, readings->items[i].time};
        if (between.end <= signs->span.start || between.start >= signs->span.end ||
            !(host_readings_rise(readings, HOST_IO_BYTES, between) * SECOND >
              LEAST_IO_RATE * (double)(between.end - between.start)))
            continue;
        first = last < between.end - LONGEST_IO_PAUSE ? between.end : first;
        last = between.end;
        if (last - first > SECOND || summary->final.phase == SPAN_CHECKPOINT)
            add_sign(signs, min64(last, signs->span.end - 1));
    }
}

/* Of the gaps between the signs, the longest that lasts at least `share` of what follows it. */
static struct interval longest_gap(struct signs *signs, bool takes_last, int64_t share)
{
    int64_t since = signs->span.start, end = max64(signs->span.end, since);
    struct interval best = {end, end};
    VEC_PUSH(signs->times, end);
    sort64(signs->times.items, signs->times.count);
    VEC_EACH (time, signs->times) {
        if (takes_last ||
            (*time - since > best.end - best.start && *time - since >= share * (end - *time)))
            best = (struct interval){since, *time};
        since = *time;
    }
    VEC_FREE(signs->times);
    return best;
}

struct interval stillness_of_calls(const struct rank_summary *summary, struct interval span,
                                   bool still_runs)
{
    struct signs signs = {.span = span};
    add_calls(&signs, summary);
    return longest_gap(&signs, still_runs, 0);
}

struct interval stillness_of_rank(const struct rank_summary *summary, struct interval span,
                                  bool still_runs)
{
    struct signs signs = {.span = span};
    add_calls(&signs, summary);
    VEC_EACH (batch, summary->activity.input)
        add_sign(&signs, batch->end);
    VEC_EACH (end, summary->final.work_ends)
        add_sign(&signs, *end);
    add_moves(&signs, &summary->stacks);
    add_io(&signs, summary);
    return longest_gap(&signs, still_runs, 1);
}

bool rank_is_busy(const struct rank_summary *summary, struct interval span)
{
    /* On a crowded host, wanting a processor is as good as having one. */
    double ready = host_readings_rise(&summary->host_readings, HOST_RUN_DELAY, span);
    return host_readings_rise(&summary->host_readings, HOST_RUNNING, span) +
               (ready > 0 ? ready : 0) >
           (double)(span.end - span.start) / 2;
}

/* The recorder itself traces a running thread for a moment, to take its native stack. */
bool rank_is_stopped(const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    return final->process_state == 'T' ||
           (final->process_state == 't' &&
            !rank_is_busy(summary, (struct interval){final->time - 3 * SECOND, final->time}));
}

int64_t rank_last_progress(const struct rank_summary *summary)
{
    int64_t last = summary->final.earlier_progress;
    VEC_EACH (call, summary->calls)
        last = max64(last, call->end != UNKNOWN || !summary->groups.items[call->group].on_device
                               ? call->end
                               : call->issued);
    VEC_EACH (call, summary->p2p)
        last = max64(last, call->end);
    if (summary->steps.count)
        last = max64(last, VEC_LAST(summary->steps).end);
    if (summary->kernel_count && summary->compute.count)
        last = max64(last, VEC_LAST(summary->compute).end);
    return last;
}
