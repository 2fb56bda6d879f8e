#include "report/prose/hang_text.h"

#include <inttypes.h>

#include "report/prose/member_text.h"
#include "report/prose/snapshot_text.h"
#include "report/prose/stack_text.h"

#define MAX_LINES_SHOWN 8
#define MAX_MEMBERS_SHOWN 3

static void put_size(FILE *out, int64_t bytes)
{
    if (bytes != UNKNOWN)
        fprintf(out, " (%s)", format_bytes(bytes).text);
}

static void put_elements(FILE *out, const struct hang_member *member)
{
    int64_t count = member_elements(member);
    if (count)
        fprintf(out, " (%" PRId64 " element%s)", count, plural((size_t)count));
}

static void put_length(FILE *out, const struct stuck_call *call)
{
    if (call->waited != UNKNOWN)
        fprintf(out, " %s", format_duration(call->waited).text);
}

void hang_text_put_call(FILE *out, const struct stuck_call *call)
{
    const struct hang_member *waiter = stuck_call_waiter(call);
    if (call->kind == STUCK_JOIN) {
        fputs("start-up (init_process_group or MPI_Init)", out);
    } else if (call->kind == STUCK_GROUP) {
        fputs("the making of a group", out);
        if ((int)call->members.count < waiter->summary->world_size && !call->unidentified)
            MEMBER_TEXT_WHERE(out, " of r", call, member, true);
    } else if (call->kind == STUCK_MESSAGE) {
        member_text_message(out, waiter->call);
    } else {
        member_text_collective(out, call->op, call->sequence, call->group,
                               waiter->summary->world_size);
    }
    put_size(out, call->bytes);
    if (stuck_call_count(call, member_is_mismatched) == 0)
        put_elements(out, waiter);
    if (waiter->call && waiter->call->in_graph)
        fputs(" in a replay of a CUDA graph", out);
}

void hang_text_write_wait(FILE *out, const struct stuck_call *call, bool still_runs)
{
    /* A message is told from one end, which names the other. */
    bool is_route = call->kind == STUCK_MESSAGE && !call->needs_any && !call->group->miscounted;
    bool is_one = is_route || stuck_call_count(call, member_is_waiting) == 1;
    MEMBER_TEXT_WHERE(out, "R", call, member,
                      is_route ? member == stuck_call_waiter(call) : member_is_waiting(member));
    fputs(!still_runs ? " waited" : is_one ? " has waited" : " have waited", out);
    put_length(out, call);
    fputs(" in ", out);
    hang_text_put_call(out, call);
    if (call->kind != STUCK_MESSAGE)
        MEMBER_TEXT_WHERE(out, ", for r", call, member, member_is_absent(member));
    fputs(".\n", out);
}

/* Signatures are numbered in the order in which they appear. */
void hang_text_write_mismatch(FILE *out, const struct stuck_call *call)
{
    int signature = 0;
    VEC_EACH (example, call->members) {
        if (example->signature != signature || signature++ >= MAX_LINES_SHOWN)
            continue;
        MEMBER_TEXT_WHERE(out, signature == 1 ? "Mismatch: r" : "; r", call, member,
                          member->signature == example->signature);
        fprintf(out, "%s with %s", signature == 1 ? " entered" : "", op_name(example->op));
        put_size(out, example->bytes);
        put_elements(out, example);
        if (example->root >= 0)
            fprintf(out, " and root %" PRId64, example->root);
    }
    fputs(signature > MAX_LINES_SHOWN ? "; and more.\n" : ".\n", out);
}

static void describe_all_inside(FILE *out, const struct stuck_call *call)
{
    fputs(stuck_call_waiter(call)->only_posted
              ? "Every member entered, but none is blocked on it: they may be stuck elsewhere.\n"
          : call->kind == STUCK_JOIN
              ? "Every rank entered and none finished: check MASTER_ADDR, its port and the "
                "network interface.\n"
              : "Every member entered and none finished: suspect the network or a device.\n",
          out);
}

static bool describe_stray_send(FILE *out, const struct stuck_call *call)
{
    struct stray_send stray;
    if (!stuck_message_find_stray(call, &stray))
        return false;
    fprintf(out, "Rank %d sent rank %d a message with tag %" PRId64, stray.sender,
            stuck_call_waiter(call)->rank, stray.tag);
    if (stray.group)
        fprintf(out, " in %s", stray.group->name);
    put_size(out, stray.bytes);
    fprintf(out, ", for which no receive is recorded. Check their %s.\n",
            stray.group ? "groups" : "tags");
    return true;
}

