#include "trace/reader.h"

/* Recognizes nothing until its parser is written. */
static bool recognizes(struct text head)
{
    (void)head;
    return false;
}

const struct reader nsight_reader = {
    .name = "nsight",
    .description = "Nsight Systems export (*.sqlite)",
    .recognizes = recognizes,
};
