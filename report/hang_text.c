#include "report/hang_text.h"

#include <inttypes.h>

#define MOST_RANKS_SHOWN 8
#define LONGEST_KERNEL_NAME 120

static void put_collective(FILE *out, enum collective_op op, int64_t sequence, const char *group)
{
    fputs(op_name(op), out);
    if (sequence != UNKNOWN)
        fprintf(out, " %" PRId64, sequence);
    fprintf(out, " of %s", group);
}

static void describe_phase(FILE *out, const struct final_state *final)
{
    static const char *const phases[] = {
        [SPAN_INPUT] = "in the data loader",      [SPAN_FORWARD] = "in the forward pass",
        [SPAN_BACKWARD] = "in the backward pass", [SPAN_OPTIMIZER] = "in the optimizer",
        [SPAN_GC] = "in garbage collection",      [SPAN_BLOCKED] = "blocked on communication"};
    const char *is = final->runs ? "has been" : "was";
    if (final->phase >= 0)
        fprintf(out, " It %s %s for %s.", is, phases[final->phase],
                format_duration(max64(final->time - final->phase_start, 0)).text);
    if (final->range)
        fprintf(out, " It %s in the NVTX range \"%s\".", final->runs ? "is" : "was", final->range);
    if (final->stuck_kernel)
        fprintf(out, " Its GPU had not finished the kernel %.*s.", LONGEST_KERNEL_NAME,
                final->stuck_kernel);
    if (final->process_state == 'T' || final->process_state == 't')
        fprintf(out, " Its process %s stopped by a signal or a debugger.", is);
    else if (final->process_state == 'D')
        fprintf(out, " Its process %s blocked in the kernel, as on a disk or a driver.", is);
}

static void describe_calls(FILE *out, const struct hang_member *member)
{
    const struct digest *digest = member->digest;
    const struct open_call *elsewhere = NULL;
    const struct call *last = NULL;
    VEC_EACH (call, digest->final.open_calls)
        if (call != member->call && (!elsewhere || call->entered < elsewhere->entered) &&
            (!member->call || call->entered < member->call->entered) &&
            call->progress != PROGRESS_ENQUEUED)
            elsewhere = call;
    VEC_EACH (call, digest->calls)
        if (call->end != UNKNOWN && (!last || call->end >= last->end))
            last = call;
    if (elsewhere) {
        fputs(" It had not left ", out);
        put_collective(out, elsewhere->op, elsewhere->sequence,
                       digest->groups.items[elsewhere->group].name);
        fputs(".", out);
    }
    if (last) {
        fputs(" It last finished ", out);
        put_collective(out, last->op, last->sequence, digest->groups.items[last->group].name);
        fprintf(out, ", %s %s.", format_duration(max64(digest->final.time - last->end, 0)).text,
                digest->final.runs ? "ago" : "before its end");
    }
    if (digest->steps.count)
        fprintf(out, " Its last whole step was %" PRId64 ".", VEC_LAST(digest->steps).number);
}

char *hang_describe_last(const struct hang_member *member)
{
    const struct digest *digest = member->digest;
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return xstrdup("");
    describe_phase(out, &digest->final);
    describe_calls(out, member);
    if (digest->final.has_end)
        fprintf(out, " It ended: %s.", digest->ending);
    else
        fputs(digest->final.runs ? " It still runs." : " Its file has no end.", out);
    fclose(out);
    memmove(text, text + 1, length);
    return make_printable(text);
}

/* "Ranks 0-2", and whether there are any. */
static bool put_ranks(FILE *out, const struct hang *hang, enum standing first, enum standing last)
{
    int_vec ranks = {0};
    VEC_EACH (member, hang->members)
        if (member->standing >= first && member->standing <= last)
            VEC_PUSH(ranks, member->rank);
    bool any = ranks.count > 0;
    char *list = rank_list_format(ranks.items, ranks.count);
    if (any)
        fprintf(out, "Rank%s %s", plural(ranks.count), list);
    free(list);
    VEC_FREE(ranks);
    return any;
}

static void describe_member(FILE *out, const struct hang_member *member)
{
    char *last = hang_describe_last(member);
    fprintf(out, "  Rank %d", member->rank);
    if (member->digest->host)
        fprintf(out, " (%s)", member->digest->host);
    fprintf(out, ": %s\n", last);
    free(last);
}

/* Even among those that entered, these may be what keeps the rest there. */
static bool stands_out(const struct hang *hang, const struct hang_member *member)
{
    if (!member->digest || member->standing == STANDING_FINISHED)
        return false;
    const struct final_state *final = &member->digest->final;
    bool left_early = final->time < hang->entered + hang->waited - SECOND;
    return !member_is_waiting(member) || left_early || final->stuck_kernel ||
           final->process_state == 'T' || final->process_state == 't';
}

static void describe_mismatch(FILE *out, const struct hang *hang)
{
    size_t shown = 0;
    VEC_EACH (member, hang->members)
        if (member->mismatched && shown++ < MOST_RANKS_SHOWN)
            fprintf(out, "Mismatch: rank %d entered with %s (%s), not %s (%s).\n", member->rank,
                    op_name(member->op), format_bytes(member->bytes).text, op_name(hang->op),
                    format_bytes(hang->bytes).text);
    if (shown > MOST_RANKS_SHOWN)
        fprintf(out, "%zu more ranks differ too.\n", shown - MOST_RANKS_SHOWN);
}

void hang_describe(FILE *out, const struct hang *hang)
{
    static const char *const endings[] = {
        [STANDING_ABSENT] = " never entered it.\n",
        [STANDING_QUEUED] = " enqueued it, but the GPU never started it.\n",
        [STANDING_FINISHED] = " finished it.\n",
        [STANDING_NO_FILE] = ": no file, so unknown; look there.\n",
        [STANDING_FILE_STOPS] = ": the file stops early, as when a host dies; look there.\n",
        [STANDING_RECORDS_LOST] = ": unknown, as records were lost or recording was off.\n"};
    fprintf(out, "The job %s: ", hang->still_runs ? "hangs" : "hung");
    put_collective(out, hang->op, hang->sequence, hang->group->name);
    if (hang->bytes != UNKNOWN)
        fprintf(out, " (%s)", format_bytes(hang->bytes).text);
    fputs(" did not complete.\n", out);
    put_ranks(out, hang, STANDING_ENQUEUED, STANDING_INSIDE);
    fprintf(out, " entered it and waited %s.\n", format_duration(hang->waited).text);
    size_t doubts = hang->unidentified, shown = 0;
    for (size_t standing = 0; standing < COUNT_OF(endings); standing++) {
        if (endings[standing] && put_ranks(out, hang, standing, standing)) {
            fputs(endings[standing], out);
            doubts++;
        }
    }
    if (hang->unidentified)
        fprintf(out, "%d more member%s left no trace of the group.\n", hang->unidentified,
                plural(hang->unidentified));
    describe_mismatch(out, hang);
    VEC_EACH (member, hang->members)
        doubts += member->mismatched;
    if (doubts == 0)
        fputs("Every member entered and none finished: suspect the network or a device.\n", out);
    if (hang->is_knock_on)
        fputs("This is a deadlock: the absent wait in another group. Do all ranks make their "
              "collectives in one order?\n",
              out);
    VEC_EACH (member, hang->members)
        if (stands_out(hang, member) && shown++ < MOST_RANKS_SHOWN)
            describe_member(out, member);
}
