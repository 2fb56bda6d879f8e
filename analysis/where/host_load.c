#include "analysis/where/host_load.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

const char *host_load_name(enum host_load_kind kind)
{
    static const char *const names[] = {HOST_LOADS(AS_NAME)};
    return names[kind];
}

const char *load_judgement_name(enum load_judgement judgement)
{
    static const char *const names[] = {LOAD_JUDGEMENTS(AS_NAME)};
    return names[judgement];
}

static double add_known(double sum, double more)
{
    return isnan(more) ? sum : isnan(sum) ? more : sum + more;
}

static double rise_in(const struct side_rank *rank, enum host_counter counter, int64_t margin)
{
    interval_set spans = {0};
    VEC_EACH (span, rank->steps)
        intervals_add(&spans, span->start - margin, span->end + margin);
    intervals_normalise(&spans);
    double rise = NAN;
    VEC_EACH (span, spans)
        rise = add_known(rise, host_readings_rise(&rank->summary->host_readings, counter, *span));
    VEC_FREE(spans);
    return rise;
}

static double rise_per_step(const struct time_side *side, enum host_counter counter, int64_t margin)
{
    double rise = NAN, known = 0;
    VEC_EACH (rank, side->ranks) {
        double own = rise_in(rank, counter, margin);
        rise = add_known(rise, own);
        known += !isnan(own);
    }
    return rise * (double)side->ranks.count / fmax(known * (double)side->step_count, 1);
}

static struct load judge(const struct time_side sides[BOTH_SIDES], enum host_counter counter,
                         double excess)
{
    struct load load = {.value = {rise_per_step(&sides[SIDE_OWN], counter, 0),
                                  rise_per_step(&sides[SIDE_USUAL], counter, 0)}};
    double cost = counter == HOST_MAJOR_FAULTS ? SLOWEST_MAJOR_FAULT : 1;
    double expected = sides[SIDE_USUAL].ranks.count ? load.value[SIDE_USUAL] : 0;
    /* Where all share too few cores, a rank that has more to do also waits for one more. */
    if (counter == HOST_RUN_DELAY && expected > 0)
        expected *= fmax(rise_per_step(&sides[SIDE_OWN], HOST_RUNNING, 0) /
                             fmax(rise_per_step(&sides[SIDE_USUAL], HOST_RUNNING, 0), 1),
                         1);
    /* A brief pause is smeared over the readings around it. */
    double at_most = rise_per_step(&sides[SIDE_OWN], counter, HOST_READING_GAP);
    bool is_seen = counter != HOST_IO_WAIT ||
                   excess * (double)sides[SIDE_OWN].step_count >= MIN_TIME_FOR_IO_WAIT;
    if (cost * (load.value[SIDE_OWN] - expected) >= EXPLAINING_SHARE * excess && is_seen)
        load.judgement = LOAD_EXPLAINS;
    else if (cost * at_most < RULED_OUT_SHARE * excess && is_seen)
        load.judgement = LOAD_RULED_OUT;
    return load;
}

struct host_load host_load_judge(const struct time_side sides[BOTH_SIDES], double excess)
{
    static const enum host_counter counters[] = {[LOAD_THROTTLING] = HOST_THROTTLED,
                                                 [LOAD_RUN_QUEUE] = HOST_RUN_DELAY,
                                                 [LOAD_PAGING] = HOST_MAJOR_FAULTS,
                                                 [LOAD_IO] = HOST_IO_WAIT};
    struct host_load host = {0};
    for (enum host_load_kind kind = 0; excess > 0 && kind < HOST_LOAD_COUNT; kind++) {
        host.loads[kind] = judge(sides, counters[kind], excess);
        host.is_judged |= !isnan(host.loads[kind].value[SIDE_OWN]);
    }
    /* Most faults are far quicker than the slowest, so the wait for them must show too. */
    if (host.loads[LOAD_PAGING].judgement == LOAD_EXPLAINS &&
        host.loads[LOAD_IO].judgement != LOAD_EXPLAINS)
        host.loads[LOAD_PAGING].judgement = LOAD_OPEN;
    return host;
}

enum host_load_kind host_load_cause(const struct host_load *load)
{
    enum host_load_kind kind = 0;
    while (kind < HOST_LOAD_COUNT && load->loads[kind].judgement != LOAD_EXPLAINS)
        kind++;
    return kind;
}

struct network_load network_load_of(const struct time_side *side)
{
    struct network_load load = {0};
    VEC_EACH (rank, side->ranks) {
        double segments = rise_in(rank, HOST_TCP_SEGMENTS, 0);
        double share = rise_in(rank, HOST_TCP_RETRANSMITS, 0) / fmax(segments, 1);
        double errors = rise_in(rank, HOST_LINK_ERRORS, 0);
        if (segments >= MIN_TCP_SEGMENTS && share >= load.retransmitted) {
            load.retransmitter = rank->summary;
            load.retransmitted = share;
        }
        if (errors >= load.link_errors) {
            load.with_errors = rank->summary;
            load.link_errors = errors;
        }
    }
    return load;
}
