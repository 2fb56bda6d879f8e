/* A rank's kernels, operators and spans in an average step, under names that ranks share. */
#pragma once

#include "analysis/steps/step_table.h"

struct usage {
    double time, count; /* for each step */
    double log_size;    /* the mean; 0 if unknown */
};
typedef VEC(struct usage) profile; /* by index in the shared names; it may lack the last ones */

/* Over those of the periods in which the rank is present. `names` starts empty, and is like
 * activity.names. The caller frees the result. */
profile profile_of(struct names *names, const struct digest *digest, const struct timetable *table,
                   size_t slot, const index_vec *periods);

static inline struct usage profile_get(const profile *usages, size_t name)
{
    return name < usages->count ? usages->items[name] : (struct usage){0};
}

/* Name by name. Frees the profiles, but not their array. */
profile profile_median(profile *profiles, size_t count, size_t name_count);

static inline enum tally_kind profile_kind(const struct names *names, size_t name)
{
    return (enum tally_kind)names_get(names, name).bytes[0];
}

/* One line of a comparison. */
struct finding {
    enum tally_kind kind;
    char *name; /* safe to show */
    struct usage own, other;
};
typedef VEC(struct finding) finding_vec;

struct finding finding_of(const struct names *names, size_t name, const profile *own,
                          const profile *other);

/* How much larger each of its grids or inputs is; NAN if either is unknown. */
double finding_size_ratio(const struct finding *finding);

void findings_free(finding_vec *findings);
