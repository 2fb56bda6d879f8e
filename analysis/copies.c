#include "analysis/copies.h"

static size_t index_of(struct copies *copies, const struct communicator *comm)
{
    int_vec numbers = {0};
    byte_vec key = {0};
    VEC_PUSH(numbers, comm->is_channel ? 1 + comm->sender : 0);
    VEC_PUSH(numbers, (int)comm->members.count);
    VEC_EACH (member, comm->members)
        VEC_PUSH(numbers, member->rank_index);
    bytes_add(&key, (struct text){(const char *)numbers.items, numbers.count * sizeof(int)});
    bytes_add(&key, text_of(comm->name));
    size_t index = names_intern(&copies->keys, text_in(&key));
    VEC_FREE(numbers);
    VEC_FREE(key);
    return index;
}

const struct communicator *copies_of_comm(struct copies *copies, const struct communicator *comm)
{
    size_t index = index_of(copies, comm);
    if (index < copies->comms.count)
        return copies->comms.items[index];
    struct communicator *copy = xmalloc(sizeof *copy);
    *copy = *comm;
    copy->name = xstrdup(comm->name);
    memset(&copy->members, 0, sizeof copy->members);
    VEC_EACH (member, comm->members)
        VEC_PUSH(copy->members, (struct member_calls){.rank_index = member->rank_index});
    VEC_PUSH(copies->comms, copy);
    return copy;
}

const struct collective *copies_of_collective(struct copies *copies,
                                              const struct collective *collective)
{
    struct collective *copy = xmalloc(sizeof *copy);
    *copy = *collective;
    copy->comm = copies_of_comm(copies, collective->comm);
    copy->calls = NULL;
    VEC_PUSH(copies->collectives, copy);
    return copy;
}

void copies_free(struct copies *copies)
{
    VEC_EACH (comm, copies->comms) {
        free((char *)(*comm)->name);
        VEC_FREE((*comm)->members);
        free(*comm);
    }
    VEC_EACH (collective, copies->collectives)
        free(*collective);
    VEC_FREE(copies->comms);
    VEC_FREE(copies->collectives);
    names_free(&copies->keys);
}
