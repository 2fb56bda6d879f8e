/* A rank's kernels, operators and spans in an average step, under names that ranks share. */
#pragma once

#include "analysis/steps/step_table.h"

struct usage {
    double time, count; /* per step */
    double log_size;    /* the mean; 0 if unknown */
};
typedef VEC(struct usage) profile; /* by index in the shared names; it may lack the last ones */

/* The mean over those of the steps in which the rank is present. `names` starts empty, and has the
 * form of activity.names. The caller frees the result. */
profile profile_of(struct names *names, const struct rank_summary *summary,
                   const struct step_table *table, size_t rank_index, const index_vec *steps);

static inline struct usage profile_get(const profile *usages, size_t name)
{
    return name < usages->count ? usages->items[name] : (struct usage){0};
}

/* Name by name. Frees the profiles, but not their array. */
profile profile_median(profile *profiles, size_t count, size_t name_count);

/* The median of a sample of those ranks. The caller frees it. */
profile profile_typical(struct names *names, const struct job *job, const struct step_table *table,
                        const int_vec *rank_indices, const index_vec *steps);

static inline enum total_kind profile_kind(const struct names *names, size_t name)
{
    return (enum total_kind)names_get(names, name).bytes[0];
}

/* One line of a comparison. */
struct evidence {
    enum total_kind kind;
    char *name; /* safe to show */
    struct usage own, other;
};
typedef VEC(struct evidence) evidence_vec;

struct evidence evidence_of(const struct names *names, size_t name, const profile *own,
                            const profile *other);

/* The `most` names of those kinds (a bit for each) whose times differ by over `least`, the largest
 * difference first. The caller frees it. */
evidence_vec evidence_of_changes(const struct names *names, const profile *own,
                                 const profile *other, unsigned kinds, double least, size_t most);

/* The ratio of its grid or input sizes, own to other; NAN if either is unknown. */
double evidence_size_ratio(const struct evidence *evidence);

/* For a step that is so many times as long. */
void evidence_scale(evidence_vec *evidence, double factor);
void evidence_free(evidence_vec *evidence);
