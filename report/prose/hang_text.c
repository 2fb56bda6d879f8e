#include "report/prose/hang_text.h"

#include <inttypes.h>

#define MAX_RANKS_SHOWN 8
#define MAX_KERNEL_NAME_LENGTH 120

/* The name of a gloo or MPI group only counts the groups with the same members, so the ranks are
 * added. */
static void put_collective(FILE *out, enum collective_op op, int64_t sequence,
                           const struct group *group, int world_size)
{
    fputs(op_name(op), out);
    if (sequence != UNKNOWN)
        fprintf(out, " %" PRId64, sequence);
    fprintf(out, " of %s", group->name);
    if (group->members.count && group->size != world_size) {
        char *ranks = rank_list_format(group->members.items, group->members.count);
        fprintf(out, " [ranks %s]", ranks);
        free(ranks);
    }
}

static void describe_phase(FILE *out, const struct final_state *final)
{
    static const char *const phases[] = {
        [SPAN_INPUT] = "in the data loader",      [SPAN_FORWARD] = "in the forward pass",
        [SPAN_BACKWARD] = "in the backward pass", [SPAN_OPTIMIZER] = "in the optimizer",
        [SPAN_GC] = "in garbage collection",      [SPAN_BLOCKED] = "blocked on communication"};
    const char *is = final->is_running ? "has been" : "was";
    if (final->phase >= 0)
        fprintf(out, " It %s %s for %s.", is, phases[final->phase],
                format_duration(max64(final->time - final->phase_start, 0)).text);
    if (final->range)
        fprintf(out, " It %s in the NVTX range \"%s\".", final->is_running ? "is" : "was",
                final->range);
    if (final->stuck_kernel)
        fprintf(out, " Its GPU had not finished the kernel %.*s.", MAX_KERNEL_NAME_LENGTH,
                final->stuck_kernel);
    if (final->process_state == 'T' || final->process_state == 't')
        fprintf(out, " Its process %s stopped by a signal or a debugger.", is);
    else if (final->process_state == 'D')
        fprintf(out, " Its process %s blocked in the kernel, as on a disk or a driver.", is);
}

static void describe_calls(FILE *out, const struct hang_member *member)
{
    const struct rank_summary *summary = member->summary;
    const struct open_call *elsewhere = NULL;
    const struct call *last = NULL;
    VEC_EACH (call, summary->final.open_calls)
        if (call != member->call && call->failed_at == UNKNOWN &&
            (!elsewhere || call->entered < elsewhere->entered) &&
            (!member->call || call->entered < member->call->entered) &&
            call->progress != PROGRESS_ENQUEUED)
            elsewhere = call;
    VEC_EACH (call, summary->calls)
        if (call->end != UNKNOWN && (!last || call->end >= last->end))
            last = call;
    if (member->call && member->state == MEMBER_ABSENT)
        fputs(" It came only after others had given up.", out);
    if (elsewhere) {
        fputs(" It had not left ", out);
        put_collective(out, elsewhere->op, elsewhere->sequence,
                       &summary->groups.items[elsewhere->group], summary->world_size);
        fputs(".", out);
    }
    if (last) {
        fputs(" It last finished ", out);
        put_collective(out, last->op, last->sequence, &summary->groups.items[last->group],
                       summary->world_size);
        fprintf(out, ", %s %s.", format_duration(max64(summary->final.time - last->end, 0)).text,
                summary->final.is_running ? "ago" : "before its end");
    } else if (summary->final.earlier_progress != UNKNOWN) {
        fprintf(
            out, " It finished nothing in its last %s.",
            format_duration(max64(summary->final.time - summary->final.earlier_progress, 0)).text);
    }
    if (summary->steps.count)
        fprintf(out, " Its last whole step was %" PRId64 ".", VEC_LAST(summary->steps).number);
}

char *hang_text_last_activity(const struct hang_member *member)
{
    const struct rank_summary *summary = member->summary;
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return xstrdup("");
    describe_phase(out, &summary->final);
    describe_calls(out, member);
    if (summary->final.has_end)
        fprintf(out, " It ended: %s.", summary->ending);
    else
        fputs(summary->final.is_running ? " It still runs." : " Its file has no end.", out);
    fclose(out);
    memmove(text, text + 1, length);
    return make_printable(text);
}

/* Writes "ranks 0-2", with `start` in place of the first letter. Writes nothing if there are no
 * ranks. Frees `ranks`. */
static bool put_ranks(FILE *out, const char *start, int_vec ranks)
{
    bool any = ranks.count > 0;
    char *list = rank_list_format(ranks.items, ranks.count);
    if (any)
        fprintf(out, "%sank%s %s", start, plural(ranks.count), list);
    free(list);
    VEC_FREE(ranks);
    return any;
}

#define RANKS_WHERE(hang, member, condition)                                                       \
    ({                                                                                             \
        int_vec ranks = {0};                                                                       \
        VEC_EACH (member, (hang)->members)                                                         \
            if (condition)                                                                         \
                VEC_PUSH(ranks, (member)->rank);                                                   \
        ranks;                                                                                     \
    })

