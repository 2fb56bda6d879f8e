/* Decides which findings are told: those that window after window shows, until they have been
 * absent for a while. */
#pragma once

#include "watch/state.h"

enum scale {
    SCALE_SHORT,
    SCALE_LONG,
    SCALE_COUNT
};

/* The record of one kind of finding, at one rank or for the whole job. */
struct lead {
    int topic, rank; /* -1 for the job */
    int points[SCALE_COUNT], misses[SCALE_COUNT];
    bool holds[SCALE_COUNT]; /* it is confirmed at that scale */
    bool is_plain;           /* the last short window that showed it gave it the most points */
    bool was_plain;          /* one has, since it was last cleared */
    bool is_seen;            /* in the window at hand */
    int other_kinds;         /* long windows in a row that showed the rank late in the other way */
    int confirmations;
};

struct confirmer { /* all zeroes to start with */
    VEC(struct lead) leads;
    enum verdict candidate;
    size_t agreeing;      /* windows in a row with that verdict */
    enum verdict verdict; /* as far as no rank is named */
    size_t windows;       /* short ones so far; its user counts them */
};

/* Takes a window's findings, and brings the state's up to date. `report` is the window's JSON, if
 * it names a rank. With `is_only_look`, no more windows will come, and it is believed as a report
 * is. */
void confirm_window(struct confirmer *confirmer, struct watch_state *state,
                    const struct analysis *analysis, const cJSON *report, enum scale scale,
                    bool is_only_look);

/* Whether one more window could confirm a large finding. */
bool confirm_is_urgent(const struct confirmer *confirmer);

/* Drops all findings and leads, with no event. */
void confirm_forget(struct confirmer *confirmer, struct watch_state *state);
