/* Pairs calls that carry no usable numbers. A collective ends at nearly one moment on all ranks,
 * so the right clock offset lines up many ends tightly. An offset that is a whole step off lines
 * them up only as well as the steps repeat. Offsets are proposed by a few seed calls, ranked on
 * the calls around the seed, and the best are followed through all the calls. */
#include <math.h>

#include "base/search.h"
#include "base/select.h"
#include "base/sort.h"
#include "merger/pairing.h"

#define SEEDS 8
#define MIN_SEEDS 3        /* a seed's own partner may have been lost */
#define SEED_REACH 16      /* calls to either side of a seed that rank its proposals */
#define PROPOSAL_REACH 160 /* calls to either side of each guess at a seed's partner */
#define FOLLOWED_PER_SEED 3
#define SCAN_REACH 64
#define MIN_IN_ORDER 4
#define RARELY 8      /* one pair in so many */
#define FAR_TIGHTER 8 /* times */

/* Ends that agree better than this do so by chance. */
#define DEVICE_END_RESOLUTION (2 * MICROSECOND)
#define HOST_END_RESOLUTION (500 * MICROSECOND)

/* Scores and evidence are log-likelihood ratios. */
#define MIN_SCORE 0.2
#define CLEAR_LEAD 2.0
#define DECISIVE 8.0
#define CHANCE_SCORE_PER_PAIR 0.3 /* what the best of many wrong offsets gains by being picked */

/* A call whose end may stand for the collective's. */
struct anchor {
    const struct call *call;
    size_t index; /* in the member's calls */
    int64_t end;  /* the call's, where a search finds it sooner */
};
typedef VEC(struct anchor) anchor_vec; /* by end */

struct proposal {
    size_t seed;
    int64_t offset, jitter;
    double score;
};

struct search {
    const struct member_calls *first;
    anchor_vec ours, theirs;
    double spacing; /* mean time between ends: how near chance alone would bring two of them */
    int64_t resolution;
    bool *taken;
};

static int by_end(const void *a, const void *b)
{
    const struct anchor *left = a, *right = b;
    return left->end != right->end ? COMPARE(left->end, right->end)
                                   : COMPARE(left->index, right->index);
}

static anchor_vec anchors_of(const struct member_calls *member)
{
    anchor_vec anchors = {0};
    for (int any_call = 0; any_call <= 1 && anchors.count == 0; any_call++) {
        for (size_t i = 0; i < member->calls.count; i++) {
            const struct call *call = member->calls.items[i];
            if (any_call || call->flags & CALL_SYNCHRONISES || call->op == OP_UNKNOWN)
                VEC_PUSH(anchors, (struct anchor){call, i, call->end});
        }
    }
    VEC_SORT_INLINE(anchors, by_end);
    return anchors;
}

static size_t first_ending_at(const anchor_vec *anchors, int64_t time)
{
    return VEC_PARTITION(anchor, *anchors, anchor->end < time);
}

/* The same, for a time near the anchor at `near`. */
static size_t first_ending_near(const anchor_vec *anchors, int64_t time, size_t near)
{
    return VEC_PARTITION_NEAR(anchor, *anchors, &near, anchor->end < time);
}

/* The anchor that looks like `call` and ends nearest to `time`, or UNPAIRED. `near` is a
 * guess at it. */
static size_t nearest_alike(const anchor_vec *anchors, const struct call *call, int64_t time,
                            const bool *taken, size_t near)
{
    size_t above = first_ending_near(anchors, time, near), below = above;
    for (int scanned = 0; scanned < SCAN_REACH && (below || above < anchors->count); scanned++) {
        bool go_up =
            below == 0 || (above < anchors->count &&
                           anchors->items[above].end - time < time - anchors->items[below - 1].end);
        size_t at = go_up ? above++ : --below;
        if ((!taken || !taken[at]) && calls_look_alike(call, anchors->items[at].call))
            return at;
    }
    return UNPAIRED;
}

static int64_t drift_over(int64_t from, int64_t to)
{
    return DEVICE_END_RESOLUTION + (int64_t)(MAX_DRIFT * (double)abs64(to - from));
}

static double pair_score(const struct search *search, int64_t residual)
{
    return fmax(log(search->spacing / (double)(2 * abs64(residual) + search->resolution)),
                MIN_SCORE);
}

