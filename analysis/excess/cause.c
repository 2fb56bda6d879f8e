#include "analysis/excess/cause.h"

#include <math.h>

#define MAX_EVIDENCE 3
/* A step is an outlier if it exceeds the usual late step by this many times `candidate.level`. */
#define FAR_LONGER 6
#define NOTICEABLY_SLOWER 1.05
#define DOMINANT_SHARE 0.7
#define WORTH_SHOWING 0.05 /* of the excess */
/* Work that is larger by some share may take up to this many times that share longer. */
#define GROWTH_ALLOWANCE 2.0
#define MAX_GROWTH 8.0 /* a larger size ratio counts only if the time grew as much */

const char *cause_name(enum cause cause)
{
    static const char *const names[] = {CAUSES(AS_NAME)};
    return names[cause];
}

const char *cause_detail_name(enum cause_detail detail)
{
    static const char *const names[] = {CAUSE_DETAILS(AS_NAME)};
    return names[detail];
}

/* The candidate and the median of its peers, in its late steps. */
struct contrast {
    enum granularity granularity;
    bool sees_loader, sees_copies;
    struct names names;
    profile own, peers;
    double own_parts[PART_COUNT], peer_parts[PART_COUNT];
    double own_kinds[TOTAL_KIND_COUNT], peer_kinds[TOTAL_KIND_COUNT];
};

static struct breakdown mean_breakdown(const struct step_set *set, int rank_index,
                                       const index_vec *steps)
{
    struct breakdown mean = {0};
    size_t count = 0;
    VEC_EACH (step, *steps) {
        if (step_set_is_comparable(set, rank_index, *step)) {
            breakdown_add(&mean, &set->cells[step_set_index(set, rank_index, *step)]);
            count++;
        }
    }
    breakdown_divide(&mean, count);
    return mean;
}

/* Its late steps, without any in which another, far longer delay came on top. */
static index_vec typical_steps(const struct step_set *set, const struct candidate *candidate)
{
    int64_vec times = {0};
    index_vec steps = {0};
    VEC_EACH (step, candidate->steps)
        VEC_PUSH(times, breakdown_own_time(
                            &set->cells[step_set_index(set, candidate->rank_index, *step)]));
    int64_t usual = median64(times.items, times.count);
    bool has_level = set->slices_are_steps && !candidate->by_host;
    VEC_EACH (step, candidate->steps)
        if (!has_level ||
            (breakdown_own_time(&set->cells[step_set_index(set, candidate->rank_index, *step)]) -
             usual) /
                    FAR_LONGER <=
                candidate->level)
            VEC_PUSH(steps, *step);
    VEC_FREE(times);
    return steps;
}

static void contrast_make(struct contrast *contrast, const struct step_set *set,
                          const struct candidate *candidate, const int_vec *peers,
                          bool with_earlier_host)
{
    const struct rank_summary *ranks = set->alignment->job->ranks.items;
    const struct activity *activity = &ranks[candidate->rank_index].activity;
    /* Such a rank gets its input from the stage before it. */
    bool is_later_stage =
        set->peers.is_pipeline && !peers_sends_first(&ranks[candidate->rank_index]);
    index_vec typical = typical_steps(set, candidate), *steps = &typical;
    index_vec on_host = {0};
    VEC_EACH (step, typical)
        VEC_PUSH(on_host, *step - (with_earlier_host && *step > 0));
    *contrast = (struct contrast){.granularity = activity->granularity,
                                  .sees_loader = activity->input.count || is_later_stage,
                                  .sees_copies = activity->copies.count};
    contrast->own = profile_of(&contrast->names, &ranks[candidate->rank_index], set->table,
                               candidate->rank_index, &on_host);
    profile *profiles = xcalloc(peers->count, sizeof *profiles);
    int64_t *parts = xcalloc(PART_COUNT * peers->count, sizeof *parts);
    for (size_t i = 0; i < peers->count; i++) {
        int peer = peers->items[i];
        struct breakdown mean = mean_breakdown(set, peer, steps);
        profiles[i] = profile_of(&contrast->names, &ranks[peer], set->table, peer, &on_host);
        for (int part = 0; part < PART_COUNT; part++)
            parts[part * peers->count + i] = mean.parts[part];
    }
    contrast->peers = profile_median(profiles, peers->count, names_count(&contrast->names));
    struct breakdown own = mean_breakdown(set, candidate->rank_index, steps);
    for (int part = 0; part < PART_COUNT; part++) {
        contrast->own_parts[part] = (double)own.parts[part];
        contrast->peer_parts[part] = (double)median64(parts + part * peers->count, peers->count);
    }
    for (size_t name = 0; name < names_count(&contrast->names); name++) {
        enum total_kind kind = profile_kind(&contrast->names, name);
        contrast->own_kinds[kind] += profile_get(&contrast->own, name).time;
        contrast->peer_kinds[kind] += profile_get(&contrast->peers, name).time;
    }
    VEC_FREE(typical);
    VEC_FREE(on_host);
    free(profiles);
    free(parts);
}

