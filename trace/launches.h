/* Ties kernels and copies to their launches, while a file is being summed up. */
#pragma once

#include "trace/stretch.h"
#include "trace/summary.h"

/* From a launch call's start to its kernel's, at the very least. */
#define LAUNCH_LATENCY (5 * MICROSECOND)

/* The name of a span that goes into no total. Its time is still taken off the span around it. */
#define WAITING UINT32_MAX

struct kept_event {
    int64_t start, end;
    int64_t correlation;
    uint32_t track, name;
    float log_size;         /* 0 if unknown */
    uint32_t launch_plus_1; /* on the device; set by launches_tie */
};
typedef VEC(struct kept_event) kept_event_vec;

struct launches {
    kept_event_vec calls, device;
    kept_event_vec unlaunched_calls; /* of communication; only a start and a correlation */
    int64_vec call_ends; /* of communication on the device, sorted; set by launches_tie */

    /* Of the whole file. */
    size_t all_calls, all_device;
    size_t sampled, lost;      /* of what the device ran */
    int64_t first_correlation; /* of the calls; INT64_MAX if there are none */
    struct interval span;      /* of the starts of those that are not guessed */
    bool has_guesses;          /* from the start, apart from those of launches_fill_lost */
};

static inline struct launches launches_empty(void)
{
    return (struct launches){.first_correlation = INT64_MAX, .span = NO_INTERVAL};
}

/* Whether the window opened after that launch. */
static inline bool launches_all_follow(const struct launches *launches, int64_t correlation)
{
    return correlation && launches->first_correlation != INT64_MAX &&
           correlation <= launches->first_correlation;
}

/* Sort first. NULL if there is no such launch. */
void launches_sort(struct launches *launches);
const struct kept_event *launches_find(const struct launches *launches, int64_t correlation);

/* Whether over 1% of what the device ran has no launch, apart from what came before the first.
 * Count those of each stretch first. */
void launches_count_lost(struct launches *launches, const struct stretch *stretch);
bool launches_are_lacking(const struct launches *launches);

/* Adds one of no length. */
void launches_add_guess(struct launches *launches, int64_t correlation, int64_t time);

static inline bool launch_is_guessed(const struct kept_event *launch)
{
    return launch->name == WAITING;
}

void launches_tie(struct launches *launches, const struct rank_summary *summary);
void launches_free(struct launches *launches);

/* The rest need launches_tie, and the summary's sets of intervals normal. */

static inline const struct kept_event *launch_of(const struct launches *launches,
                                                 const struct kept_event *entry)
{
    return entry->launch_plus_1 ? &launches->calls.items[entry->launch_plus_1 - 1] : NULL;
}

/* Whether nothing on the device can have held up what starts at `start`, so that it had only just
 * been launched. */
bool launches_is_prompt(const struct launches *launches, const struct rank_summary *summary,
                        int64_t start);

/* Moves back the guesses, and the calls' issues, that come later than what they launched. */
void launches_keep_before_starts(struct launches *launches, struct rank_summary *summary);

/* Guesses the launch of each kernel or call whose own is lost from among the others. */
void launches_fill_lost(struct launches *launches, struct rank_summary *summary);
