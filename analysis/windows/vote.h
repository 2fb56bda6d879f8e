/* Picks one window's account of something to stand for all: of the kind that most of the weight
 * agrees on, if there is one, and of those the best. It is Boyer and Moore's majority vote. */
#pragma once

#include <stdbool.h>

#define WITH_A_PLACE 4 /* times better is an account that names a line of code */

struct vote { /* all zeroes before the first */
    int kind;
    double lead, score;
};

/* Returns whether this account is to replace the one that is held. */
static inline bool vote_cast(struct vote *vote, int kind, double weight, double score)
{
    bool agrees = vote->lead > 0 && kind == vote->kind;
    bool wins = agrees ? score > vote->score : weight >= vote->lead;
    vote->lead = agrees ? vote->lead + weight : wins ? weight - vote->lead : vote->lead - weight;
    if (wins)
        *vote = (struct vote){kind, vote->lead, score};
    return wins;
}
