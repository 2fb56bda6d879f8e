#include "trace/flight/dump_summary.h"

/* A mismatch or an unnoticed failure further back than this did not stop the job. Where an outcome
 * is not known, all of DDP's buckets may have failed together. */
#define RECENT_CALLS 8
#define RECENT_DOUBTFUL_CALLS 64
/* Stacks are read for this many open calls, from the first. */
#define MAX_OPEN_STACKS 256
/* A host is never this far ahead of a GPU that works. */
#define LONGEST_QUEUE (30 * SECOND)
/* Fewer do not show what is usual. */
#define LEAST_GAPS 8

struct summarizing {
    struct dump *dump;
    struct rank_summary *summary;
    struct names frame_keys, routes;
    int64_vec messages; /* by route: how many there were so far */
    int64_t *to_come;   /* by group: finished collectives that are not yet added */
    size_t open_stacks;
    int64_t recent_since; /* a call made later had waited no longer than is usual */
};

static void add_group(struct rank_summary *summary, const struct dump_group *from)
{
    struct group group = {make_printable(xstrdup(from->name)),
                          .size = (int)from->members.count,
                          .named = true,
                          .on_device = !from->is_on_host,
                          .last_order = UNKNOWN,
                          .last_entry = UNKNOWN,
                          .last_enqueued = from->last_enqueued,
                          .has_messages = from->has_messages};
    bool counts_from_0 = true;
    VEC_EACH (rank, from->members) {
        counts_from_0 &= *rank == rank - from->members.items;
        summary->world_size = (int)max64(summary->world_size, *rank + 1);
    }
    /* Every rank's list of all ranks would take memory by the square of the job. */
    for (size_t i = 0; !counts_from_0 && i < from->members.count; i++)
        VEC_PUSH(group.members, from->members.items[i]);
    VEC_SORT(group.members, compare_int);
    VEC_PUSH(summary->groups, group);
}

static int peer_of(const struct dump *dump, const struct entry *entry)
{
    const struct dump_group *group = &dump->groups.items[entry->group];
    if (group->members.count == 0)
        return text_has(text_of(group->name), "(default_pg)") ? entry->peer : -1;
    return entry->peer >= 0 && (size_t)entry->peer < group->members.count
               ? group->members.items[entry->peer]
               : -1;
}

/* PyTorch counts a group's messages together. Each end of a route must count its own. */
static int64_t number_message(struct summarizing *summarizing, const struct entry *entry)
{
    const int64_t key[] = {(int64_t)entry->group, entry->peer, entry->direction};
    size_t route = names_intern(&summarizing->routes, (struct text){(const char *)key, sizeof key});
    if (route == summarizing->messages.count)
        VEC_PUSH(summarizing->messages, 0);
    return summarizing->dump->is_whole ? summarizing->messages.items[route]++ : UNKNOWN;
}

static struct call call_of(struct summarizing *summarizing, const struct entry *entry)
{
    struct call call = {entry->created,         UNKNOWN,         entry->created,
                        entry->bytes,           entry->sequence, UNKNOWN,
                        (unsigned)entry->group, .root = -1,      .op = entry->op};
    if (entry->direction) {
        call.sequence = number_message(summarizing, entry);
        call.peer = peer_of(summarizing->dump, entry);
        call.flags = entry->direction | CALL_NAMES_PEER;
    } else if (op_synchronises(entry->op) && entry->bytes != 0) {
        call.flags = CALL_SYNCHRONISES;
    }
    return call;
}

static void add_open_call(struct summarizing *summarizing, const struct entry *entry,
                          const struct call *call, enum call_progress progress)
{
    struct dump *dump = summarizing->dump;
    bool has_stack =
        !entry_is_open(entry) ? !entry->direction : summarizing->open_stacks++ < MAX_OPEN_STACKS;
    struct open_call open = {
        entry->group,
        call->sequence,
        call->bytes,
        entry->direction ? UNKNOWN : call->sequence,
        entry->created,
        UNKNOWN,
        .root = -1,
        entry->op,
        progress,
        .blocks = dump->groups.items[entry->group].is_on_host && entry_is_open(entry) &&
                  !(entry->is_overtaken && entry->direction == CALL_SENDS),
        .flags = call->flags & ~(unsigned)CALL_SYNCHRONISES,
        .peer = call->peer,
        .frame = has_stack ? dump_add_stack(dump, entry->frames, &summarizing->summary->stacks,
                                            &summarizing->frame_keys)
                           : NO_FRAME};
    if (entry->timed_out || (progress == PROGRESS_ENQUEUED && entry_outlasted_timeout(entry)))
        open.failed_at = entry->created + entry->timeout;
    open.is_recent =
        entry_is_open(entry) && !entry->is_retired && entry->created > summarizing->recent_since;
    if (entry->is_overtaken && entry_is_open(entry))
        open.flags |= CALL_NONBLOCKING;
    VEC_PUSH(summarizing->summary->final.open_calls, open);
}