static struct proposal rank_proposal(const struct search *search, size_t seed, int64_t offset)
{
    struct proposal proposal = {seed, offset, 0, 0};
    int64_t residuals[2 * SEED_REACH + 1], changes[2 * SEED_REACH + 1];
    int64_t seed_end = search->ours.items[seed].call->end;
    size_t count = 0, j = UNPAIRED;
    for (size_t i = seed > SEED_REACH ? seed - SEED_REACH : 0;
         i < search->ours.count && i <= seed + SEED_REACH; i++) {
        const struct call *a = search->ours.items[i].call;
        j = nearest_alike(&search->theirs, a, a->end + offset, NULL, j + (j != UNPAIRED));
        const struct call *b = j == UNPAIRED ? NULL : search->theirs.items[j].call;
        if (!b || calls_overlap(a, b, offset) < -drift_over(seed_end, a->end))
            continue;
        residuals[count] = b->end - offset - a->end;
        changes[count] = count ? residuals[count] - residuals[count - 1] : 0;
        proposal.score +=
            pair_score(search, changes[count]) + (a->step != UNKNOWN && a->step == b->step);
        count++;
    }
    if (count < 2)
        return proposal;
    /* Drift inflates the scatter around the middle, and false pairs inflate the changes. */
    int64_t middle = select_median(residuals, count);
    for (size_t i = 0; i < count; i++)
        residuals[i] -= middle;
    proposal.jitter =
        min64(robust_sigma(changes + 1, count - 1), 2 * robust_sigma(residuals, count));
    proposal.jitter = max64(proposal.jitter, search->resolution);
    proposal.offset += count > 2 ? middle : 0;
    return proposal;
}

/* Where the seed's partner would be if the clocks, the step numbers, or the starts or ends of the
 * two windows agreed. */
static void guess_partners(const struct search *search, size_t seed, int64_t guesses[4])
{
    const struct call *call = search->ours.items[seed].call;
    guesses[0] = (int64_t)nearest_alike(&search->theirs, call, call->end, NULL, seed);
    guesses[1] = guesses[2] = (int64_t)seed;
    guesses[3] = (int64_t)(seed + search->theirs.count) - (int64_t)search->ours.count;
    size_t into_step = 0;
    while (into_step < seed && search->ours.items[seed - into_step - 1].call->step == call->step)
        into_step++;
    for (size_t j = search->theirs.count; call->step != UNKNOWN && j--;)
        if (search->theirs.items[j].call->step == call->step)
            guesses[1] = (int64_t)(j + into_step);
}

static int by_falling_score(const void *a, const void *b)
{
    const struct proposal *left = a, *right = b;
    return left->score != right->score ? COMPARE(right->score, left->score)
                                       : COMPARE(abs64(left->offset), abs64(right->offset));
}

typedef VEC(struct proposal) proposal_vec;

static void propose(const struct search *search, size_t seed, proposal_vec *proposals)
{
    const struct call *a = search->ours.items[seed].call;
    int64_t guesses[4];
    guess_partners(search, seed, guesses);
    proposal_vec ranked = {0};
    for (size_t j = 0; j < search->theirs.count; j++) {
        const struct call *b = search->theirs.items[j].call;
        int64_t distance = INT64_MAX;
        for (size_t g = 0; g < COUNT_OF(guesses); g++)
            distance = min64(distance, abs64((int64_t)j - guesses[g]));
        if (distance > PROPOSAL_REACH || !calls_look_alike(a, b))
            continue;
        struct proposal proposal = rank_proposal(search, seed, b->end - a->end);
        /* In a job that repeats exactly, all proposals rank alike, so the guesses are always
         * followed. */
        if (distance == 0)
            VEC_PUSH(*proposals, proposal);
        else
            VEC_PUSH(ranked, proposal);
    }
    VEC_SORT(ranked, by_falling_score);
    for (size_t i = 0; i < ranked.count && i < FOLLOWED_PER_SEED; i++)
        VEC_PUSH(*proposals, ranked.items[i]);
    VEC_FREE(ranked);
}