static double part_excess(const struct contrast *contrast, enum part part)
{
    return contrast->own_parts[part] - contrast->peer_parts[part];
}

static double kind_excess(const struct contrast *contrast, enum total_kind kind)
{
    return contrast->own_kinds[kind] - contrast->peer_kinds[kind];
}

/* How much more there is of one kind of work, as a share of the peers'. */
struct growth {
    double in_count, in_size; /* weighted by time */
    double in_launches;
    bool sizes_known;
};

static struct growth growth_of(const struct contrast *contrast, enum total_kind kind)
{
    double more = 0, larger = 0, sized_time = 0, own_count = 0, peer_count = 0;
    for (size_t name = 0; name < names_count(&contrast->names); name++) {
        if (profile_kind(&contrast->names, name) != kind)
            continue;
        struct evidence both = {.own = profile_get(&contrast->own, name),
                                .other = profile_get(&contrast->peers, name)};
        double ratio = evidence_size_ratio(&both);
        /* What the peers do not run at all counts with its own time. */
        more += both.other.count > 0 ? both.other.time * (both.own.count / both.other.count - 1)
                                     : both.own.time;
        larger +=
            isnan(ratio)
                ? 0
                : both.other.time *
                      (fmin(ratio, fmax(MAX_GROWTH, both.own.time / fmax(both.other.time, 1))) - 1);
        sized_time += isnan(ratio) ? 0 : both.other.time;
        own_count += both.own.count;
        peer_count += both.other.count;
    }
    return (struct growth){more / fmax(contrast->peer_kinds[kind], 1), larger / fmax(sized_time, 1),
                           peer_count > 0 ? own_count / peer_count - 1 : 0, sized_time > 0};
}

/* Attributes the excess in compute to more work, slower work, or time off the CPU. */
static enum cause_detail attribute_work(const struct contrast *contrast, double *shares)
{
    bool on_gpu = contrast->granularity == GRANULARITY_KERNELS;
    struct growth growth = growth_of(contrast, on_gpu ? TOTAL_KERNEL : TOTAL_OPERATOR);
    /* Some kernels have one grid for any size, which then shows in the operators' shapes. */
    struct growth shapes = growth_of(contrast, TOTAL_OPERATOR);
    double larger = fmax(growth.in_size, shapes.in_size),
           usual = contrast->peer_parts[PART_COMPUTE];
    double explained = GROWTH_ALLOWANCE * usual * fmax(growth.in_count + larger, 0);
    double compute = fmax(part_excess(contrast, PART_COMPUTE), 0);
    if (explained * 2 >= compute) {
        /* Where launching is the limit, more launches leave more idle time. */
        double launching =
            fmin(fmax(shares[CAUSE_HOST], 0), GROWTH_ALLOWANCE * fmax(growth.in_launches, 0) *
                                                  (usual + contrast->peer_parts[PART_IDLE]));
        shares[CAUSE_WORKLOAD] = compute + launching;
        shares[CAUSE_HOST] -= launching;
        return larger > growth.in_count ? WORK_LARGER : WORK_MORE;
    }
    double off_cpu = fmin(fmax(kind_excess(contrast, TOTAL_OFF_CPU), 0), compute);
    shares[CAUSE_COMPUTE] = compute - off_cpu;
    shares[CAUSE_HOST] += off_cpu;
    return growth.sizes_known || shapes.sizes_known ? DETAIL_NONE : COMPUTE_SIZES_UNKNOWN;
}

