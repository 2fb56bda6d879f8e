#include "trace/reader.h"

/* Recognizes nothing until its parser is written. */
static bool recognizes(struct text head)
{
    (void)head;
    return false;
}

const struct reader inspector_reader = {
    .name = "inspector",
    .description = "NCCL Inspector log",
    .recognizes = recognizes,
};