static bool ends_alone(const anchor_vec *anchors, size_t at, int64_t noise)
{
    const struct anchor *anchor = &anchors->items[at];
    return (at == 0 || anchor[-1].end < anchor->end - noise) &&
           (at + 1 == anchors->count || anchor[1].end > anchor->end + noise);
}

/* Among calls that end together as far as one can tell, the order of their starts decides. */
static size_t keep_order(const struct search *search, size_t i, size_t j, int64_t noise)
{
    const struct anchor *a = &search->ours.items[i], *b = &search->theirs.items[j];
    if (ends_alone(&search->theirs, j, noise))
        return j;
    size_t ours_before = 0, candidates[8], count = 0;
    for (size_t k = first_ending_near(&search->ours, a->end - noise, i);
         k < search->ours.count && search->ours.items[k].end <= a->call->end + noise; k++) {
        const struct anchor *other = &search->ours.items[k];
        if (!calls_look_alike(a->call, other->call) || calls_overlap(a->call, other->call, 0) < 0)
            continue;
        ours_before += other->index < a->index;
        if (++count > COUNT_OF(candidates))
            return j;
    }
    size_t ours_count = count;
    count = 0;
    for (size_t k = first_ending_near(&search->theirs, b->end - noise, j);
         k < search->theirs.count && search->theirs.items[k].end <= b->call->end + noise; k++) {
        const struct anchor *other = &search->theirs.items[k];
        if (!calls_look_alike(a->call, other->call) || calls_overlap(b->call, other->call, 0) < 0)
            continue;
        if (count == ours_count)
            return j;
        candidates[count++] = k;
    }
    for (size_t c = 0; count == ours_count && c < count; c++) {
        size_t theirs_before = 0;
        for (size_t d = 0; d < count; d++)
            theirs_before += search->theirs.items[candidates[d]].index <
                             search->theirs.items[candidates[c]].index;
        if (theirs_before == ours_before && !search->taken[candidates[c]])
            return candidates[c];
    }
    return j;
}

static bool is_same_collective(const struct search *search, size_t i, size_t j, int64_t offset,
                               int64_t noise)
{
    const struct call *a = search->ours.items[i].call, *b = search->theirs.items[j].call;
    int64_t distance = abs64(b->end - offset - a->end), overlap = calls_overlap(a, b, offset);
    if (overlap < -noise)
        return false;
    if (distance <= noise)
        return true;
    /* An end can be late, as on a busy host. Then no other call may fit better, and the two must
     * overlap clearly or end fairly close. */
    size_t rival = nearest_alike(&search->ours, b, b->end - offset, NULL, i);
    bool is_nearest = rival == i || (rival != UNPAIRED &&
                                     calls_overlap(a, search->ours.items[rival].call, 0) > 0);
    return is_nearest && (overlap > noise || distance <= 5 * noise);
}

/* Walks from the seed in one direction, following the offset as the clocks drift. */
static double follow(struct search *search, const struct proposal *proposal, int direction,
                     struct pairing *pairing)
{
    double score = 0;
    int64_t offset = proposal->offset, last_end = search->ours.items[proposal->seed].call->end;
    size_t j = UNPAIRED;
    for (size_t i = proposal->seed - (direction < 0); i < search->ours.count; i += direction) {
        const struct anchor *a = &search->ours.items[i];
        int64_t noise = 4 * proposal->jitter + drift_over(last_end, a->call->end);
        j = nearest_alike(&search->theirs, a->call, a->end + offset, search->taken,
                          j + (j != UNPAIRED) * direction);
        if (j == UNPAIRED || !is_same_collective(search, i, j, offset, noise))
            continue;
        j = keep_order(search, i, j, noise);
        const struct anchor *b = &search->theirs.items[j];
        int64_t residual = b->call->end - offset - a->call->end;
        score += pair_score(search, max64(abs64(residual), proposal->jitter / 2));
        offset += max64(-noise, min64(residual, noise)) / 3;
        last_end = a->call->end;
        search->taken[j] = true;
        pairing->partner[a->index] = b->index;
        pairing->count++;
    }
    return score;
}

/* One offset, followed through all the calls. */
struct hypothesis {
    struct pairing pairing;
    double score;
    double covered;             /* the calls that both windows cover */
    double fit;                 /* the score for each of those, paired or not */
    size_t numbered, same_step; /* pairs with two step numbers, and with equal ones */
};
typedef VEC(struct hypothesis) hypothesis_vec;