static struct diagnosis choose(const struct contrast *contrast, double host_excess, double on_host)
{
    double shares[CAUSE_COUNT] = {0};
    /* A host that runs ahead leaves the device idle later than it was itself held up. */
    double stalled =
        fmax(part_excess(contrast, PART_INPUT) + part_excess(contrast, PART_IDLE), host_excess);
    shares[CAUSE_INPUT] = fmin(stalled, fmax(kind_excess(contrast, TOTAL_INPUT), 0));
    /* If all hosts are slow, the peers' idle time looks like waiting. */
    if (on_host > 0 && shares[CAUSE_INPUT] >= DOMINANT_SHARE * on_host)
        shares[CAUSE_INPUT] = stalled;
    shares[CAUSE_HOST] = stalled - shares[CAUSE_INPUT];
    shares[CAUSE_MEMCPY] = part_excess(contrast, PART_COPIES);
    /* At light detail copies have only totals, and their time counts as idle. */
    if (!contrast->sees_copies) {
        shares[CAUSE_MEMCPY] = fmin(shares[CAUSE_HOST], fmax(kind_excess(contrast, TOTAL_COPY), 0));
        shares[CAUSE_HOST] -= shares[CAUSE_MEMCPY];
    }
    enum cause_detail detail = attribute_work(contrast, shares);
    enum cause cause = CAUSE_UNKNOWN;
    for (enum cause each = 0; each < CAUSE_COUNT; each++)
        cause = shares[each] > shares[cause] ? each : cause;
    struct diagnosis diagnosis = {
        cause, .detail = cause == CAUSE_COMPUTE || cause == CAUSE_WORKLOAD ? detail : DETAIL_NONE};
    for (enum cause each = 0; each < CAUSE_COUNT; each++)
        if (each != cause && shares[each] > fmax(shares[cause] / 2, shares[diagnosis.second_cause]))
            diagnosis.second_cause = each;
    diagnosis.second_excess = (int64_t)fmin(shares[diagnosis.second_cause], (double)MAX_TIME);
    return diagnosis;
}

static bool shows(enum cause cause, enum total_kind kind, enum granularity granularity)
{
    bool is_work = kind == (granularity == GRANULARITY_KERNELS ? TOTAL_KERNEL : TOTAL_OPERATOR);
    return cause == CAUSE_INPUT    ? kind == TOTAL_INPUT
           : cause == CAUSE_MEMCPY ? kind == TOTAL_COPY
           : cause == CAUSE_HOST
               ? !is_work && kind != TOTAL_COPY && kind != TOTAL_INPUT && kind != TOTAL_SYNC
               : is_work && cause != CAUSE_UNKNOWN;
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct evidence *left = a, *right = b;
    int order = COMPARE(right->own.time - right->other.time, left->own.time - left->other.time);
    return order ? order : strcmp(left->name, right->name);
}

static void gather_evidence(struct diagnosis *diagnosis, const struct contrast *contrast)
{
    double least = WORTH_SHOWING * fmax((double)(diagnosis->own - diagnosis->peers), 1);
    for (size_t name = 0; name < names_count(&contrast->names); name++)
        if (shows(diagnosis->cause, profile_kind(&contrast->names, name), contrast->granularity) &&
            profile_get(&contrast->own, name).time - profile_get(&contrast->peers, name).time >
                least)
            VEC_PUSH(diagnosis->evidence,
                     evidence_of(&contrast->names, name, &contrast->own, &contrast->peers));
    VEC_SORT(diagnosis->evidence, by_falling_excess);
    while (diagnosis->evidence.count > MAX_EVIDENCE)
        free(diagnosis->evidence.items[--diagnosis->evidence.count].name);
}

static enum cause_detail kind_of_host_delay(const struct contrast *contrast, double excess)
{
    double slower = 0, all = 0, spread = 0;
    for (size_t name = 0; name < names_count(&contrast->names); name++) {
        double own = profile_get(&contrast->own, name).time,
               usual = profile_get(&contrast->peers, name).time;
        if (!shows(CAUSE_HOST, profile_kind(&contrast->names, name), contrast->granularity) ||
            usual <= 0)
            continue;
        all++;
        slower += own > NOTICEABLY_SLOWER * usual;
        spread += own - usual;
    }
    if (kind_excess(contrast, TOTAL_GC) * 2 > excess)
        return HOST_GC;
    if (contrast->granularity == GRANULARITY_KERNELS && all > 2 && slower > DOMINANT_SHARE * all &&
        spread * 4 > excess)
        return HOST_SLOW;
    return contrast->sees_loader ? HOST_PAUSE : HOST_OR_LOADER;
}

static void set_figures(struct diagnosis *diagnosis, double own, double peers)
{
    diagnosis->own = (int64_t)fmin(own, (double)MAX_TIME);
    diagnosis->peers = (int64_t)fmin(peers, (double)MAX_TIME);
}

static void describe(struct diagnosis *diagnosis, const struct contrast *contrast,
                     double host_excess)
{
    const double *own = contrast->own_kinds, *peers = contrast->peer_kinds;
    enum part part = diagnosis->cause == CAUSE_MEMCPY ? PART_COPIES : PART_COMPUTE;
    if (diagnosis->cause == CAUSE_INPUT) {
        set_figures(diagnosis, own[TOTAL_INPUT], peers[TOTAL_INPUT]);
    } else if (diagnosis->cause == CAUSE_MEMCPY && !contrast->sees_copies) {
        set_figures(diagnosis, own[TOTAL_COPY], peers[TOTAL_COPY]);
    } else if (diagnosis->cause != CAUSE_HOST) {
        set_figures(diagnosis, contrast->own_parts[part], contrast->peer_parts[part]);
    } else {
        double usual = contrast->peer_parts[PART_IDLE] + contrast->peer_parts[PART_INPUT] +
                       peers[TOTAL_OFF_CPU];
        set_figures(diagnosis,
                    fmax(contrast->own_parts[PART_IDLE] + contrast->own_parts[PART_INPUT] +
                             own[TOTAL_OFF_CPU],
                         usual + host_excess),
                    usual);
        diagnosis->detail =
            kind_of_host_delay(contrast, (double)(diagnosis->own - diagnosis->peers));
    }
    if (diagnosis->detail == HOST_GC)
        set_figures(diagnosis, own[TOTAL_GC], peers[TOTAL_GC]);
}

