#include "trace/reader.h"

/* Recognizes nothing until its parser is written. */
static bool recognizes(struct text head)
{
    (void)head;
    return false;
}

const struct reader watchdog_reader = {
    .name = "log",
    .description = "log with NCCL watchdog lines",
    .recognizes = recognizes,
};
