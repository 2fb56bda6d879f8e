#include "collector/recorder/seat.h"

#include "base/process.h"

static void drop_dead(struct seat *seat)
{
    VEC_EACH (candidate, seat->candidates)
        if (!process_is_alive(candidate->pid))
            string_vec_free(&candidate->environment);
    VEC_KEEP(candidate, seat->candidates, candidate->environment.count);
}

void seat_offer(struct seat *seat, pid_t pid, enum likeness likeness, char *const *environment)
{
    /* Of plain programs only the root counts: the others are the commands of its script. */
    if (likeness < seat->least || (likeness == LIKE_ANY_PROGRAM && pid != seat->root))
        return;
    drop_dead(seat);
    struct candidate *own = NULL;
    VEC_EACH (candidate, seat->candidates)
        own = candidate->pid == pid ? candidate : own;
    if (own)
        string_vec_free(&own->environment);
    else
        own = VEC_ADD(seat->candidates);
    *own = (struct candidate){pid, .likeness = likeness};
    for (; *environment; environment++)
        VEC_PUSH(own->environment, xstrdup(*environment));
    VEC_PUSH(own->environment, NULL);
}

const struct candidate *seat_best(struct seat *seat)
{
    const struct candidate *best = NULL;
    drop_dead(seat);
    VEC_EACH (candidate, seat->candidates)
        best = !best || candidate->likeness > best->likeness ? candidate : best;
    return best;
}

static void forget_candidates(struct seat *seat)
{
    VEC_EACH (candidate, seat->candidates)
        string_vec_free(&candidate->environment);
    VEC_FREE(seat->candidates);
}

void seat_use_up(struct seat *seat)
{
    forget_candidates(seat);
    seat->was_used = true;
    seat->least = LIKE_TRAINING;
}

void seat_free(struct seat *seat)
{
    forget_candidates(seat);
    free(seat);
}
