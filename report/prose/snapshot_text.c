#include "report/prose/snapshot_text.h"

#include "analysis/hang/snapshot.h"

static bool has_gpu(const struct job *job)
{
    VEC_EACH (summary, job->ranks)
        VEC_EACH (group, summary->groups)
            if (group->on_device)
                return true;
    return false;
}

static bool has_open_call(const struct job *job, int rank)
{
    int rank_index = job_rank_index(job, rank);
    return rank_index >= 0 && job->ranks.items[rank_index].final.open_calls.count;
}

void snapshot_text_advise_on_hang(FILE *out, const struct job *job, const struct hang *hang)
{
    const struct blame *blame = &hang->blame;
    const struct stuck_call *root = hang_root(hang);
    bool has_stopped_gpu = blame->cause == HANG_CAUSE_HOLDS_UP && root->group->on_device &&
                           has_open_call(job, blame->culprits.items[0]);
    if (has_stopped_gpu)
        fputs("The host went on making calls that its GPU never finished: look for a CUDA error or "
              "an Xid in that rank's log, and in dmesg.\n",
              out);
    bool lacks_dump = false;
    VEC_EACH (rank, blame->leads)
        lacks_dump |= job_rank_index(job, *rank) < 0;
    if (lacks_dump)
        fputs("A rank writes no dump if it has died, or in the newest PyTorch if it is not itself "
              "in a call. Its log may tell which; 'ddptrace report' reads that too.\n",
              out);
    if (blame->cause == HANG_CAUSE_HOLDS_UP && root->kind == STUCK_COLLECTIVE &&
        stuck_call_count(root, member_is_absent) > stuck_call_count(root, member_has_entered))
        fputs("Most members did not make this call. Is it under a condition that only some meet?\n",
              out);
    if (blame->culprits.count == 0 && blame->leads.count == 0 && has_gpu(job) &&
        blame->cause != HANG_CAUSE_MISMATCH && !snapshot_shows_starts(job))
        fputs("With TORCH_NCCL_ENABLE_TIMING=1, the next dump shows whose GPU never started it.\n",
              out);
}

void snapshot_text_advise_on_times(FILE *out, const struct job *job)
{
    fprintf(out, "For times, %srun the job under 'ddptrace record'.\n",
            has_gpu(job) ? "set TORCH_NCCL_ENABLE_TIMING=1, or " : "");
}

void snapshot_text_note_blind_spots(FILE *out, const struct job *job)
{
    fprintf(out,
            "No call is stuck in the dumps. They do not show a wait in the store, in making a "
            "group%s or in another backend.\n",
            has_gpu(job) ? "" : ", in older gloo's sends and receives,");
}
