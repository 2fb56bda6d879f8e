/* The one yardstick: the step time that a fix saves. */
#pragma once

#include "analysis/excess/measures.h"
#include "analysis/replay/replay.h"

#define GAIN_BASES(X)                                                                              \
    X(GAIN_BY_REPLAY, "replay")                                                                    \
    X(GAIN_BY_WAITS, "waits") /* as the replay is not possible, or cannot be believed */           \
    X(GAIN_BY_STEPS, "steps") /* the job's own faster steps show it */

enum gain_basis {
    GAIN_BASES(AS_ENUMERATOR)
};

/* Over the judged time. The bounds hold the truth about 9 times in 10. */
struct gain {
    int64_t value, low, high;
    enum gain_basis basis;
    double *by_step; /* by judged step */
};

/* By rank index and judged step, all zeroes. The caller frees it. */
double *savings_make(const struct measures *measures);

/* What the waits say, with no replay: a step ends sooner by the least that any rank either saves or
 * waits. Frees `savings`, the time that the fix takes off each rank's own. */
struct gain gain_by_waits(const struct measures *measures, double *savings);

/* Takes over `by_step`. */
struct gain gain_of_steps(const struct measures *measures, enum gain_basis basis, double *by_step);

/* Whether the replay gains far less than the waits show, and no host's own time explains that. */
bool gain_disagrees(const struct measures *measures, const struct gain *by_waits,
                    const struct prediction *prediction);

/* Whether it is at least that share of the judged time. */
bool gain_reaches(const struct measures *measures, const struct gain *gain, double share);

const char *gain_basis_name(enum gain_basis basis);
