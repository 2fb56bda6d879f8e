#include "merger/pairing.h"

#include "base/sort.h"

/* How many calls to either side are searched for the partner of a call that is still unpaired. */
#define NEIGHBOURHOOD 32

struct pairing pairing_empty(const struct member_calls *first)
{
    struct pairing pairing = {.partner = xcalloc(first->calls.count, sizeof(size_t))};
    for (size_t i = 0; i < first->calls.count; i++)
        pairing.partner[i] = UNPAIRED;
    return pairing;
}

struct numbered {
    int64_t sequence;
    size_t index;
};
typedef VEC(struct numbered) numbered_vec;

static int by_sequence(const void *a, const void *b)
{
    return COMPARE(((const struct numbered *)a)->sequence, ((const struct numbered *)b)->sequence);
}

/* False if the numbers cannot serve as keys: mostly absent, or repeated. */
static bool sort_by_sequence(const struct member_calls *member, numbered_vec *sorted)
{
    VEC_RESERVE(*sorted, member->calls.count + 1);
    for (size_t i = 0; i < member->calls.count; i++)
        if (member->calls.items[i]->sequence != UNKNOWN)
            VEC_PUSH(*sorted, (struct numbered){member->calls.items[i]->sequence, i});
    VEC_SORT_INLINE(*sorted, by_sequence);
    for (size_t i = 1; i < sorted->count; i++)
        if (sorted->items[i].sequence == sorted->items[i - 1].sequence)
            return false;
    return member->group->named && sorted->count * 2 > member->calls.count;
}

size_t pairing_count_contradictions(const struct member_calls *first,
                                    const struct member_calls *second, struct pairing *pairing)
{
    size_t contradictions = 0;
    int64_vec changes = {0};
    const struct call *last_a = NULL, *last_b = NULL;
    for (size_t i = 0; i < first->calls.count; i++) {
        if (pairing->partner[i] == UNPAIRED)
            continue;
        const struct call *a = first->calls.items[i], *b = second->calls.items[pairing->partner[i]];
        if (!calls_both_synchronise(a, b))
            continue;
        if (last_a) {
            int64_t slack =
                20 * MICROSECOND + (int64_t)(MAX_DRIFT * (double)(a->end - last_a->end));
            contradictions += b->start - a->end > last_b->end - last_a->start + slack ||
                              b->end - a->start < last_b->start - last_a->end - slack;
            VEC_PUSH(changes, b->end - a->end - pairing->offset);
        }
        pairing->offset = b->end - a->end;
        last_a = a;
        last_b = b;
    }
    pairing->jitter = robust_sigma(changes.items, changes.count);
    VEC_FREE(changes);
    return contradictions;
}

/* PyTorch's numbers are checked against time, since some versions also count sends and receives,
 * which not every member makes. */
static bool pair_by_sequence(const struct member_calls *first, const struct member_calls *second,
                             struct pairing *pairing)
{
    numbered_vec ours = {0}, theirs = {0};
    bool usable = sort_by_sequence(first, &ours) && sort_by_sequence(second, &theirs);
    size_t unlike = 0;
    for (size_t i = 0, j = 0; usable && i < ours.count && j < theirs.count;) {
        int order = by_sequence(&ours.items[i], &theirs.items[j]);
        size_t a = ours.items[i].index, b = theirs.items[j].index;
        if (order == 0 && calls_look_alike(first->calls.items[a], second->calls.items[b])) {
            pairing->partner[a] = b;
            pairing->count++;
        } else if (order == 0) {
            unlike++;
        }
        i += order <= 0;
        j += order >= 0;
    }
    VEC_FREE(ours);
    VEC_FREE(theirs);
    size_t conflicts = unlike + pairing_count_contradictions(first, second, pairing);
    return usable && (first->exact_sequence || conflicts * 8 <= pairing->count);
}

struct leftovers {
    const struct member_calls *first, *second;
    struct pairing *pairing;
    bool *taken;
    bool by_sequence;
    int64_t offset;
};

/* Whether a synchronising call of `member` lies between its call `index` and `other`. If so, those
 * two are different collectives. */
static bool has_sync_between(const struct member_calls *member, size_t index, struct interval other)
{
    for (size_t i = index + 1; i < member->calls.count && i <= index + NEIGHBOURHOOD; i++)
        if (member->calls.items[i]->flags & CALL_SYNCHRONISES &&
            member->calls.items[i]->end < other.start)
            return true;
    for (size_t i = index; i-- && i + NEIGHBOURHOOD >= index;)
        if (member->calls.items[i]->flags & CALL_SYNCHRONISES &&
            member->calls.items[i]->start > other.end)
            return true;
    return false;
}