static void add_finished(struct summarizing *summarizing, const struct entry *entry,
                         struct call *call)
{
    struct rank_summary *summary = summarizing->summary;
    bool is_on_host = summarizing->dump->groups.items[entry->group].is_on_host;
    /* With blocking waits there is no watchdog, and a call is first looked at for the dump. */
    bool is_doubtful = entry->state == ENTRY_LEFT || entry_outlasted_timeout(entry);
    if (is_on_host) {
        call->end = entry->completed;
        call->flags |= CALL_ROUGH;
    } else if (entry->duration != UNKNOWN && !entry->direction) {
        call->end = entry->created + entry->duration;
        call->tag = entry->is_retired ? entry->completed : UNKNOWN;
    } else if (entry->duration != UNKNOWN) {
        intervals_add(&summary->unexplained, entry->created, entry->created + entry->duration);
    }
    if (!entry->direction) {
        VEC_PUSH(summary->calls, *call);
        if (summarizing->to_come[entry->group]-- <=
            (is_doubtful ? RECENT_DOUBTFUL_CALLS : RECENT_CALLS))
            add_open_call(summarizing, entry, call,
                          is_doubtful ? PROGRESS_ENQUEUED : PROGRESS_FINISHED);
    } else if (call->end != UNKNOWN) {
        VEC_PUSH(summary->p2p, *call);
    } else if (call->sequence != UNKNOWN && !is_on_host) {
        add_open_call(summarizing, entry, call, PROGRESS_FINISHED); /* to be counted */
    }
}

static void note_times(struct rank_summary *summary, const struct entry *entry)
{
    struct final_state *final = &summary->final;
    summary->window.start = min64(summary->window.start, entry->created);
    summary->window.end = max64(summary->window.end, max64(entry->created, entry->completed));
    final->timeout = max64(final->timeout, entry->timeout);
}

/* The watchdog retires a finished call within a tenth of a second. One that it has not retired was
 * first seen to have finished when the dump was taken. */
static bool was_moving(const struct dump *dump)
{
    const struct entry *last = &VEC_LAST(dump->entries);
    int64_t soon = last->timeout > 0 ? min64(LONGEST_QUEUE, last->timeout / 2) : LONGEST_QUEUE;
    VEC_EACH (entry, dump->entries)
        if (entry->state == ENTRY_COMPLETED && !entry->is_retired && entry->completed != UNKNOWN &&
            entry->completed - last->created < soon)
            return true;
    return false;
}

/* A usual wait is up to twice the longest gap between calls that recurs. The older half of the ring
 * is left out, since a job starts slowly. */
static int64_t find_recent_since(const struct dump *dump, int64_t written_by)
{
    size_t count = dump->entries.count;
    /* An earlier time is that of a file server whose clock is behind. */
    if (count < 2 * LEAST_GAPS || written_by < VEC_LAST(dump->entries).created)
        return INT64_MAX;
    int64_t longest = 0, second = 0;
    for (size_t i = count / 2; i < count; i++) {
        int64_t gap = dump->entries.items[i].created - dump->entries.items[i - 1].created;
        second = max64(second, min64(longest, gap));
        longest = max64(longest, gap);
    }
    return written_by - 2 * min64(second, LONGEST_QUEUE);
}

static void add_last_stack(struct summarizing *summarizing)
{
    struct dump *dump = summarizing->dump;
    struct stacks *stacks = &summarizing->summary->stacks;
    const struct entry *last = &VEC_LAST(dump->entries);
    uint32_t frame = dump_add_stack(dump, last->frames, stacks, &summarizing->frame_keys);
    if (frame)
        VEC_PUSH(stacks->samples, (struct stack_sample){last->created, last->created, frame,
                                                        .flags = STACK_IS_MAIN});
}

void dump_summarize(struct dump *dump, int64_t written_by, struct rank_summary *summary)
{
    struct summarizing summarizing = {dump, summary,
                                      .to_come = xcalloc(dump->groups.count, sizeof(int64_t)),
                                      .recent_since = find_recent_since(dump, written_by)};
    VEC_EACH (group, dump->groups)
        add_group(summary, group);
    VEC_EACH (entry, dump->entries)
        summarizing.to_come[entry->group] += !entry_is_open(entry) && !entry->direction;
    VEC_EACH (entry, dump->entries) {
        struct call call = call_of(&summarizing, entry);
        if (!entry->direction)
            group_note_entry(&summary->groups.items[entry->group], entry->sequence, entry->created);
        note_times(summary, entry);
        if (entry_is_open(entry))
            add_open_call(&summarizing, entry, &call,
                          entry->state == ENTRY_STARTED ? PROGRESS_STARTED : PROGRESS_UNFINISHED);
        else
            add_finished(&summarizing, entry, &call);
    }
    if (dump->entries.count)
        add_last_stack(&summarizing);
    summary->event_count = 1 + dump->entries.count; /* the status is one */
    summary->final.was_moving = dump->entries.count && was_moving(dump);
    summary->final.states_lag = dump->states_lag;
    summary->final.lacks_start = !dump->is_whole;
    summary->final.time = dump->entries.count ? summary->window.end : UNKNOWN;
    if (dump->entries.count == 0)
        summary->window = (struct interval){0, 0};
    intervals_normalise(&summary->unexplained);
    names_free(&summarizing.frame_keys);
    names_free(&summarizing.routes);
    VEC_FREE(summarizing.messages);
    free(summarizing.to_come);
}
