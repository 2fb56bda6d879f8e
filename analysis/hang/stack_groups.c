#include "analysis/hang/stack_groups.h"

#include "analysis/hang/stillness.h"
#include "trace/code_owner.h"

/* A thread stays in a frame if this share of its time is in it or beneath it. */
#define STAYS 0.9
/* Of a rank that keeps working, this much of the end is looked at. */
#define RECENT (5 * SECOND)
#define MAX_OTHER_THREADS 4

static int64_t overlap(const struct stack_sample *sample, struct interval span)
{
    return min64(sample->end, span.end) - max64(sample->start, span.start);
}

/* Of the frames that `caller` calls, the one with most time; or NO_FRAME, unless the thread stays
 * in that function at one line or another. */
static uint32_t looping_callee(const struct stacks *stacks, const int64_t *times, uint32_t caller)
{
    uint32_t best = NO_FRAME;
    for (uint32_t frame = caller + 1; frame <= stacks->frames.count; frame++)
        if (stacks_frame(stacks, frame)->caller == caller &&
            times[frame] > (best ? times[best] : 0))
            best = frame;
    int64_t in_function = 0;
    for (uint32_t frame = caller + 1; best && frame <= stacks->frames.count; frame++)
        if (stacks_frame(stacks, frame)->caller == caller &&
            stacks_frame(stacks, frame)->function == stacks_frame(stacks, best)->function)
            in_function += times[frame];
    return (double)in_function >= STAYS * (double)times[NO_FRAME] ? best : NO_FRAME;
}

static void find_python_place(struct stack_group *place, struct interval span)
{
    const struct stacks *stacks = &place->example->stacks;
    int64_t *times = xcalloc(stacks->frames.count + 1, sizeof *times);
    VEC_EACH (sample, stacks->samples)
        if (sample_is_of_main_python(sample) && sample->frame && overlap(sample, span) >= 0)
            times[sample->frame] += max64(overlap(sample, span) / MICROSECOND, 1);
    for (uint32_t frame = (uint32_t)stacks->frames.count; frame; frame--)
        times[stacks_frame(stacks, frame)->caller] += times[frame];
    for (uint32_t frame = 1; times[NO_FRAME] && frame <= stacks->frames.count; frame++)
        if ((double)times[frame] >= STAYS * (double)times[NO_FRAME])
            place->frame = frame;
    uint32_t loop = looping_callee(stacks, times, place->frame);
    place->moves = loop != NO_FRAME;
    place->frame = loop ? loop : place->frame;
    free(times);
}

static struct interval span_to_show(const struct rank_summary *summary, struct interval span,
                                    bool still_runs)
{
    span.end = min64(span.end, summary->final.time);
    if (summary->final.failure.time > span.start)
        span.end = min64(span.end, summary->final.failure.time);
    struct interval still = stillness_of_rank(summary, span, still_runs);
    return still.end - still.start >= min64(SECOND, (span.end - span.start) / 2)
               ? still
               : (struct interval){max64(span.start, span.end - RECENT), span.end};
}

static struct stack_group place_of(const struct rank_summary *summary, struct interval span)
{
    struct stack_group place = {.example = summary};
    find_python_place(&place, span);
    const struct stack_sample *native =
        place.frame
            ? NULL
            : stacks_of_main(&summary->stacks, min64(span.start, rank_last_progress(summary)),
                             span.end, true);
    if (native) {
        place.frame = native->frame;
        place.is_native = true;
    }
    return place;
}

static struct stack_group place_in_snapshot(const struct rank_summary *summary,
                                            const struct stuck_call *root)
{
    size_t at = VEC_PARTITION(member, root->members, member->rank < summary->rank);
    const struct hang_member *member = at < root->members.count ? &root->members.items[at] : NULL;
    const struct open_call *call =
        member && member->summary == summary && member_is_waiting(member) ? member->call : NULL;
    VEC_EACH (open, summary->final.open_calls)
        if (!call && open->progress != PROGRESS_FINISHED && !(open->flags & CALL_NONBLOCKING))
            call = open;
    return (struct stack_group){.example = summary,
                                .is_past = !call,
                                .frame = call ? call->frame
                                         : summary->stacks.samples.count
                                             ? VEC_LAST(summary->stacks.samples).frame
                                             : NO_FRAME};
}

