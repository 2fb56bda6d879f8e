/* The header and the rows of a printed operator table. Cells are recognized by their form and never
 * by their column, since spaces are often collapsed. */
#pragma once

#include "trace/op_table.h"

#define MAX_TABLE_COLUMNS 32

enum cell_kind {
    CELL_SHARE,
    CELL_TIME,
    CELL_MEMORY,
    CELL_COUNT,
};

struct table_layout {
    size_t prefix_length; /* of what stands before the header's first title */
    size_t count;
    struct table_column {
        enum cell_kind kind;
        int value; /* an enum op_value, or -1 for what follows from the others */
    } columns[MAX_TABLE_COLUMNS];
    bool has_overloads, has_nodes, has_shapes, has_flops, has_stacks;
};

enum header_status {
    HEADER_NONE,
    HEADER_FOUND,
    HEADER_UNKNOWN, /* it has a column that we do not know */
};

enum header_status table_header_read(struct text line, struct table_layout *layout);

/* Takes the line without its prefix. */
bool table_row_read(struct text line, const struct table_layout *layout, struct op_row *row);

/* Of any layout: it has a share and a time, twice in a row. */
bool table_line_seems_a_row(struct text line);

/* Takes the next word off the line; an empty one at its end. */
struct text take_word(struct text *line);
struct text text_trimmed(struct text text);

/* From "1.5ms"; or UNKNOWN. */
int64_t table_time(struct text word);
