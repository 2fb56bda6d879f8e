/* How far a rank's file can be trusted. A lost kernel looks like idle time, and a lost collective
 * like work, so the verdict has to know. */
#pragma once

#include "base/error.h"
#include "base/intervals.h"

enum integrity {
    FILE_INTACT,
    FILE_DAMAGED,     /* something is lost, but little as far as the file itself tells */
    FILE_LACKS_STEPS, /* so a rank that is late only in those would be missed */
    FILE_UNUSABLE,
};

static inline enum integrity integrity_worse(enum integrity a, enum integrity b)
{
    return a > b ? a : b;
}

enum slice_class {
    SLICE_OF_COMMUNICATION,
    SLICE_OF_DEVICE,
    SLICE_OF_HOST,
    SLICE_OF_STEP,
    SLICE_CLASS_COUNT
};

/* What reading a profiler trace has found. */
struct losses {
    struct {
        size_t all, untimed;
    } slices[SLICE_CLASS_COUNT];
    bool has_gaps;           /* it is cut, or has parts that cannot be read */
    bool fails_checksum;     /* so any digit may be wrong */
    double unreadable_share; /* of its bytes */
};

/* A rank is named only for a delay above this share, so a loss below it is tolerated. */
#define NEGLIGIBLE_SHARE 0.02

/* Kernels of one stream can overlap a little, and so can two threads' launches. */
#define OVERLAP_TOLERANCE (5 * MILLISECOND)

struct rank_summary;

/* Looks for times that contradict each other. */
struct time_check {
    int64_t contradiction, step_time, compute_time;
    VEC(struct step) steps; /* the latest */
    struct interval last_wait;
    int64_t last_end, last_issue; /* of the work */
};

#define TIME_CHECK_EMPTY                                                                           \
    ((struct time_check){.last_wait = NO_INTERVAL, .last_end = INT64_MIN, .last_issue = INT64_MIN})

/* Takes the series of each finished stretch in turn. */
void time_check_add(struct time_check *check, const struct rank_summary *summary);

enum integrity integrity_of(const struct time_check *check, const struct losses *losses,
                            const char *path, string_vec *warnings);
