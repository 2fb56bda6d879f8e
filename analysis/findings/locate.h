/* Looks in the stacks and the hosts' counters for where a finding's time goes. */
#pragma once

#include "analysis/findings/finding.h"

/* Fills in the finding's sites, and makes its cause more exact where they allow. */
void locate_finding(struct finding *finding, const struct measures *measures,
                    const struct named_ranks *named);

/* Compares two sides. `excess` is the time in a step that is to be explained, or 0 if that is all
 * of the own side's; `cause` is what is known of it. The caller frees its `where`. */
struct site site_examine(const struct time_side sides[BOTH_SIDES], enum cause cause, double excess);

/* The finding's cause, as one of its sites shows it. */
enum cause site_cause(const struct site *site, enum cause cause);