/* Libraries that spin while they wait are somewhere else at each look. */
static uint32_t library_entry(const struct stacks *stacks, uint32_t stack)
{
    uint32_t user = code_owner_user_frame(stacks, stack), entry = stack;
    for (uint32_t frame = stack; user && frame != user; frame = stacks_frame(stacks, frame)->caller)
        if (!code_owner_is_hook(stacks_location(stacks, frame).file))
            entry = frame;
    return entry;
}

static uint64_t key_of(const struct stack_group *place)
{
    const struct stacks *stacks = &place->example->stacks;
    uint32_t innermost = place->is_native ? library_entry(stacks, place->frame) : place->frame;
    uint64_t key = place->is_past;
    for (uint32_t frame = innermost; frame; frame = stacks_frame(stacks, frame)->caller) {
        struct location at = stacks_location(stacks, frame);
        bool line_varies =
            frame == innermost &&
            (place->moves || (place->is_native && code_owner_of(at.file) != OWNER_USER));
        if (!code_owner_is_hook(at.file))
            key = text_hash(at.file, text_hash(at.function, key + (line_varies ? 0 : at.line)));
    }
    return key;
}

/* A forked worker keeps the frames of the code that started it, which it is not running. */
static bool runs_user_code(const struct stacks *stacks, uint32_t stack)
{
    for (uint32_t frame = stack; frame; frame = stacks_frame(stacks, frame)->caller) {
        struct location at = stacks_location(stacks, frame);
        if (code_owner_of(at.file) == OWNER_USER)
            return true;
        if (code_owner_starts_process(at))
            break;
    }
    return false;
}

static void find_others(struct stack_group *group, struct interval span)
{
    const struct stacks *stacks = &group->example->stacks;
    struct names seen = {0};
    size_t next = VEC_PARTITION(sample, stacks->samples, sample->end <= span.end);
    while (next-- && stacks->samples.items[next].end > max64(span.start, span.end - RECENT) &&
           group->others.count < MAX_OTHER_THREADS) {
        const struct stack_sample *sample = &stacks->samples.items[next];
        size_t known = names_count(&seen);
        struct text thread = {(const char *)&sample->thread, sizeof sample->thread};
        if ((sample->flags & (STACK_IS_MAIN | STACK_OF_WORKER)) != STACK_IS_MAIN &&
            !(sample->flags & STACK_IS_NATIVE) == !group->is_native &&
            names_intern(&seen, thread) == known && runs_user_code(stacks, sample->frame))
            VEC_PUSH(group->others, sample);
    }
    names_free(&seen);
}

static int by_interest(const void *a, const void *b)
{
    const struct stack_group *left = a, *right = b;
    return left->has_culprits != right->has_culprits
               ? COMPARE(right->has_culprits, left->has_culprits)
               : COMPARE(left->ranks.count, right->ranks.count);
}

stack_group_vec stack_groups_find(const struct job *job, const struct stuck_call *root,
                                  struct interval span, bool still_runs, const int_vec *culprits)
{
    stack_group_vec groups = {0};
    struct names keys = {0};
    VEC_EACH (summary, job->ranks) {
        bool is_snapshot = rank_is_snapshot(summary);
        if (summary->stacks.samples.count == 0 && !is_snapshot)
            continue;
        struct interval shown = span_to_show(summary, span, still_runs);
        struct stack_group place =
            is_snapshot ? place_in_snapshot(summary, root) : place_of(summary, shown);
        if (!place.frame)
            continue;
        place.has_culprits = culprits->count && bsearch(&summary->rank, culprits->items,
                                                        culprits->count, sizeof(int), compare_int);
        uint64_t key = key_of(&place);
        size_t index = names_intern(&keys, (struct text){(const char *)&key, sizeof key});
        bool is_new = index >= groups.count;
        if (is_new)
            index = VEC_PUSH(groups, (struct stack_group){0});
        struct stack_group *group = &groups.items[index];
        if (is_new || (place.has_culprits && !group->has_culprits)) {
            place.ranks = group->ranks;
            *group = place;
            if (place.has_culprits || culprits->count == 0)
                find_others(group, shown);
        }
        VEC_PUSH(group->ranks, summary->rank);
    }
    names_free(&keys);
    VEC_SORT(groups, by_interest);
    return groups;
}

void stack_groups_free(stack_group_vec *groups)
{
    VEC_EACH (group, *groups) {
        VEC_FREE(group->ranks);
        VEC_FREE(group->others);
    }
    VEC_FREE(*groups);
}
