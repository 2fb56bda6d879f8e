/* Numbers a rank's flows from 0. Viewers join flows by id across all processes, and PyTorch reuses
 * ids across ranks and categories. */
#pragma once

#include "base/names.h"

/* Ids are mostly small numbers that come nearly in order, so the table has one entry for this many
 * neighbours. Any other id has one of its own. */
#define FLOW_PAGE 4096

struct flow_table { /* set `spread`; the rest starts as zeroes */
    /* Once the table is full, new ids are hashed to one of this many numbers from 2^31 on. */
    int64_t spread;
    struct names page_keys;
    int64_vec firsts; /* the number of each page's first id */
    uint64_t last_key[3];
    size_t last_page;
    int64_t used, file;
};

int64_t flow_table_number(struct flow_table *table, struct text category, struct text id);

/* The ids that follow are new ones, as another file's are. This also frees the table. */
void flow_table_clear(struct flow_table *table);
