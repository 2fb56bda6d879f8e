#include "report/prose/member_text.h"

#include <inttypes.h>

#define MAX_KERNEL_NAME_LENGTH 120

bool member_text_ranks(FILE *out, const char *start, const int_vec *ranks)
{
    char *list = rank_list_format(ranks->items, ranks->count);
    if (ranks->count)
        fprintf(out, "%sank%s %s", start, plural(ranks->count), list);
    free(list);
    return ranks->count > 0;
}

void member_text_process(FILE *out, const struct rank_summary *summary, bool is_example)
{
    if (!summary->host && !summary->final.pid)
        return;
    fputs(" (", out);
    if (is_example)
        fprintf(out, "rank %d: ", summary->rank);
    fputs(summary->host ? summary->host : "", out);
    if (summary->final.pid)
        fprintf(out, "%spid %" PRId64, summary->host ? ", " : "", summary->final.pid);
    fputc(')', out);
}

/* The name of a gloo or MPI group only counts the groups with the same members, so the ranks are
 * added. */
void member_text_collective(FILE *out, enum collective_op op, int64_t sequence,
                            const struct group *group, int world_size)
{
    fputs(op != OP_UNKNOWN ? op_name(op) : sequence != UNKNOWN ? "call" : "a call", out);
    if (sequence != UNKNOWN)
        fprintf(out, " %" PRId64, sequence);
    fprintf(out, " of %s", group->name);
    if (group->members.count && group->size != world_size) {
        char *ranks = rank_list_format(group->members.items, group->members.count);
        fprintf(out, " [ranks %s]", ranks);
        free(ranks);
    }
}

void member_text_message(FILE *out, const struct open_call *call)
{
    bool receives = call->flags & CALL_RECEIVES, names_peer = call->flags & CALL_NAMES_PEER;
    fputs(receives ? "a receive" : "a send", out);
    if (names_peer && call->peer >= 0)
        fprintf(out, " %s rank %d", receives ? "from" : "to", call->peer);
    else if (names_peer && receives && call->blocks)
        fputs(" from any rank", out);
    if (names_peer && call->tag > 0)
        fprintf(out, " with tag %" PRId64, call->tag);
}

const char *member_text_phase(const struct final_state *final)
{
    static const char *const phases[SPAN_KIND_COUNT] = {[SPAN_INPUT] = "in the data loader",
                                                        [SPAN_FORWARD] = "in the forward pass",
                                                        [SPAN_BACKWARD] = "in the backward pass",
                                                        [SPAN_OPTIMIZER] = "in the optimizer",
                                                        [SPAN_GC] = "in garbage collection",
                                                        [SPAN_BLOCKED] = "blocked on communication",
                                                        [SPAN_CHECKPOINT] = "saving a checkpoint",
                                                        [SPAN_EVALUATION] = "evaluating",
                                                        [SPAN_COMPILE] = "compiling",
                                                        [SPAN_RECOMPILE] = "recompiling"};
    return final->phase >= 0 ? phases[final->phase] : NULL;
}

static void describe_phase(FILE *out, const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    const char *is = final->is_running ? "has been" : "was";
    if (final->never_joined && final->setup.kind == SETUP_NONE)
        fprintf(out, " It %s init_process_group or MPI_Init.",
                final->is_running ? "has not called" : "never called");
    if (member_text_phase(final))
        fprintf(out, " It %s %s for %s.", is, member_text_phase(final),
                format_duration(max64(final->time - final->phase_start, 0)).text);
    if (final->range)
        fprintf(out, " It %s in the %s \"%s\".", final->is_running ? "is" : "was",
                final->phase == SPAN_NAMED ? "span" : "NVTX range", final->range);
    if (final->stuck_kernel)
        fprintf(out, " Its GPU had not finished the kernel %.*s.", MAX_KERNEL_NAME_LENGTH,
                final->stuck_kernel);
    if (rank_is_stopped(summary))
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
            call->progress != PROGRESS_ENQUEUED &&
            (call->op != OP_SEND_RECV || !member_inside(summary, call).only_posted))
            elsewhere = call;
    VEC_EACH (call, summary->calls)
        if (rank_is_snapshot(summary) ||
            (call->end != UNKNOWN && (!last || call->end >= last->end)))
            last = call;
    if (member->entered != UNKNOWN && member->state == MEMBER_ABSENT)
        fputs(" It came only after others had given up.", out);
    if (elsewhere) {
        fputs(" It had not left ", out);
        if (elsewhere->op == OP_SEND_RECV)
            member_text_message(out, elsewhere);
        else
            member_text_collective(out, elsewhere->op, elsewhere->sequence,
                                   &summary->groups.items[elsewhere->group], summary->world_size);
        fputs(".", out);
    }
    if (last) {
        fputs(rank_is_snapshot(summary) ? " Its last finished collective was "
                                        : " It last finished ",
              out);
        member_text_collective(out, last->op, last->sequence, &summary->groups.items[last->group],
                               summary->world_size);
        if (rank_is_snapshot(summary))
            fputc('.', out);
        else
            fprintf(out, ", %s %s.",
                    format_duration(max64(summary->final.time - last->end, 0)).text,
                    summary->final.is_running ? "ago" : "before its end");
    } else if (summary->final.earlier_progress != UNKNOWN) {
        fprintf(
            out, " It finished nothing in its last %s.",
            format_duration(max64(summary->final.time - summary->final.earlier_progress, 0)).text);
    }
    if (summary->steps.count)
        fprintf(out, " Its last whole step was %" PRId64 ".", VEC_LAST(summary->steps).number);
}

static void describe_by_log(FILE *out, const struct rank_summary *summary)
{
    const struct group *group = summary->groups.items;
    const struct open_call *call = summary->final.open_calls.items;
    if (call) {
        fputs(call->failed_at != UNKNOWN ? " It timed out in " : " It was in ", out);
        if (call->op == OP_SEND_RECV)
            member_text_message(out, call);
        else
            member_text_collective(out, call->op, call->sequence, &group[call->group],
                                   summary->world_size);
        fputc('.', out);
    } else if (group && group->last_order > 0) {
        fprintf(out, " It was alive, and had finished its %" PRId64 " call%s of %s.",
                group->last_order, plural((size_t)group->last_order), group->name);
    } else {
        fputs(group ? " It had made no call in the group." : " It reported no wait.", out);
    }
    if (summary->final.has_end)
        fprintf(out, " It ended: %s.", summary->ending);
}

static void describe_by_file(FILE *out, const struct hang_member *member)
{
    const struct rank_summary *summary = member->summary;
    describe_phase(out, summary);
    describe_calls(out, member);
    if (summary->final.has_end)
        fprintf(out, " It ended: %s.", summary->ending);
    else if (!rank_is_snapshot(summary))
        fputs(summary->final.is_running ? " It still runs." : " Its file has no end.", out);
    else if (summary->final.open_calls.count == 0)
        fputs(" It had no call open, so it was stuck or busy in other code.", out);
    else
        fprintf(out, " It had %zu call%s open.", summary->final.open_calls.count,
                plural(summary->final.open_calls.count));
}

char *member_text_last_activity(const struct hang_member *member)
{
    const struct rank_summary *summary = member->summary;
    char *text = NULL;
    size_t length = 0;
    FILE *out = xopen_memstream(&text, &length);
    if (summary->provides & HAS_FAILURES_ONLY)
        describe_by_log(out, summary);
    else
        describe_by_file(out, member);
    fclose(out);
    memmove(text, text + 1, length);
    return make_printable(text);
}