static size_t count_within(const anchor_vec *anchors, const anchor_vec *window, int64_t offset)
{
    return first_ending_at(anchors, VEC_LAST(*window).call->end + offset) -
           first_ending_at(anchors, window->items[0].call->end + offset);
}

static void describe_hypothesis(const struct search *search, const struct member_calls *second,
                                struct hypothesis *result)
{
    const struct pairing *pairing = &result->pairing;
    result->covered = fmin((double)count_within(&search->theirs, &search->ours, pairing->offset),
                           (double)count_within(&search->ours, &search->theirs, -pairing->offset));
    result->fit = result->score / fmax(1, fmax(result->covered, (double)pairing->count));
    VEC_EACH (a, search->ours) {
        size_t partner = pairing->partner[a->index];
        int64_t step = partner == UNPAIRED ? UNKNOWN : second->calls.items[partner]->step;
        result->numbered += step != UNKNOWN && a->call->step != UNKNOWN;
        result->same_step += step != UNKNOWN && a->call->step == step;
    }
}

static struct hypothesis follow_both_ways(struct search *search, const struct member_calls *second,
                                          const struct proposal *proposal)
{
    struct hypothesis result = {.pairing = pairing_empty(search->first)};
    struct pairing *pairing = &result.pairing;
    pairing->offset = proposal->offset;
    pairing->jitter = proposal->jitter;
    memset(search->taken, 0, search->theirs.count * sizeof(bool));
    result.score = follow(search, proposal, +1, pairing);
    result.score += follow(search, proposal, -1, pairing);
    describe_hypothesis(search, second, &result);
    return result;
}

static double common_count(const struct hypothesis *a, const struct hypothesis *b)
{
    return fmin((double)a->pairing.count, (double)b->pairing.count);
}

static bool mostly_differ(const struct search *search, const struct hypothesis *a,
                          const struct hypothesis *b)
{
    size_t shared = 0;
    VEC_EACH (anchor, search->ours) {
        size_t partner = a->pairing.partner[anchor->index];
        shared += partner != UNPAIRED && partner == b->pairing.partner[anchor->index];
    }
    return (double)shared * 2 < common_count(a, b);
}

/* A job repeats itself, so an offset of any whole number of steps pairs calls. Only a tighter fit
 * is evidence. */
static bool refutes(const struct hypothesis *a, const struct hypothesis *b)
{
    return common_count(a, b) * (a->fit - b->fit - CHANCE_SCORE_PER_PAIR) > DECISIVE;
}

enum agreement {
    STEPS_AGREE = 1,
    CLOCKS_AGREE = 2
};

static unsigned agreement_of(const struct search *search, const struct hypothesis *hypothesis)
{
    const struct pairing *pairing = &hypothesis->pairing;
    double near = fmin(4 * (double)pairing->jitter + (double)MILLISECOND, search->spacing / 4);
    return (hypothesis->same_step * 2 > hypothesis->numbered ? STEPS_AGREE : 0) |
           ((double)abs64(pairing->offset) <= near ? CLOCKS_AGREE : 0);
}

/* The best hypothesis with these agreements, unless `leader` refutes it. May be NULL. */
static const struct hypothesis *best_with(const struct search *search, const hypothesis_vec *all,
                                          unsigned agreement, const struct hypothesis *leader)
{
    const struct hypothesis *best = NULL;
    VEC_EACH (candidate, *all)
        if ((agreement_of(search, candidate) & agreement) == agreement &&
            candidate->score > (best ? best->score : 0))
            best = candidate;
    /* A hypothesis with few pairs cannot be refuted. So unless it has both agreements and the
     * leader has neither, it must also fit about as well as the leader. */
    bool is_weak = best && leader &&
                   (agreement != (STEPS_AGREE | CLOCKS_AGREE) || agreement_of(search, leader)) &&
                   best->pairing.count * 2 < leader->pairing.count && best->fit < leader->fit - 1;
    if (best && leader &&
        (is_weak || refutes(leader, best) ||
         (double)best->pairing.count < fmin(2, (double)leader->pairing.count)))
        return NULL;
    return best;
}

