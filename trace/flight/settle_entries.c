/* The ways in which an entry's own state or number misleads, by ProcessGroupNCCL.cpp. */
#include "trace/flight/dump.h"

/* Bounds the calls that are put back into one dump. */
#define MAX_OVERWRITTEN 4096

/* What a walk through the entries has seen of one group. */
struct walk {
    const struct entry *first, *last; /* collectives */
    int64_t sequence, skipped;
    bool is_seen, has_batches, has_finished;
};

static struct walk *walks_new(const struct dump *dump)
{
    return xcalloc(dump->groups.count, sizeof(struct walk));
}

static bool are_of_one_batch(const struct entry *a, const struct entry *b)
{
    return a->group == b->group && a->sequence == b->sequence && a->sequence != UNKNOWN &&
           a->p2p_sequence == b->p2p_sequence && !a->closes_batch &&
           (b->closes_batch || !a->direction == !b->direction);
}

/* In a dump of active calls alone: whether the entry that closed this batch of messages is left
 * out, and so has completed. `next` is NULL at the end. */
static bool has_lost_closer(const struct dump_group *group, bool has_batches,
                            const struct entry *last, const struct entry *next)
{
    bool is_idle = group->last_enqueued > 0 && group->last_enqueued == group->last_completed;
    if (!last->direction || group->is_on_host || last->id == UNKNOWN)
        return false;
    if (next)
        return next->id != last->id + 1 && (is_idle || has_batches);
    /* A launch that blocks the host is recorded, but not yet enqueued. */
    if (last->p2p_sequence <= 0)
        return is_idle && group->last_enqueued >= last->sequence;
    return is_idle && group->last_enqueued != last->sequence &&
           group->last_enqueued + 1 != last->p2p_sequence;
}

static void take_state(struct entry *part, const struct entry *closer)
{
    part->state = closer->state;
    part->is_retired = closer->is_retired;
    part->completed = closer->completed;
    part->duration = closer->duration;
}

/* Coalesced calls stay "scheduled" for ever. The entry that follows them has their state. */
static void join_batches(struct dump *dump)
{
    struct walk *walks = walks_new(dump);
    bool is_filtered = true;
    VEC_EACH (entry, dump->entries) {
        is_filtered &= entry_is_open(entry);
        walks[entry->group].has_batches |= entry > dump->entries.items && entry[-1].direction &&
                                           are_of_one_batch(entry - 1, entry);
    }
    struct entry *all = dump->entries.items;
    size_t count = dump->entries.count, kept = 0;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && are_of_one_batch(&all[end - 1], &all[end]))
            end++;
        struct entry last = all[end - 1];
        size_t parts = end - first - last.closes_batch;
        if (is_filtered &&
            has_lost_closer(&dump->groups.items[last.group], walks[last.group].has_batches, &last,
                            end < count ? &all[end] : NULL))
            last.state = ENTRY_COMPLETED;
        if (!all[first].direction && end - first > 1) {
            /* One collective, whose parts need not agree across ranks. */
            all[first].op = last.op ? last.op : all[first].op;
            all[first].bytes = UNKNOWN;
            parts = 1;
        }
        for (size_t part = first; part < first + parts; part++) {
            take_state(&all[part], &last);
            all[kept++] = all[part];
        }
    }
    dump->entries.count = kept;
    free(walks);
}

/* Up to 2.5, batches of messages use up numbers of collectives, though not every member makes them.
 * They can be counted out only in a dump that has them all. */
