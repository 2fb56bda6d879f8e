/* What a later part of a recording tells of the earlier ones, which may be deleted. The text of
 * both records is other records, encoded as in a chunk that has the outer one's time. The rules of
 * rank_format.h hold. */
#pragma once

#include "trace/format/rank_format.h"

/* RECORD_CARRIED holds copies of the records that are still in force. Only a reader that starts
 * with this part takes them. */
enum {
    CARRIED_PROGRESS, /* when a call, step or kernel last ended; 0 if none has */
    CARRIED_FIELDS
};
#define MOST_CARRIED_RECORDS (1 << 17)

/* The RECORD_HISTORY of a part together sum up the run until that part. Each holds periods. */
enum {
    HISTORY_GOES_ON,  /* 0 in the first of a part */
    HISTORY_OF_STEPS, /* or else of the times from one call's end to the next */
    HISTORY_FIELDS
};

/* Without steps, a period's position is the number of the tick in which it ends. */
#define HISTORY_TICK_US 100000

/* A period is one step or several neighbours. Its record has kind 0, and times in microseconds. */
enum {
    PERIOD_POSITION, /* its first step's number */
    PERIOD_GAP,      /* from the end of the one before, or else from the outer record's time */
    PERIOD_LENGTH,   /* of its steps together */
    PERIOD_IN_CALLS,
    PERIOD_INPUT,
    PERIOD_GC,
    PERIOD_PAUSED,  /* in checkpoints, evaluation and compiling */
    PERIOD_UNTIMED, /* the length of those steps whose time in calls is not known */
    SINGLE_STEP_FIELDS,
    PERIOD_COUNT = SINGLE_STEP_FIELDS, /* 0 stands for 1 */
    PERIOD_BETWEEN,                    /* the time between its steps */
    PERIOD_LONGEST,                    /* 0 if the steps' own records were lost */
    PERIOD_LONGEST_AT,                 /* that step's position, less the first's */
    PERIOD_LONGEST_IN_CALLS,           /* -1 if unknown */
    PERIOD_LONGEST_PAUSED,
    PERIOD_FIELDS
};
