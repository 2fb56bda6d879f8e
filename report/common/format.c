#include "report/common/format.h"

char *format_members(const struct job *job, const struct communicator *comm)
{
    int_vec ranks = {0};
    VEC_EACH (member, comm->members)
        VEC_PUSH(ranks, job->ranks.items[member->rank_index].rank);
    char *text = comm->is_channel && ranks.count == 2
                     ? xformat("%d to %d", ranks.items[comm->sender], ranks.items[!comm->sender])
                     : rank_list_format(ranks.items, ranks.count);
    VEC_FREE(ranks);
    return text;
}

void print_truncated(FILE *out, const char *name, int width, bool pad)
{
    struct text rest = text_of(name);
    size_t kept = 0;
    int characters = 0;
    for (; rest.length && characters < width; characters++) {
        kept = characters == width - 3 ? (size_t)(rest.bytes - name) : kept;
        rest = text_after(rest, (size_t)max64((int64_t)utf8_length(rest), 1));
    }
    if (rest.length)
        fprintf(out, "%.*s...", (int)kept, name);
    else
        fprintf(out, "%s%*s", name, pad ? width - characters : 0, "");
}
