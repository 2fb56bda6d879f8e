/* Reads how a rank joined others and how it ended, into its final state. */
#pragma once

#include "trace/ddpt/rank_events.h"

struct entered_setup {
    int64_t call;
    struct open_setup setup;
};

struct rank_life { /* set `events`; the rest starts as zeroes */
    struct rank_events *events;
    bool is_starting;     /* by its identity */
    bool is_joining;      /* its last SETUP_JOIN has not succeeded */
    int64_t window_start; /* what came before is not drawn */
    int64_t last_step;    /* when it began, or 0 */
    struct names calls, keys;
    int64_vec key_counts;
    VEC(struct entered_setup) open; /* outermost first */
    struct open_setup failed;
};

/* Takes the kinds of rank_format_life.h, and RECORD_END. */
void rank_life_take(struct rank_life *life, const struct record *record);

/* Completes the summary's final state. More records may follow. */
void rank_life_finish(struct rank_life *life, string_vec *warnings);
void rank_life_free(struct rank_life *life);
