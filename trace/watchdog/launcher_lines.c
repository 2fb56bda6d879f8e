/* What torchrun, Slurm and mpirun say of how processes ended. */
#include <signal.h>

#include "trace/watchdog/log_scan.h"

/* Python gives a signal as a negative status. */
static void set_status(struct log_fact *fact, int64_t status)
{
    fact->signal = status < 0 && status > -NSIG ? (int)-status : 0;
    fact->exit_status = status > 0 && status < 256 ? (int)status : 0;
}

/* torchrun 2.1 and 2.2: "[2024-03-21 02:07:08,408] torch.distributed". */
static void take_date(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    size_t length = strlen("[2024-03-21 02:07:08,408"), end = scan->phrase - scan->line.bytes;
    struct text rest = text_after(scan->line, end > length ? end - length : 0);
    struct captures found;
    if (pattern_take(&rest, "[#-#-# #:#:#,", &found))
        log_scan_set_time(scan, found.numbers + 1);
}

static void take_failed_worker(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_WORKER_FAILED);
    set_status(&fact, found->numbers[0]);
    fact.local = rank_or_none(found->numbers[1]);
    fact.pid = found->numbers[2];
    log_scan_add(scan, fact);
}

static void take_failed_child(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_WORKER_FAILED);
    fact.local = rank_or_none(found->numbers[0]);
    log_scan_add(scan, fact);
}

static void take_closed(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_CLOSED);
    fact.pid = found->numbers[0];
    log_scan_add(scan, fact);
}

static void take_restart(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    log_scan_add(scan, log_scan_begin(scan, FACT_RESTART));
}

/* An exit that takes several lines. */
static struct log_fact *open_exit(struct log_scan *scan)
{
    return &log_scan_block(scan, false)->exit;
}

static void add_exit(struct log_scan *scan, struct log_fact *exit)
{
    if (exit->kind == FACT_EXIT)
        log_scan_add(scan, *exit);
    *exit = (struct log_fact){.rank = exit->rank};
}

static void take_root_cause(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    open_exit(scan)->is_first = true;
}

static void take_host(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct captures found;
    /* Only the summary pads so. The word may be in anything else. */
    if (scan->phrase[strlen("host")] == ' ' && pattern_take(&scan->rest, "$ ", &found))
        open_exit(scan)->host = log_scan_name(scan, found.words[0]);
}

static void take_summary_rank(struct log_scan *scan, const struct captures *found)
{
    struct log_fact *exit = open_exit(scan), fact = log_scan_begin(scan, FACT_EXIT);
    fact.rank = rank_or_none(found->numbers[0]);
    fact.local = rank_or_none(found->numbers[1]);
    fact.host = exit->host;
    fact.is_first = exit->is_first;
    *exit = fact;
}

static void take_summary_status(struct log_scan *scan, const struct captures *found)
{
    struct log_fact *exit = open_exit(scan);
    set_status(exit, found->numbers[0]);
    exit->pid = found->numbers[1];
    add_exit(scan, exit);
}

/* srun gives a signal by its description. */
static bool take_srun_reason(struct text reason, struct log_fact *fact)
{
    static const char *const signals[] = {[SIGHUP] = "Hangup",
                                          [SIGINT] = "Interrupt",
                                          [SIGILL] = "Illegal instruction",
                                          [SIGABRT] = "Aborted",
                                          [SIGBUS] = "Bus error",
                                          [SIGFPE] = "Floating point exception",
                                          [SIGKILL] = "Killed",
                                          [SIGSEGV] = "Segmentation fault",
                                          [SIGTERM] = "Terminated"};
    struct captures found;
    if (pattern_take(&reason, "Exited with exit code #", &found))
        set_status(fact, found.numbers[0]);
    for (size_t signal = 0; signal < COUNT_OF(signals); signal++)
        if (signals[signal] && text_starts(reason, signals[signal]))
            fact->signal = (int)signal;
    fact->is_out_of_memory = text_starts(reason, "Out Of Memory");
    return fact->signal || fact->exit_status || fact->is_out_of_memory;
}

static void take_srun_exit(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_EXIT);
    struct text host = found->words[0], tasks = found->words[1];
    if (!text_has(host, ",") && !text_has(host, "["))
        fact.host = log_scan_name(scan, host);
    if (take_srun_reason(scan->rest, &fact))
        log_scan_add_each(scan, text_after(tasks, text_starts(tasks, "s")), &fact, &fact.task);
}

/* Open MPI 5 breaks the line before "signal". */
static void take_mpirun_victim(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_EXIT);
    fact.task = rank_or_none(found->numbers[0]);
    fact.pid = found->numbers[1] > 0 ? found->numbers[1] : UNKNOWN;
    fact.host = log_scan_name(scan, found->words[0]);
    *open_exit(scan) = fact;
}

static void take_mpirun_signal(struct log_scan *scan, const struct captures *found)
{
    struct log_fact *exit = open_exit(scan);
    set_status(exit, -rank_or_none(found->numbers[0]));
    if (exit->rank < 0)
        add_exit(scan, exit);
}

/* "[[4242,1],2]" or "[prterun-node1-4242@1,2]". */
static void take_mpirun_name(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct captures found;
    struct log_fact fact = log_scan_begin(scan, FACT_EXIT);
    while (pattern_find(&scan->rest, ",#]", &found))
        fact.task = rank_or_none(found.numbers[0]);
    *open_exit(scan) = fact;
}

static void take_mpirun_status(struct log_scan *scan, const struct captures *found)
{
    struct log_fact *exit = open_exit(scan);
    set_status(exit, found->numbers[0]);
    add_exit(scan, exit);
}

/* HPE's mpiexec. */
static void take_pals_exit(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_EXIT);
    int status = rank_or_none(found->numbers[1]);
    fact.task = rank_or_none(found->numbers[0]);
    set_status(&fact, text_has(scan->line, "died from") ? -status : status);
    if (fact.signal || fact.exit_status)
        log_scan_add(scan, fact);
}

static void take_note(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct log_fact fact = log_scan_begin(scan, FACT_NOTE);
    struct text note = text_after(scan->line, scan->phrase - scan->line.bytes);
    while (note.length && strchr(" *.", note.bytes[note.length - 1]))
        note.length--;
    fact.message = log_scan_name(scan, note);
    log_scan_add(scan, fact);
}

const struct phrase launcher_phrases[] = {
    {"] torch.distributed.", take_date},
    {"failed (exitcode: #) local_rank: # (pid: #)", take_failed_worker},
    {"Sending process # closing signal", take_closed},
    {"will restart worker group", take_restart},
    {"Root Cause (first observed failure):", take_root_cause},
    {"host : ", take_host},
    {"rank : # (local_rank: #)", take_summary_rank},
    {"exitcode : # (pid: #)", take_summary_status},
    /* torch.multiprocessing, and DeepSpeed's launcher. */
    {"-- Process # terminated with", take_failed_child},
    {"ProcessExitedException: process # terminated with", take_failed_child},
    {"Killing subprocess #", take_closed},

    {"srun: error: $: task$: ", take_srun_exit},
    {"Node failure on ", take_note},
    {"CANCELLED AT ", take_note},
    {"Detected # oom", take_note},

    {"noticed that process rank # with PID # on node $ exited", take_mpirun_victim},
    {"signal # (", take_mpirun_signal},
    {"Process name: [", take_mpirun_name},
    {"Exit code: #", take_mpirun_status},
    {"rank # died from signal #", take_pals_exit},
    {"rank # exited with code #", take_pals_exit},
    {0},
};