/* For when neither step numbers nor clocks agree with any hypothesis. Returns false if the ends
 * alone cannot outweigh the step numbers. */
static bool ends_are_decisive(const struct search *search, const hypothesis_vec *all,
                              const struct hypothesis *leader, int64_t *ambiguity)
{
    bool unrefuted_rival = false;
    VEC_EACH (rival, *all) {
        if (rival->pairing.count * 2 < leader->pairing.count ||
            !mostly_differ(search, leader, rival) || refutes(leader, rival))
            continue;
        unrefuted_rival = true;
        if (leader->score - rival->score <
            CLEAR_LEAD + CHANCE_SCORE_PER_PAIR * common_count(leader, rival))
            *ambiguity = max64(*ambiguity, abs64(rival->pairing.offset - leader->pairing.offset));
    }
    bool noisy = !search->first->group->on_device;
    return leader->numbered == 0 || !(unrefuted_rival || noisy);
}

/* Step numbers and clocks are usually right, and each is believed unless the ends refute it.
 * NULL if nothing is to be believed, as when the windows share no step. */
static const struct hypothesis *choose(const struct search *search, const hypothesis_vec *all,
                                       int64_t *ambiguity)
{
    const struct hypothesis *leader = best_with(search, all, 0, NULL);
    if (!leader)
        return NULL;
    const struct hypothesis *both = best_with(search, all, STEPS_AGREE | CLOCKS_AGREE, leader);
    const struct hypothesis *by_steps = best_with(search, all, STEPS_AGREE, leader);
    const struct hypothesis *by_clocks = best_with(search, all, CLOCKS_AGREE, leader);
    if (both)
        return both;
    if (by_steps && by_clocks && by_clocks->pairing.count * 2 > by_steps->pairing.count &&
        mostly_differ(search, by_steps, by_clocks)) {
        double lead = common_count(by_steps, by_clocks) * (by_clocks->fit - by_steps->fit);
        if (fabs(lead) < DECISIVE)
            *ambiguity = abs64(by_steps->pairing.offset - by_clocks->pairing.offset);
        return lead > DECISIVE ? by_clocks : by_steps;
    }
    if (by_steps || by_clocks)
        return by_steps ? by_steps : by_clocks;
    return ends_are_decisive(search, all, leader, ambiguity) ? leader : NULL;
}

static hypothesis_vec follow_proposals(struct search *search, const struct member_calls *second)
{
    /* In sixteenths of the calls, spread so that windows which overlap in part get a seed too. */
    static const size_t seed_places[SEEDS] = {8, 1, 15, 5, 11, 0, 16, 3};

    size_t most_pairs = 0;
    hypothesis_vec all = {0};
    for (size_t s = 0; s < SEEDS; s++) {
        if (s >= MIN_SEEDS && most_pairs * 10 >= search->ours.count * 9)
            break;
        proposal_vec proposals = {0};
        propose(search, (search->ours.count - 1) * seed_places[s] / 16, &proposals);
        VEC_EACH (proposal, proposals) {
            VEC_PUSH(all, follow_both_ways(search, second, proposal));
            most_pairs = (size_t)max64((int64_t)most_pairs, (int64_t)VEC_LAST(all).pairing.count);
        }
        VEC_FREE(proposals);
    }
    return all;
}

/* The calls of one step, from `first` on. */
static size_t count_in_step(const struct member_calls *member, size_t first)
{
    size_t end = first;
    while (end < member->calls.count &&
           member->calls.items[end]->step == member->calls.items[first]->step)
        end++;
    return end - first;
}

/* Pairs the calls in their order, if both ranks made the same ones in every step that both have. */
static bool pair_in_order(const struct member_calls *first, const struct member_calls *second,
                          struct pairing *pairing)
{
    for (size_t i = 0, j = 0; i < first->calls.count && j < second->calls.count;) {
        int order = COMPARE(first->calls.items[i]->step, second->calls.items[j]->step);
        size_t ours = order <= 0 ? count_in_step(first, i) : 0;
        size_t theirs = order >= 0 ? count_in_step(second, j) : 0;
        for (size_t k = 0; order == 0 && k < ours; k++) {
            if (ours != theirs ||
                !calls_look_alike(first->calls.items[i + k], second->calls.items[j + k]))
                return false;
            pairing->partner[i + k] = j + k;
            pairing->count++;
        }
        i += ours;
        j += theirs;
    }
    return pairing->count >= MIN_IN_ORDER &&
           pairing_count_contradictions(first, second, pairing) * RARELY <= pairing->count;
}