static void describe_member(FILE *out, const struct hang_member *member)
{
    char *last = hang_text_last_activity(member);
    fprintf(out, "  Rank %d", member->rank);
    if (member->summary->host)
        fprintf(out, " (%s)", member->summary->host);
    fprintf(out, ": %s\n", last);
    free(last);
}

/* Whether the member deserves a line. Even one that entered may be what blocks the others. */
static bool stands_out(const struct hang *hang, const struct hang_member *member)
{
    if (!member->summary || member->state == MEMBER_FINISHED)
        return false;
    const struct final_state *final = &member->summary->final;
    bool left_early = final->time < hang->entered + hang->waited - SECOND;
    return !member_is_waiting(member) || left_early || final->stuck_kernel ||
           final->process_state == 'T' || final->process_state == 't';
}

static void put_size(FILE *out, int64_t bytes)
{
    if (bytes != UNKNOWN)
        fprintf(out, " (%s)", format_bytes(bytes).text);
}

/* Signatures are numbered in the order in which they appear. */
static void describe_mismatch(FILE *out, const struct hang *hang)
{
    int signature = 0;
    VEC_EACH (example, hang->members) {
        if (example->signature != signature || signature++ >= MAX_RANKS_SHOWN)
            continue;
        put_ranks(out, signature == 1 ? "Mismatch: r" : "; r",
                  RANKS_WHERE(hang, member, member->signature == example->signature));
        fprintf(out, "%s with %s", signature == 1 ? " entered" : "", op_name(example->op));
        put_size(out, example->bytes);
        if (example->root >= 0)
            fprintf(out, " and root %" PRId64, example->root);
    }
    fputs(signature > MAX_RANKS_SHOWN ? "; and more.\n" : ".\n", out);
}

static void describe_all_inside(FILE *out, const struct hang *hang)
{
    bool is_awaited = hang->group->on_device;
    VEC_EACH (member, hang->members)
        is_awaited |= member->call->blocks || member->summary->final.phase == SPAN_BLOCKED;
    fputs(is_awaited
              ? "Every member entered and none finished: suspect the network or a device.\n"
              : "Every member entered, but none is blocked on it: they may be stuck elsewhere.\n",
          out);
}

static void put_hang(FILE *out, const struct hang *hang)
{
    int world_size = 0;
    VEC_EACH (member, hang->members)
        world_size = member->summary ? member->summary->world_size : world_size;
    put_collective(out, hang->op, hang->sequence, hang->group, world_size);
    put_size(out, hang->bytes);
}

void hang_text_write_wait(FILE *out, const struct hang *hang)
{
    fprintf(out, "Just now it has waited %s in ", format_duration(hang->waited).text);
    put_hang(out, hang);
    put_ranks(out, ", for r", RANKS_WHERE(hang, member, member_is_absent(member)));
    fputs(".\n", out);
}

void hang_text_write(FILE *out, const struct hang *hang)
{
    static const char *const endings[] = {
        [MEMBER_ABSENT] = " never entered it.\n",
        [MEMBER_QUEUED] = " enqueued it, but the GPU never started it.\n",
        [MEMBER_FINISHED] = " finished it.\n",
        [MEMBER_NO_FILE] = ": no file, so unknown; look there.\n",
        [MEMBER_FILE_STOPS] = ": the file stops early, as when a host dies; look there.\n",
        [MEMBER_RECORDS_LOST] = ": unknown, as records were lost or recording was off.\n"};
    fprintf(out, "The job %s: ", hang->still_runs ? "hangs" : "hung");
    put_hang(out, hang);
    fputs(" did not complete.\n", out);
    put_ranks(out, "R", RANKS_WHERE(hang, member, member_is_waiting(member)));
    fprintf(out, " entered it and waited %s.\n", format_duration(hang->waited).text);
    size_t other_states = hang->unidentified, shown = 0;
    for (size_t state = 0; state < COUNT_OF(endings); state++) {
        if (endings[state] &&
            put_ranks(out, "R", RANKS_WHERE(hang, member, member->state == state))) {
            fputs(endings[state], out);
            other_states++;
        }
    }
    if (hang->unidentified)
        fprintf(out, "%d more member%s left no trace of the group.\n", hang->unidentified,
                plural(hang->unidentified));
    bool mismatch = false;
    VEC_EACH (member, hang->members)
        mismatch |= member->mismatched;
    if (mismatch)
        describe_mismatch(out, hang);
    else if (other_states == 0)
        describe_all_inside(out, hang);
    if (hang->is_secondary)
        fputs("This is a deadlock: the absent wait in another group. Do all ranks make their "
              "collectives in one order?\n",
              out);
    VEC_EACH (member, hang->members)
        if (stands_out(hang, member) && shown++ < MAX_RANKS_SHOWN)
            describe_member(out, member);
}
