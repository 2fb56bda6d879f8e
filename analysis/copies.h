/* Communicators and collectives that outlast the window which held them. They have no calls. */
#pragma once

#include "base/names.h"
#include "merger/matching.h"

struct copies { /* all zeroes is empty */
    struct names keys;
    VEC(struct communicator *) comms; /* by key */
    VEC(struct collective *) collectives;
};

/* The same communicator of any window gives the same copy. */
const struct communicator *copies_of_comm(struct copies *copies, const struct communicator *comm);
const struct collective *copies_of_collective(struct copies *copies,
                                              const struct collective *collective);
void copies_free(struct copies *copies);