/* Has no pairs if the order does not fit. */
static struct hypothesis follow_order(const struct search *search,
                                      const struct member_calls *second)
{
    struct hypothesis result = {.pairing = pairing_empty(search->first)};
    struct pairing *pairing = &result.pairing;
    bool fits = pair_in_order(search->first, second, pairing);
    pairing->jitter = max64(pairing->jitter, search->resolution);
    pairing->count = 0;
    VEC_EACH (anchor, search->ours) {
        size_t partner = fits ? pairing->partner[anchor->index] : UNPAIRED;
        if (partner == UNPAIRED)
            continue;
        int64_t distance = second->calls.items[partner]->end - anchor->call->end;
        int64_t residual = pairing->count ? distance - pairing->offset : 0;
        pairing->offset = pairing->count++ ? pairing->offset + residual / 3 : distance;
        result.score += pair_score(search, max64(abs64(residual), pairing->jitter / 2));
    }
    if (pairing->count)
        describe_hypothesis(search, second, &result);
    return result;
}

/* Whether it pairs less than the order does, with no difference in the windows to account for it.
 */
static bool leaves_calls_over(const struct search *search, const struct hypothesis *hypothesis)
{
    return agreement_of(search, hypothesis) & STEPS_AGREE ||
           (double)hypothesis->pairing.count < (1 - 1.0 / RARELY) * hypothesis->covered;
}

/* Loose ends, as all-to-alls have, line up by chance at many offsets, and hardly better at the
 * right one. But only that gives every call a partner. So where the order fits, it replaces the
 * hypotheses that leave calls over, unless their ends are far tighter. */
static void try_order(const struct search *search, const struct member_calls *second,
                      hypothesis_vec *all)
{
    struct hypothesis in_order = follow_order(search, second);
    const struct hypothesis *leader = best_with(search, all, 0, NULL);
    if (in_order.pairing.count == 0 ||
        (leader && mostly_differ(search, leader, &in_order) && refutes(leader, &in_order) &&
         (!leaves_calls_over(search, leader) ||
          leader->pairing.jitter < in_order.pairing.jitter / FAR_TIGHTER))) {
        free(in_order.pairing.partner);
        return;
    }
    size_t kept = 0;
    VEC_EACH (rival, *all) {
        if (leaves_calls_over(search, rival))
            free(rival->pairing.partner);
        else
            all->items[kept++] = *rival;
    }
    all->count = kept;
    VEC_PUSH(*all, in_order);
}

static bool has_alltoall(const struct member_calls *member)
{
    VEC_EACH (call, member->calls)
        if ((*call)->op == OP_ALLTOALL)
            return true;
    return false;
}

struct pairing pair_by_time(const struct member_calls *first, const struct member_calls *second)
{
    struct search search = {.first = first,
                            .ours = anchors_of(first),
                            .theirs = anchors_of(second),
                            .resolution = first->group->on_device ? DEVICE_END_RESOLUTION
                                                                  : HOST_END_RESOLUTION,
                            .taken = xcalloc(second->calls.count, sizeof(bool))};
    hypothesis_vec all = {0};
    if (search.ours.count && search.theirs.count) {
        search.spacing =
            (double)(VEC_LAST(search.ours).call->end - first->calls.items[0]->start + 1) /
            (double)search.ours.count;
        all = follow_proposals(&search, second);
        if (first->group->on_device && has_alltoall(first))
            try_order(&search, second, &all);
    }
    int64_t ambiguity = 0;
    const struct hypothesis *chosen = choose(&search, &all, &ambiguity);
    struct pairing pairing = chosen ? chosen->pairing : pairing_empty(first);
    pairing.ambiguity = chosen ? ambiguity : 0;
    VEC_EACH (hypothesis, all)
        if (hypothesis != chosen)
            free(hypothesis->pairing.partner);
    VEC_FREE(all);
    free(search.taken);
    VEC_FREE(search.ours);
    VEC_FREE(search.theirs);
    return pairing;
}