static void describe_states(FILE *out, const struct hang *hang)
{
    const struct stuck_call *root = hang_root(hang);
    const struct open_call *own = stuck_call_waiter(root)->call;
    const char *const endings[] = {
        [MEMBER_ABSENT] = root->kind != STUCK_MESSAGE  ? " never entered it.\n"
                          : own->flags & CALL_RECEIVES ? " never sent it.\n"
                                                       : " never asked to receive it.\n",
        [MEMBER_QUEUED] = " enqueued it, but the GPU never started it.\n",
        [MEMBER_FINISHED] = " finished it.\n",
        [MEMBER_NO_FILE] = ": no file, so unknown; look there.\n",
        [MEMBER_FILE_STOPS] = ": the file stops early, as when a host dies; look there.\n",
        [MEMBER_RECORDS_LOST] = ": unknown, as records were lost or recording was off.\n"};
    size_t other_states = root->unidentified;
    for (size_t state = 0; state < COUNT_OF(endings); state++) {
        if (endings[state] && MEMBER_TEXT_WHERE(out, "R", root, member, member->state == state)) {
            fputs(endings[state], out);
            other_states++;
        }
    }
    describe_stray_send(out, root);
    if (root->unidentified && root->kind == STUCK_MESSAGE)
        fputs("The file does not say which rank is at the other end.\n", out);
    else if (root->unidentified)
        fprintf(out, "%d more member%s left no trace of the group.\n", root->unidentified,
                plural(root->unidentified));
    if (stuck_call_count(root, member_is_mismatched))
        hang_text_write_mismatch(out, root);
    else if (other_states == 0 && hang->blame.culprits.count + hang->blame.leads.count == 0)
        describe_all_inside(out, root);
}

static bool lists(const int_vec *ranks, int rank)
{
    return ranks->count && bsearch(&rank, ranks->items, ranks->count, sizeof rank, compare_int);
}

/* The usual mistake behind a cycle of such calls. */
static void advise_on_cycle(FILE *out, const struct hang *hang)
{
    const struct stuck_call *message = NULL;
    size_t messages = 0;
    VEC_EACH (index, hang->blame.cycle) {
        const struct stuck_call *call = &hang->calls.items[*index];
        message = call->kind == STUCK_MESSAGE ? call : message;
        messages += call->kind == STUCK_MESSAGE;
    }
    if (messages == 0) {
        fputs("Do all ranks make their groups and collectives in one order?\n", out);
    } else if (messages == hang->blame.cycle.count) {
        fputs("Check the order, peers and tags of their sends and receives.\n", out);
    } else if (messages == 1 && !message->needs_any && !describe_stray_send(out, message) &&
               MEMBER_TEXT_WHERE(out, "Did r", message, member, member_is_absent(member))) {
        fprintf(out, " skip a %s?\n",
                stuck_call_waiter(message)->call->flags & CALL_RECEIVES ? "send" : "receive");
    }
}

/* The calls of a cycle, or else the ranks that wait only because of the root. */
static void describe_other_calls(FILE *out, const struct hang *hang)
{
    const index_vec *cycle = &hang->blame.cycle;
    for (size_t i = 0; i < cycle->count && i < MAX_LINES_SHOWN; i++)
        hang_text_write_wait(out, &hang->calls.items[cycle->items[i]], hang->still_runs);
    if (cycle->count > MAX_LINES_SHOWN)
        fprintf(out, "And so on, through %zu calls in all.\n", cycle->count);
    if (cycle->count)
        advise_on_cycle(out, hang);
    else if (hang->calls.count == 2)
        hang_text_write_wait(out, &hang->calls.items[!hang->blame.root], hang->still_runs);
    else if (hang->calls.count > 2)
        fprintf(out, "Ranks %s in %zu more calls.\n", hang->still_runs ? "wait" : "waited",
                hang->calls.count - 1);
}

/* Whether the member deserves a line. Even one that entered may be what blocks the others. */
static bool stands_out(const struct hang *hang, const struct hang_member *member)
{
    if (!member->summary || member->state == MEMBER_FINISHED)
        return false;
    /* The cycle and the stacks say as much. */
    if (hang->blame.cycle.count && hang->stacks.count)
        return false;
    if (hang->blame.cause == HANG_CAUSE_HOLDS_UP)
        return lists(&hang->blame.culprits, member->rank) ||
               lists(&hang->blame.leads, member->rank);
    return !member_is_waiting(member) || member->summary->final.stuck_kernel ||
           lists(&hang->blame.leads, member->rank) || rank_is_stopped(member->summary);
}