static void renumber(struct dump *dump, bool has_gaps)
{
    struct walk *walks = walks_new(dump);
    VEC_EACH (entry, dump->entries) {
        struct walk *walk = &walks[entry->group];
        if (entry->sequence == UNKNOWN)
            continue;
        bool follows_last = !has_gaps && (walk->is_seen || dump->is_whole);
        walk->skipped += entry->direction && entry->sequence != walk->sequence &&
                         (follows_last || entry->p2p_sequence <= 0);
        walk->is_seen = true;
        walk->sequence = entry->sequence;
        entry->sequence = max64(entry->sequence - walk->skipped, 0);
    }
    VEC_EACH (entry, dump->entries) {
        if (entry->direction || dump->is_whole || !walks[entry->group].skipped)
            continue;
        entry->sequence = UNKNOWN;
        dump->is_miscounted = true;
    }
    VEC_EACH (group, dump->groups)
        group->has_messages |= walks[group - dump->groups.items].skipped > 0;
    free(walks);
}

/* Aborting a communicator after a timeout lets its kernels end, and those queued behind them. */
static void reopen_aborted(struct dump *dump)
{
    int64_t timed_out = INT64_MAX;
    VEC_EACH (entry, dump->entries)
        if (entry_outlasted_timeout(entry) && entry->is_retired)
            timed_out = min64(timed_out, entry->created + entry->timeout);
    VEC_EACH (entry, dump->entries) {
        if (entry->completed < timed_out || entry->created >= timed_out)
            continue;
        entry->timed_out = entry_outlasted_timeout(entry);
        entry->state = ENTRY_SCHEDULED;
    }
}

/* A communicator runs its collectives in order. Those of a CUDA graph's capture never get a state.
 */
static void close_overtaken(struct dump *dump)
{
    struct walk *walks = walks_new(dump);
    for (size_t i = dump->entries.count; i--;) {
        struct entry *entry = &dump->entries.items[i];
        struct walk *walk = &walks[entry->group];
        if (entry->direction || dump->groups.items[entry->group].is_on_host)
            continue;
        if (walk->has_finished && entry_is_open(entry) && !entry->timed_out)
            entry->state = ENTRY_COMPLETED;
        walk->has_finished |= entry->state == ENTRY_COMPLETED;
    }
    free(walks);
}

/* A host that runs far ahead of a stuck GPU overwrites the stuck call. The status still counts it.
 */
static void restore_overwritten(struct dump *dump)
{
    struct walk *walks = walks_new(dump);
    VEC_EACH (entry, dump->entries) {
        struct walk *walk = &walks[entry->group];
        walk->first = walk->first ? walk->first : entry;
        walk->last = entry;
    }
    __typeof__(dump->entries) all = {0};
    VEC_EACH (group, dump->groups) {
        const struct walk *walk = &walks[group - dump->groups.items];
        if (!walk->first || !entry_is_open(walk->first) || group->has_messages ||
            group->last_completed == UNKNOWN || group->last_enqueued != walk->last->sequence)
            continue;
        for (int64_t sequence = max64(group->last_completed, 0) + 1;
             sequence < walk->first->sequence && all.count < MAX_OVERWRITTEN; sequence++)
            VEC_PUSH(all, (struct entry){walk->first->group, .sequence = sequence, .bytes = UNKNOWN,
                                         dump->entries.items->created, .peer = -1});
    }
    free(walks);
    if (all.count == 0)
        return;
    VEC_EACH (entry, dump->entries)
        VEC_PUSH(all, *entry);
    VEC_FREE(dump->entries);
    dump->entries = all;
}

void dump_settle_entries(struct dump *dump)
{
    bool has_gaps = false, has_finished = false;
    for (size_t i = dump->entries.count; i--;) {
        struct entry *entry = &dump->entries.items[i];
        entry->is_overtaken = has_gaps || has_finished;
        has_finished |= !entry_is_open(entry) && !entry_outlasted_timeout(entry);
        /* A dump of active calls leaves out those that have finished. */
        has_gaps |= i && entry->id != UNKNOWN && entry->id - 1 != entry[-1].id;
    }
    join_batches(dump);
    renumber(dump, has_gaps);
    reopen_aborted(dump);
    close_overtaken(dump);
    if (!dump->is_whole)
        restore_overwritten(dump);
}
