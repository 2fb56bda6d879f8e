#include "collector/recorder/slot.h"

#include "base/process.h"

static void drop_dead(struct slot *slot)
{
    VEC_EACH (candidate, slot->candidates)
        if (!process_is_alive(candidate->pid))
            string_vec_free(&candidate->environment);
    VEC_KEEP(candidate, slot->candidates, candidate->environment.count);
}

void slot_offer(struct slot *slot, pid_t pid, enum likeness likeness, char *const *environment)
{
    /* Of plain programs only the root counts: the others are the commands of its script. */
    if (likeness < slot->least || (likeness == LIKE_ANY_PROGRAM && pid != slot->root))
        return;
    drop_dead(slot);
    struct candidate *own = NULL;
    VEC_EACH (candidate, slot->candidates)
        own = candidate->pid == pid ? candidate : own;
    if (own)
        string_vec_free(&own->environment);
    else
        own = VEC_ADD(slot->candidates);
    *own = (struct candidate){pid, .likeness = likeness};
    for (; *environment; environment++)
        VEC_PUSH(own->environment, xstrdup(*environment));
    VEC_PUSH(own->environment, NULL);
}

const struct candidate *slot_best(struct slot *slot)
{
    const struct candidate *best = NULL;
    drop_dead(slot);
    VEC_EACH (candidate, slot->candidates)
        best = !best || candidate->likeness > best->likeness ? candidate : best;
    return best;
}

static void forget_candidates(struct slot *slot)
{
    VEC_EACH (candidate, slot->candidates)
        string_vec_free(&candidate->environment);
    VEC_FREE(slot->candidates);
}

void slot_use_up(struct slot *slot)
{
    forget_candidates(slot);
    slot->was_used = true;
    slot->least = LIKE_TRAINING;
}

void slot_free(struct slot *slot)
{
    forget_candidates(slot);
    free(slot);
}