static void describe_member(FILE *out, const struct hang_member *member)
{
    char *last = member_text_last_activity(member);
    fprintf(out, "  Rank %d", member->rank);
    member_text_process(out, member->summary, false);
    fprintf(out, ": %s\n", last);
    free(last);
}

static void describe_members(FILE *out, const struct job *job, const struct hang *hang)
{
    size_t shown = 0;
    VEC_EACH (member, hang_root(hang)->members)
        if (stands_out(hang, member) && shown++ < MAX_MEMBERS_SHOWN)
            describe_member(out, member);
    /* A snapshot may have no stacks to tell of the culprits that hold up other calls. */
    VEC_EACH (rank, hang->blame.culprits) {
        const struct stuck_call *root = hang_root(hang);
        size_t at = VEC_PARTITION(member, root->members, member->rank < *rank);
        if (job_provides(job, IS_SNAPSHOT) && hang->blame.cause == HANG_CAUSE_HOLDS_UP &&
            (at == root->members.count || root->members.items[at].rank != *rank) &&
            shown++ < MAX_MEMBERS_SHOWN) {
            struct hang_member member = member_outside(job, *rank, 0, 0);
            describe_member(out, &member);
        }
    }
}

static void put_cause(FILE *out, const struct blame *blame)
{
    if (blame->cycle.count)
        member_text_ranks(out, " in a deadlock of r", &blame->culprits);
    else
        member_text_ranks(out, " because of r", &blame->culprits);
}

/* "saving a checkpoint", or "working" if no more is known. */
static const char *work_of(const struct rank_summary *summary)
{
    const char *phase = member_text_phase(&summary->final);
    return phase ? phase : summary->final.never_joined ? "starting up" : "working";
}

static void describe_work(FILE *out, const struct job *job, const struct hang *hang)
{
    const int_vec *ranks = hang->blame.culprits.count ? &hang->blame.culprits : &hang->blame.leads;
    int first = job_rank_index(job, ranks->items[0]);
    bool is_one = ranks->count == 1;
    member_text_ranks(
        out, hang->still_runs ? "The job waits for r" : "The job ended while it waited for r",
        ranks);
    fprintf(out, ", which %s still %s.\n",
            hang->still_runs ? is_one ? "is" : "are"
            : is_one         ? "was"
                             : "were",
            first < 0 ? "working" : work_of(&job->ranks.items[first]));
    hang_text_write_wait(out, hang_root(hang), hang->still_runs);
}

/* As the last call of a healthy job looks, while it runs or just after. */
static bool may_be_healthy(const struct hang *hang)
{
    const struct hang_member *waiter = stuck_call_waiter(hang_root(hang));
    return hang->is_usual_wait ||
           (hang->status == HANG_UNPROVEN && waiter && waiter->summary->final.states_lag);
}

static void describe_last_call(FILE *out, const struct hang *hang)
{
    fputs("Still open in the dumps: ", out);
    hang_text_put_call(out, hang_root(hang));
    if (!hang->is_usual_wait) {
        fputs(". This backend marks a call as finished late, so a healthy job's last call looks "
              "like this. If the log shows that it timed out, suspect the network or a device.\n",
              out);
        return;
    }
    fputs(". By the files' times it had waited no longer than is usual in this job.", out);
    if (MEMBER_TEXT_WHERE(out, " R", hang_root(hang), member, member_is_absent(member)))
        fputs(" had not reached it yet.", out);
    fputs(" If the job is stuck, dump it again.\n", out);
}

static void describe_waiting(FILE *out, const struct stuck_call *root)
{
    bool calls_differ = false;
    VEC_EACH (member, root->members)
        calls_differ |= member->mismatched && member_is_waiting(member);
    MEMBER_TEXT_WHERE(out, "R", root, member, member_is_waiting(member));
    fprintf(out, " entered %s and waited", calls_differ ? "a collective at that point" : "it");
    put_length(out, root);
    fputs(stuck_call_waiter(root)->failed_at != UNKNOWN ? ", until it failed.\n" : ".\n", out);
}

