#include "report/prose/crash_text.h"

#include <inttypes.h>
#include <signal.h>

#include "report/prose/hang_text.h"
#include "report/prose/member_text.h"
#include "report/prose/stack_text.h"

#define LONGEST_MESSAGE 300

static void put_exception(FILE *out, const struct failure *failure)
{
    const char *message = failure->message ? failure->message : "";
    size_t length = strnlen(message, LONGEST_MESSAGE);
    while (length && (message[length] & 0xc0) == 0x80)
        length--;
    fprintf(out, "%s%s%.*s%s", failure->exception, length ? ": " : "", (int)length, message,
            message[length] ? "..." : "");
}

/* Not strsignal, so that a report reads the same everywhere. */
static void put_signal(FILE *out, int signal)
{
    static const char *const names[] = {[SIGHUP] = "SIGHUP",
                                        [SIGINT] = "SIGINT",
                                        [SIGQUIT] = "SIGQUIT",
                                        [SIGILL] = "SIGILL, an illegal instruction",
                                        [SIGABRT] = "SIGABRT, an abort",
                                        [SIGBUS] = "SIGBUS, as when /dev/shm is full",
                                        [SIGFPE] = "SIGFPE, an arithmetic error",
                                        [SIGKILL] = "SIGKILL",
                                        [SIGSEGV] = "SIGSEGV, a segmentation fault",
                                        [SIGPIPE] = "SIGPIPE",
                                        [SIGTERM] = "SIGTERM",
                                        [SIGXFSZ] = "SIGXFSZ, a file too large"};
    fprintf(out, "was killed by signal %d", signal);
    if (signal > 0 && (size_t)signal < COUNT_OF(names) && names[signal])
        fprintf(out, " (%s)", names[signal]);
}

static void describe_cause(FILE *out, const struct job *job, const struct crash *crash)
{
    const struct failure *failure = &crash->first->final.failure;
    member_text_process(out, crash->first, false);
    fputc(' ', out);
    if (crash->cause == CRASH_LOST_PEER) {
        fputs("lost a peer, and no file shows why.", out);
    } else if (crash->cause == CRASH_OUT_OF_MEMORY) {
        fputs("was killed by the kernel's out-of-memory killer.", out);
    } else if (crash->cause == CRASH_EXCEPTION) {
        fprintf(out, "failed%s with ",
                job->ranks.count > 1 && !crash->rivals.count ? " first" : "");
        put_exception(out, failure);
    } else if (crash->cause == CRASH_SIGNAL) {
        put_signal(out, failure->signal);
        fputc('.', out);
    } else if (failure->exit_status) {
        fprintf(out, "exited with status %d.", failure->exit_status);
    } else {
        fprintf(out, "ended while others still needed it: %s.", crash->first->ending);
    }
    fputc('\n', out);
    if (crash->cause == CRASH_LOST_PEER) {
        fputs("  ", out);
        put_exception(out, failure);
        fputc('\n', out);
    }
}

static void describe_others(FILE *out, const struct job *job, const struct crash *crash)
{
    if (crash->alike.count > 1 && member_text_ranks(out, "R", &crash->alike))
        fputs(" failed in the same way.\n", out);
    if (member_text_ranks(out, "R", &crash->rivals))
        fputs(
            " failed in another way, so close in time that the clocks cannot tell who was first.\n",
            out);
    if (member_text_ranks(out, "R", &crash->followers))
        fputs(" went down after it.\n", out);
    bool is_log = job_provides(job, HAS_FAILURES_ONLY);
    if (member_text_ranks(out,
                          is_log ? "The log has no error of r" : "Nothing more was recorded of r",
                          &crash->suspects))
        fputs(is_log ? ", as when one is killed or its host dies; look there first.\n"
                     : ", as when a host dies; look there.\n",
              out);
    if (!is_log && member_text_ranks(out, "There is no file for r", &job->missing_ranks))
        fputs(", which may have failed earlier; look there.\n", out);
    else if (crash->cause == CRASH_EXCEPTION && crash->is_of_transport)
        fputs(
            "That is an error of communication, so another rank or the network may be at fault.\n",
            out);
}

void crash_text_write(FILE *out, const struct job *job, const struct crash *crash,
                      const struct hang *hang, bool with_whole_stack)
{
    const struct rank_summary *first = crash->first;
    /* The rank that notices a mismatch need not be the one at fault. */
    bool is_mismatch = hang->status != HANG_NONE && hang->blame.cause == HANG_CAUSE_MISMATCH;
    if (is_mismatch) {
        fputs("The job crashed on a mismatched collective.\n", out);
        hang_text_write_mismatch(out, hang_root(hang));
    }
    fprintf(out, "%sank %d", is_mismatch ? "R" : "The job crashed: r", first->rank);
    describe_cause(out, job, crash);
    if (crash->frame) {
        fputs(first->final.failure.exception ? "  at " : "  last sampled at ", out);
        stack_text_place(out, &first->stacks, crash->frame);
        fputc('\n', out);
        stack_text_frames(out, &first->stacks, crash->frame, with_whole_stack);
    }
    if (first->steps.count)
        fprintf(out, "Its last whole step was %" PRId64 ".\n", VEC_LAST(first->steps).number);
    if (crash->cause == CRASH_SIGNAL && first->final.failure.signal == SIGKILL)
        fputs("If nobody killed it, check its host's log for the out-of-memory killer.\n", out);
    if (job_provides(job, HAS_FAILURES_ONLY) &&
        (crash->cause == CRASH_EXIT || (crash->cause == CRASH_SIGNAL && crash->is_of_transport)))
        fputs("The log has none of its own last words. A rank that times out or loses a peer ends "
              "so too, so it may be only a victim: add its output, and the other nodes' logs.\n",
              out);
    describe_others(out, job, crash);
    if (hang->status != HANG_NONE)
        hang_text_write_wait(out, hang_root(hang), hang->still_runs);
    if (hang->still_runs)
        fputs(hang->status == HANG_FOUND ? "Nothing has ended the job, so it will wait for ever.\n"
                                         : "Some ranks still run.\n",
              out);
}
