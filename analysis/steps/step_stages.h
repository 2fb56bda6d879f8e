/* The stages of step_table_make. */
#pragma once

#include "analysis/steps/step_table.h"

/* Fills in the source, the steps' numbers and the spans. */
void steps_place(struct step_table *table, const struct alignment *alignment,
                 const arrival_vec *arrivals, const struct rank_waits *waits, bool wants_marks);

/* For measured steps: decides which are judged. */
void steps_choose_judged(struct step_table *table, const struct alignment *alignment,
                         const arrival_vec *arrivals, const struct step_range *range);

static inline struct step_span *spans_of(struct step_table *table, size_t rank_index)
{
    return &table->spans[rank_index * table->steps.count];
}
