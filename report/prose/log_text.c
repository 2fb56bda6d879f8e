#include "report/prose/log_text.h"

#include "report/prose/hang_text.h"
#include "report/prose/member_text.h"
#include "report/prose/stack_text.h"

#define MAX_CALLS_SHOWN 4
#define MAX_RANKS_SHOWN 3

static bool has_timed_out(const struct hang_member *member)
{
    return member->call && member->failed_at != UNKNOWN;
}

static void describe_root(FILE *out, const struct hang *hang)
{
    const struct stuck_call *root = hang_root(hang);
    fputs("The job hung", out);
    member_text_ranks(out, " because of r", &hang->blame.culprits);
    fputs(": ", out);
    hang_text_put_call(out, root);
    fputs(" did not complete.\n", out);
    MEMBER_TEXT_WHERE(out, "R", root, member, has_timed_out(member));
    if (root->waited == UNKNOWN)
        fputs(" gave up on it.\n", out);
    else
        fprintf(out, " timed out in it after %s.\n", format_duration(root->waited).text);
    if (MEMBER_TEXT_WHERE(out, "R", root, member, member->call && !has_timed_out(member)))
        fputs(" had entered it too.\n", out);
    if (MEMBER_TEXT_WHERE(out, "R", root, member, member_has_finished(member)))
        fputs(" finished it.\n", out);
    if (MEMBER_TEXT_WHERE(out, "R", root, member, member_is_absent(member)))
        fputs(" never entered it.\n", out);
    if (stuck_call_count(root, member_is_mismatched))
        hang_text_write_mismatch(out, root);
    size_t shown = 1;
    VEC_EACH (call, hang->calls)
        if (call != root && shown++ < MAX_CALLS_SHOWN)
            hang_text_write_wait(out, call, false);
    if (shown > MAX_CALLS_SHOWN)
        fprintf(out, "Ranks timed out in more calls.\n");
}

static void describe_leads(FILE *out, const struct job *job, const struct hang *hang)
{
    static const char *const reasons[] = {
        [LEAD_SILENT] = "reported no timeout: stuck elsewhere, dead, or ended before it could",
        [LEAD_ENTERED_ALONE] = "made a call that most ranks did not, unless all those were stuck",
        [LEAD_MISMATCHED] = "called something else than most that the log shows",
        [LEAD_FINISHED] = "got through a call that most ranks did not",
        [LEAD_BEHIND] = "did not get through a call that most ranks finished",
        [LEAD_LATE] = "came only after others had given up",
        [LEAD_ENQUEUED_LESS] = "had enqueued fewer calls than most",
        [LEAD_ELSEWHERE] = "waited in another call than most ranks",
    };
    const struct blame *blame = &hang->blame;
    if (member_text_ranks(out, blame->culprits.count ? "Look also at r" : "Look first at r",
                          &blame->leads))
        fprintf(out, ", which %s. That is a lead, not a verdict.\n", reasons[blame->lead_reason]);
    else if (job_provides(job, LACKS_JOB_RANKS))
        fputs("Those are numbers within several groups. PyTorch 2.1 gives no ranks of the job; "
              "srun --label and mpirun --tag-output would.\n",
              out);
    else if (blame->culprits.count == 0 && blame->cause != HANG_CAUSE_MISMATCH)
        fputs(hang->calls.count > 1
                  ? "Every rank in the log waited. Do all make their calls in one "
                    "order? If so, suspect the network or a device.\n"
              : hang_root(hang)->sequence == UNKNOWN
                  ? "Every rank in the log waited: suspect calls that differ, the network or a "
                    "device.\n"
                  : "Every rank in the log entered it: suspect the network or a device.\n",
              out);
    if (job_provides(job, LACKS_WORLD_SIZE) && !job_provides(job, LACKS_JOB_RANKS) &&
        blame->culprits.count == 0)
        fprintf(out,
                "The log does not say how many ranks the job has. Any above %d were silent too.\n",
                job->world_size - 1);
}

/* Those of which the log says more. */
static void describe_ranks(FILE *out, const struct job *job, const int_vec *ranks, size_t *shown)
{
    VEC_EACH (rank, *ranks) {
        struct hang_member member = member_outside(job, *rank, 0, 0);
        const struct rank_summary *summary = member.summary;
        if (!summary || !(summary->host || summary->final.has_end || summary->groups.count) ||
            ++*shown > MAX_RANKS_SHOWN)
            continue;
        char *last = member_text_last_activity(&member);
        fprintf(out, "  Rank %d", *rank);
        member_text_process(out, summary, false);
        fprintf(out, ": %s\n", last);
        free(last);
    }
}

static void advise(FILE *out)
{
    fputs("Next time, run the job under 'ddptrace record', which shows every rank's calls and "
          "stacks. Or set TORCH_NCCL_TRACE_BUFFER_SIZE=2000 and TORCH_NCCL_DUMP_ON_TIMEOUT=1, and "
          "give 'ddptrace report' the dumps. Recent PyTorch may have left them already, in "
          "~/.cache/torch or at TORCH_FR_DUMP_TEMP_FILE.\n",
          out);
}

void log_text_write(FILE *out, const struct job *job, const struct hang *hang, size_t stack_groups)
{
    if (hang->status == HANG_NONE) {
        fputs("Inconclusive: the job failed or was ended, but the log shows no call that timed out "
              "and no rank that failed first. If it is one node's, add those of the others.\n",
              out);
        advise(out);
        return;
    }
    size_t shown = 0;
    describe_root(out, hang);
    describe_leads(out, job, hang);
    describe_ranks(out, job, &hang->blame.culprits, &shown);
    describe_ranks(out, job, &hang->blame.leads, &shown);
    stack_text_groups(out, &hang->stacks, false, stack_groups);
    if (hang->blame.culprits.count == 0)
        advise(out);
    else if (hang->blame.cause == HANG_CAUSE_HOLDS_UP)
        fputs("A log does not show what a rank did instead; 'ddptrace record' does.\n", out);
}