static void describe_call(FILE *out, const struct job *job, const struct hang *hang)
{
    const struct stuck_call *root = hang_root(hang);
    bool cannot_end = hang->blame.cause >= HANG_CAUSE_DEADLOCK;
    bool may_be_usual = root->waited == UNKNOWN && !cannot_end && hang->status == HANG_FOUND;
    fputs(may_be_usual                 ? "When it was dumped, the job was waiting"
          : hang->status == HANG_FOUND ? hang->still_runs ? "The job hangs" : "The job hung"
          : !hang->still_runs          ? "The job may have been stuck"
          : cannot_end                 ? "The job is stuck"
                                       : "The job may be stuck",
          out);
    put_cause(out, &hang->blame);
    if (hang->blame.cycle.count) {
        fputs(".\n", out);
    } else if (hang->status != HANG_FOUND) {
        fputs(hang->blame.cause == HANG_CAUSE_MISMATCH ? ": a collective is mismatched.\n" : ".\n",
              out);
        hang_text_write_wait(out, root, hang->still_runs);
        describe_states(out, hang);
    } else {
        fputs(": ", out);
        hang_text_put_call(out, root);
        fputs(" did not complete.\n", out);
        if (may_be_usual)
            fputs("That is a hang if the dumps are from a timeout, as PyTorch's own are. In a "
                  "running job it may be a usual wait.\n",
                  out);
        describe_waiting(out, root);
        describe_states(out, hang);
    }
    describe_other_calls(out, hang);
    describe_members(out, job, hang);
    if (hang->outlasted_timeout)
        fputs("It was still working when the others gave up; a longer timeout may do.\n", out);
    if (hang->blame.culprits.count == 0 && root->needs_any &&
        member_text_ranks(out, "The files cannot tell which was to send, of r", &hang->blame.leads))
        fputs(".\n", out);
}

static void describe_silence(FILE *out, const struct job *job, const struct hang *hang)
{
    struct short_text length = format_duration(hang_root(hang)->waited);
    if (hang->status >= HANG_NOT_YET) {
        fputs(hang->status == HANG_FOUND ? hang->still_runs ? "The job hangs" : "The job hung"
              : hang->still_runs         ? "The job may be stuck"
                                         : "The job may have been stuck",
              out);
        put_cause(out, &hang->blame);
        fputs(", outside any collective, send or receive.\n", out);
    }
    if (hang->status == HANG_WORKING)
        fprintf(out, "The job %s %s, with no collective or step in its last %s.\n",
                hang->still_runs ? "is still" : "ended while it was", work_of(job->ranks.items),
                length.text);
    else
        fprintf(out, "The files show no collective or step in the job's last %s%s.\n", length.text,
                hang->status == HANG_UNPROVEN ? ". It may have stalled where nothing is recorded"
                                              : ", and its stacks stand still");
    for (size_t i = 0; i < hang->blame.culprits.count && i < MAX_MEMBERS_SHOWN; i++) {
        struct hang_member member = member_outside(job, hang->blame.culprits.items[i], 0, 0);
        describe_member(out, &member);
    }
}

/* The kernel counts no process's bytes in send(), so a slow upload looks like a stuck one. */
static void warn_of_uploads(FILE *out, const struct job *job, const struct hang *hang)
{
    if (hang->status < HANG_NOT_YET || hang->outlasted_timeout || hang->blame.cycle.count)
        return;
    int_vec ranks = {0};
    VEC_EACH (summary, job->ranks) {
        const struct final_state *final = &summary->final;
        if (final->phase == SPAN_CHECKPOINT && !rank_is_stopped(summary) &&
            final->is_running == hang->still_runs &&
            (hang_root(hang)->kind == STUCK_OUTSIDE || lists(&hang->blame.culprits, summary->rank)))
            VEC_PUSH(ranks, summary->rank);
    }
    if (member_text_ranks(out, "R", &ranks))
        fprintf(out,
                " may %s uploading the checkpoint: bytes sent to a socket are not always seen.\n",
                hang->still_runs ? "still be" : "still have been");
    VEC_FREE(ranks);
}

void hang_text_write(FILE *out, const struct job *job, const struct hang *hang, size_t stack_groups)
{
    if (may_be_healthy(hang)) {
        describe_last_call(out, hang);
        return;
    }
    if (hang_root(hang)->kind == STUCK_OUTSIDE)
        describe_silence(out, job, hang);
    else if (hang->status == HANG_WORKING)
        describe_work(out, job, hang);
    else
        describe_call(out, job, hang);
    warn_of_uploads(out, job, hang);
    stack_text_groups(out, &hang->stacks, hang->still_runs, stack_groups);
    if (job_provides(job, IS_SNAPSHOT))
        snapshot_text_advise_on_hang(out, job, hang);
}
