/* Nests a file's host events as PyTorch does, and gives each its kernels and its memory. */
#pragma once

#include "trace/op_events.h"

#define NO_EVENT UINT32_MAX

enum op_amount {
    AMOUNT_CPU,
    AMOUNT_DEVICE,
    AMOUNT_CPU_MEMORY,
    AMOUNT_DEVICE_MEMORY,
    AMOUNT_COUNT
};

struct op_node {
    uint32_t parent, children;
    uint32_t frame; /* the Python call that it is in */
    bool is_merged; /* into its parent, which has its name and no other child */
    int64_t total[AMOUNT_COUNT], self[AMOUNT_COUNT];
};

struct op_tree {
    struct op_node *nodes; /* by host event */
    int64_t *launched;     /* by device event: the start of its launch, or else its own start */
    bool *is_claimed;      /* by memory record: some event holds it */
};

/* Sorts the host events, outermost first within each thread, and the memory records. */
struct op_tree op_tree_make(struct op_events *events);
void op_tree_free(struct op_tree *tree);
