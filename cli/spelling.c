#include "cli/spelling.h"

#include <ctype.h>

#include "base/numbers.h"

#define MAX_WORD_LENGTH 32

/* The edit distance: letters added, dropped, changed, or swapped with their neighbour. */
static size_t distance_between(struct text a, struct text b)
{
    int64_t cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1];
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (int64_t)(i + j);
                continue;
            }
            bool differs = tolower((unsigned char)a.bytes[i - 1]) != b.bytes[j - 1];
            cost[i][j] =
                min64(cost[i - 1][j - 1] + differs, min64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a.bytes[i - 1] == b.bytes[j - 2] &&
                a.bytes[i - 2] == b.bytes[j - 1])
                cost[i][j] = min64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return (size_t)cost[a.length][b.length];
}

void spelling_consider(struct guess *guess, const char *candidate)
{
    struct text word = guess->word, other = text_of(candidate);
    if (word.length < 2 || word.length > MAX_WORD_LENGTH || other.length > MAX_WORD_LENGTH)
        return;
    bool is_start = word.length <= other.length && memcmp(word.bytes, candidate, word.length) == 0;
    size_t distance = is_start ? 1 : distance_between(word, other);
    if (3 * distance <= other.length + 1 && (!guess->best || distance < guess->distance))
        *guess = (struct guess){word, candidate, distance};
}