static int64_t end_distance(const struct leftovers *state, size_t i, size_t j)
{
    return abs64(state->second->calls.items[j]->end - state->offset -
                 state->first->calls.items[i]->end);
}

static bool may_pair(const struct leftovers *state, size_t i, size_t j)
{
    const struct call *a = state->first->calls.items[i], *b = state->second->calls.items[j];
    if (state->pairing->partner[i] != UNPAIRED || state->taken[j] || !calls_look_alike(a, b) ||
        (state->by_sequence && a->sequence != UNKNOWN && b->sequence != UNKNOWN))
        return false;
    int64_t offset = state->offset, jitter = state->pairing->jitter;
    /* Members of an all-to-all each end when their own data has arrived. A recording has all their
     * calls. */
    if ((a->op == OP_ALLTOALL && state->first->exact_sequence) ||
        (a->flags | b->flags) & CALL_END_IS_BOUND)
        return calls_overlap(a, b, offset) > 0;
    if ((a->flags | b->flags) & CALL_SYNCHRONISES)
        return end_distance(state, i, j) <= 8 * jitter + 20 * MICROSECOND &&
               calls_overlap(a, b, offset) > 0;
    return !has_sync_between(state->first, i,
                             (struct interval){b->start - offset, b->end - offset}) &&
           !has_sync_between(state->second, j,
                             (struct interval){a->start + offset, a->end + offset});
}

static size_t first_starting_at(const struct member_calls *member, int64_t time)
{
    return VEC_PARTITION(call, member->calls, (*call)->start < time);
}

/* A broadcast's root may run far ahead, so order says more than time. Only where the two ranks
 * have different numbers of candidates, as after a lost record, does time decide. */
static size_t find_leftover_partner(const struct leftovers *state, size_t i)
{
    size_t centre =
        first_starting_at(state->second, state->first->calls.items[i]->start + state->offset);
    size_t earliest = UNPAIRED, nearest = UNPAIRED, theirs = 0, ours = 0;
    for (size_t j = centre > NEIGHBOURHOOD ? centre - NEIGHBOURHOOD : 0;
         j < state->second->calls.count && j < centre + NEIGHBOURHOOD; j++) {
        if (!may_pair(state, i, j))
            continue;
        earliest = theirs++ ? earliest : j;
        if (nearest == UNPAIRED || end_distance(state, i, j) < end_distance(state, i, nearest))
            nearest = j;
    }
    bool has_nearer_rival = false;
    for (size_t k = i; theirs && k < state->first->calls.count && k < i + NEIGHBOURHOOD; k++) {
        ours += may_pair(state, k, earliest);
        has_nearer_rival |= may_pair(state, k, nearest) &&
                            end_distance(state, k, nearest) < end_distance(state, i, nearest);
    }
    return ours == theirs ? earliest : has_nearer_rival ? UNPAIRED : nearest;
}

static void follow_offset(struct leftovers *state, size_t i)
{
    size_t j = state->pairing->partner[i];
    const struct call *a = state->first->calls.items[i];
    const struct call *b = j == UNPAIRED ? NULL : state->second->calls.items[j];
    if (b && calls_both_synchronise(a, b) && !((a->flags | b->flags) & CALL_END_IS_BOUND))
        state->offset = b->end - a->end;
}

static void pair_leftovers(struct leftovers *state)
{
    struct pairing *pairing = state->pairing;
    state->taken = xcalloc(state->second->calls.count, sizeof(bool));
    state->offset = pairing->offset;
    for (size_t i = state->first->calls.count; i--;) {
        follow_offset(state, i);
        if (pairing->partner[i] != UNPAIRED)
            state->taken[pairing->partner[i]] = true;
    }
    for (size_t i = 0; i < state->first->calls.count; i++) {
        follow_offset(state, i);
        size_t j = pairing->partner[i] == UNPAIRED ? find_leftover_partner(state, i) : UNPAIRED;
        if (j != UNPAIRED) {
            pairing->partner[i] = j;
            pairing->count++;
            state->taken[j] = true;
        }
    }
    free(state->taken);
}

struct pairing pairing_find(const struct member_calls *first, const struct member_calls *second)
{
    struct pairing pairing = pairing_empty(first);
    bool numbered = pair_by_sequence(first, second, &pairing);
    if (!numbered) {
        free(pairing.partner);
        pairing = pair_by_time(first, second);
        if (!first->group->on_device)
            pairing_restore_order(first, second, &pairing);
    }
    if (pairing.count && pairing.count < first->calls.count)
        pair_leftovers(&(struct leftovers){first, second, &pairing, .by_sequence = numbered});
    return pairing;
}
