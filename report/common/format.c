#include "report/common/format.h"

char *format_members(const struct job *job, const struct communicator *comm)
{
    if (comm->guess & CALL_PEER_IS_DOUBTFUL)
        return xstrdup("unknown");
    int_vec ranks = {0};
    VEC_EACH (member, comm->members)
        VEC_PUSH(ranks, job->ranks.items[member->rank_index].rank);
    char *text = comm->is_channel && ranks.count == 2
                     ? xformat("%d to %d%s", ranks.items[comm->sender], ranks.items[!comm->sender],
                               comm->guess ? " (guess)" : "")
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

char *format_ranks(const char *noun, const int_vec *ranks)
{
    char *list = rank_list_format(ranks->items, ranks->count);
    char *text = xformat("%s%s %s", noun, plural(ranks->count), list);
    free(list);
    return text;
}

struct short_text format_time_of_day(int64_t since_epoch)
{
    struct short_text out = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){since_epoch / SECOND}, &parts))
        strftime(out.text, sizeof out.text, "%FT%TZ", &parts);
    return out;
}
