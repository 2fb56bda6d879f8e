#include "trace/reader.h"

/* Recognizes nothing until its parser is written. */
static bool recognizes(struct text head)
{
    (void)head;
    return false;
}

const struct reader flight_reader = {
    .name = "flight",
    .description = "Flight Recorder dump",
    .recognizes = recognizes,
};
