/* A rank as a launcher started it, and the processes that may turn out to be it. See rank_table.h.
 */
#pragma once

#include <sys/types.h>

#include "base/memory.h"
#include "collector/config/placement.h"

/* How much a process looks like a rank. */
enum likeness {
    LIKE_ANY_PROGRAM,
    LIKE_PYTHON,
    LIKE_TRAINING, /* it has loaded PyTorch or MPI, or uses a GPU */
    LIKE_JOINING
};

struct candidate {
    pid_t pid;
    enum likeness likeness;
    string_vec environment; /* ends in NULL */
};

struct slot {
    pid_t root; /* the process that the launcher started */
    struct placement placement;
    enum likeness least; /* that a candidate needs */
    bool is_told;        /* by the process itself, and not by its variables */
    bool is_guess;       /* by variables that no launcher is known to have set */
    bool is_launcher;    /* it started the ranks, or is not one for another reason */
    bool was_used; /* a process under it has been recorded, and what follows may be a helper */
    VEC(struct candidate) candidates; /* oldest first */
    struct recording *recording;      /* or NULL */
    enum likeness likeness;           /* of the recording's process */
};

/* Adds the process, or updates it. */
void slot_offer(struct slot *slot, pid_t pid, enum likeness likeness, char *const *environment);

/* The likeliest that lives, and of those the oldest; or NULL. */
const struct candidate *slot_best(struct slot *slot);

/* Forgets the candidates, and takes only likely ones from now on. */
void slot_use_up(struct slot *slot);

void slot_free(struct slot *slot);