/* A file with no phases shows only the time between calls, and one of a GPU job with no kernels
 * only the host. Either may have a span, such as a checkpoint, that covers the delay. */
static bool can_tell(const struct rank_summary *summary, const struct contrast *contrast,
                     const struct diagnosis *diagnosis)
{
    bool lacks_kernels = false;
    VEC_EACH (group, summary->groups)
        lacks_kernels |= group->on_device && summary->activity.granularity != GRANULARITY_KERNELS;
    bool is_in_span =
        diagnosis->cause == CAUSE_HOST &&
        kind_excess(contrast, TOTAL_SPAN) * 2 > (double)(diagnosis->own - diagnosis->peers);
    return diagnosis->cause == CAUSE_INPUT || diagnosis->detail == HOST_GC || is_in_span ||
           (summary->activity.granularity != GRANULARITY_CALLS && !lacks_kernels);
}

static struct diagnosis diagnose(const struct step_set *set, const struct candidate *candidate,
                                 const candidate_vec *candidates, bool with_earlier_host)
{
    struct contrast contrast;
    bool *is_candidate = candidates_in_scope(candidates, set, candidate->scope);
    int_vec peers =
        peers_baseline(&set->peers, candidate->scope, candidate->rank_index, is_candidate);
    free(is_candidate);
    contrast_make(&contrast, set, candidate, &peers, with_earlier_host);
    /* A host that waits, unrecorded, for its own slow device seems slower by just as much. */
    double host_excess =
        candidate->by_host
            ? (double)candidate->excess / (double)candidate->steps.count -
                  fmax(part_excess(&contrast, PART_COMPUTE) + part_excess(&contrast, PART_COPIES),
                       0)
            : 0;
    /* With under three steps the loader is blamed for its own extra time only, and not for all of
     * the host's excess. */
    struct diagnosis diagnosis =
        choose(&contrast, host_excess, set->slices_are_steps ? (double)candidate->on_host : 0);
    describe(&diagnosis, &contrast, host_excess);
    if (!peers.count || !can_tell(&set->alignment->job->ranks.items[candidate->rank_index],
                                  &contrast, &diagnosis)) {
        diagnosis = (struct diagnosis){CAUSE_UNKNOWN, .detail = DETAIL_NONE};
        describe(&diagnosis, &contrast, 0);
    }
    gather_evidence(&diagnosis, &contrast);
    names_free(&contrast.names);
    VEC_FREE(contrast.own);
    VEC_FREE(contrast.peers);
    VEC_FREE(peers);
    return diagnosis;
}

static bool is_unexplained_pause(const struct diagnosis *diagnosis)
{
    double shown = 0;
    VEC_EACH (item, diagnosis->evidence)
        shown += item->own.time - item->other.time;
    return diagnosis->cause == CAUSE_HOST &&
           2 * shown < (double)(diagnosis->own - diagnosis->peers);
}

/* What a host does at the end of a step, as saving, can idle its device only in the next. */
struct diagnosis cause_find(const struct step_set *set, const struct candidate *candidate,
                            const candidate_vec *candidates)
{
    struct diagnosis first = diagnose(set, candidate, candidates, false);
    if (!is_unexplained_pause(&first) || candidate->timing.pattern == PATTERN_THROUGHOUT ||
        !set->slices_are_steps)
        return first;
    struct diagnosis second = diagnose(set, candidate, candidates, true);
    bool is_better = second.cause == CAUSE_HOST && !is_unexplained_pause(&second);
    evidence_free(is_better ? &first.evidence : &second.evidence);
    return is_better ? second : first;
}

/* Activation checkpointing runs in every step, so it is no pause. */
enum cause cause_of_pause(enum cause cause, const evidence_vec *evidence)
{
    static const char *const words[] = {"checkpoint", "ckpt", "save", "state_dict"};
    for (size_t i = 0; evidence->count && i < COUNT_OF(words); i++)
        if (evidence->items->kind != TOTAL_KERNEL && strcasestr(evidence->items->name, words[i]))
            return CAUSE_CHECKPOINT;
    return cause;
}
