/* Matches the start of a text against a sentence with gaps in it. */
#pragma once

#include "base/text.h"

#define MAX_CAPTURES 6

struct captures {
    int64_t numbers[MAX_CAPTURES]; /* UNKNOWN if too large */
    struct text words[MAX_CAPTURES];
};

/* In a pattern, '#' stands for an integer, '$' for a short text up to the pattern's next character
 * or else to the end, '?' for any byte, and a space for any number of spaces. On a match, takes it
 * off the text. */
bool pattern_take(struct text *text, const char *pattern, struct captures *found);

/* The same at the first place where it matches, if that is not far. */
bool pattern_find(struct text *text, const char *pattern, struct captures *found);
