/* Numbers a rank's flows from 0. Viewers join flows by id across all processes, and PyTorch reuses
 * ids across ranks and categories. */
#pragma once

#include "base/names.h"

#define FLOW_PAGE 16

struct flow_table { /* all zeroes is the empty table */
    /* Ids are mostly small numbers that come nearly in order, so neighbours share a page. */
    struct names page_keys;
    VEC(uint32_t[FLOW_PAGE]) pages; /* each entry is a number of this file plus 1, or 0 */
    uint64_t last_key[3];
    size_t last_page;
    int64_t earlier, count; /* flows in earlier files, and in this one */
};

int64_t flow_table_number(struct flow_table *table, struct text category, struct text id);

/* The next file's ids are new ones. This also frees the table. */
void flow_table_end_file(struct flow_table *table);
