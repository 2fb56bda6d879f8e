/* Finds what a mistyped word was meant to be. */
#pragma once

#include "base/text.h"

struct guess { /* set the word, and leave the rest zero */
    struct text word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

/* Makes `candidate` the best guess if it is close to the word, and closer than the best so far. */
void spelling_consider(struct guess *guess, const char *candidate);
