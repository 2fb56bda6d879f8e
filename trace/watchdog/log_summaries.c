/* Turns what a log says of its ranks into summaries, and the rest into warnings. */
#include <signal.h>

#include "trace/watchdog/log_ranks.h"

/* The rules for crashes go by times, which exits lack. So these put them in order. */
#define AFTER_EXCEPTION SECOND
#define AFTER_FIRST_EXIT (5 * SECOND)
#define MAX_NOTES 3

struct making {
    const struct job_log *log;
    size_t first_exit_line;
    struct names closed; /* processes that a launcher ended */
    int64_t end;         /* of the log, which shows no stretch of the job */
};

static char *copy_of(const struct job_log *log, const struct log_fact *fact, uint32_t name)
{
    struct text text = fact_text(log, fact, name);
    return xstrndup(text.bytes, text.length);
}

uint32_t log_stack_copy(const struct job_log *log, const struct log_fact *fact,
                        struct rank_summary *summary)
{
    const struct stacks *from = &log->files.items[fact->file].stacks;
    uint32_t frames[MAX_STACK_DEPTH], stack = NO_FRAME;
    size_t depth = 0;
    for (uint32_t frame = fact->frame; frame && depth < MAX_STACK_DEPTH;
         frame = stacks_frame(from, frame)->caller)
        frames[depth++] = frame;
    while (depth--)
        stack = stacks_add_frame(&summary->stacks, stack, stacks_location(from, frames[depth]));
    return stack;
}

static char *describe_exception(const struct job_log *log, const struct log_fact *fact)
{
    struct text type = fact_text(log, fact, fact->type);
    struct text message = fact_text(log, fact, fact->message);
    return xformat("%.*s%s%.*s", (int)type.length, type.bytes, message.length ? ": " : "",
                   (int)message.length, message.bytes);
}

static char *describe_exit(const struct log_fact *fact)
{
    return fact->is_out_of_memory ? xstrdup("out of memory")
           : fact->signal         ? xformat("signal %d", fact->signal)
                                  : xformat("exit status %d", fact->exit_status);
}

static void set_exit(struct making *making, const struct log_fact *exit, struct failure *failure)
{
    size_t known = names_count(&making->closed);
    bool was_closed =
        !exit->is_first && exit->pid != UNKNOWN && KEY_INDEX(&making->closed, exit->pid) < known;
    /* torchrun lists together all that it found dead, and srun tells of each as it ends. */
    bool is_later =
        was_closed || (exit->signal == SIGTERM && exit->local >= 0 && !exit->is_first) ||
        (exit->local < 0 && !exit->is_out_of_memory && exit->line != making->first_exit_line);
    if (failure->time == UNKNOWN)
        failure->time = exit->time + AFTER_EXCEPTION + (is_later ? AFTER_FIRST_EXIT : 0);
    failure->signal = was_closed ? SIGTERM : exit->signal;
    failure->exit_status = was_closed ? 0 : exit->exit_status;
    failure->is_out_of_memory = exit->is_out_of_memory;
    /* The watchdog aborts whichever rank times out, and its lines may have gone elsewhere. */
    failure->is_of_transport |= failure->signal == SIGABRT && !failure->exception;
}

static void make_summary(struct making *making, const struct log_rank *rank, summary_vec *summaries)
{
    const struct job_log *log = making->log;
    const struct log_fact *exception = rank->exception, *exit = rank->exit;
    const struct log_fact *place = exit && exit->host ? exit : rank->place;
    struct rank_summary *summary =
        summary_begin(summaries, log->sources.items[rank->first->file], &(struct summary_needs){0});
    struct final_state *final = &summary->final;
    summary->rank = rank->rank;
    summary->event_count = 1;
    summary->window = (struct interval){making->end, making->end};
    final->time = making->end;
    summary->host = place ? copy_of(log, place, place->host) : NULL;
    final->pid = max64(exit && exit->pid != UNKNOWN ? exit->pid
                       : rank->place                ? rank->place->pid
                                                    : 0,
                       0);
    final->has_end = exception || exit || rank->left_early;
    summary->ending = exception          ? describe_exception(log, exception)
                      : exit             ? describe_exit(exit)
                      : rank->left_early ? xstrdup("its program exited before the others timed out")
                                         : NULL;
    bool has_raised = exception && rank->exception_is_early;
    if (has_raised && exception->role == EXCEPTION_EFFECT) {
        final->failure = (struct failure){exception->time, .signal = SIGTERM};
    } else if (has_raised) {
        final->failure = (struct failure){
            exception->time + (exception - log->facts.items), /* in the order of the lines */
            .exception = copy_of(log, exception, exception->type),
            .message = copy_of(log, exception, exception->message),
            .traceback = log_stack_copy(log, exception, summary),
            .is_of_transport = exception->role == EXCEPTION_TRANSPORT};
    }
    if (exit && !final->failure.signal && (rank->exit_is_early || has_raised))
        set_exit(making, exit, &final->failure);
}

/* What it says of no known rank, or NULL. */
static char *note_of(const struct job_log *log, const struct log_fact *fact, bool has_exits)
{
    bool is_loose_exit = fact->kind == FACT_EXIT && fact->rank < 0 &&
                         (fact->is_out_of_memory || (fact->signal && fact->signal != SIGTERM));
    bool is_loose_worker = fact->kind == FACT_WORKER_FAILED && !has_exits && fact->pid != UNKNOWN;
    char *what = NULL, *note = NULL;
    if (fact->kind == FACT_NOTE) {
        what = copy_of(log, fact, fact->message);
        note = xformat("Slurm says \"%s\"", what);
    } else if (fact->kind == FACT_EXCEPTION && fact->rank < 0 &&
               (fact->role == EXCEPTION_OWN || !fact->frame)) {
        what = describe_exception(log, fact);
        note = xformat("a process of unknown rank failed with %s", what);
    } else if (is_loose_exit || is_loose_worker) {
        what = describe_exit(fact);
        note = is_loose_exit ? xformat("task %d, of unknown ranks, ended: %s", fact->task, what)
                             : xformat("local rank %d of some node ended: %s", fact->local, what);
    }
    free(what);
    return note;
}

static void warn_of_the_rest(const struct job_log *log, string_vec *warnings)
{
    size_t notes[FACT_NOTE + 1] = {0};
    struct names told = {0};
    int_vec stuck = {0};
    bool has_exits = false;
    VEC_EACH (fact, log->facts)
        has_exits |= fact->kind == FACT_EXIT && fact->rank >= 0;
    VEC_EACH (fact, log->facts) {
        char *note = notes[fact->kind] < MAX_NOTES ? note_of(log, fact, has_exits) : NULL;
        size_t known = names_count(&told);
        if (note && names_intern(&told, text_of(note)) == known) {
            WARN(warnings, "%s:%zu: %s.", fact_path(log, fact), fact->line, note);
            notes[fact->kind]++;
        }
        free(note);
        if (fact->kind == FACT_STUCK_WATCHDOG && fact->rank >= 0)
            VEC_PUSH(stuck, fact->rank);
    }
    VEC_SORT(stuck, compare_int);
    VEC_KEEP(rank, stuck, rank + 1 == stuck.items + stuck.count || rank[0] != rank[1]);
    char *list = rank_list_format(stuck.items, stuck.count);
    if (stuck.count)
        WARN(warnings,
             "PyTorch's watchdog itself got stuck on rank%s %s, as it does in a CUDA call that "
             "never returns, or behind Python's lock.",
             plural(stuck.count), list);
    free(list);
    VEC_FREE(stuck);
    names_free(&told);
}

void log_summaries_make(const struct job_log *log, const struct log_ranks *ranks,
                        summary_vec *summaries, string_vec *warnings)
{
    struct making making = {.log = log};
    VEC_EACH (fact, log->facts) {
        if (fact->kind == FACT_CLOSED)
            KEY_INDEX(&making.closed, fact->pid);
        if (fact->kind == FACT_EXIT && !making.first_exit_line)
            making.first_exit_line = fact->line;
        making.end = max64(making.end, fact->time + AFTER_EXCEPTION + AFTER_FIRST_EXIT);
    }
    VEC_EACH (rank, ranks->list) {
        make_summary(&making, rank, summaries);
        VEC_LAST(*summaries).world_size = ranks->world_size;
    }
    log_groups_fill(log, ranks, summaries);
    warn_of_the_rest(log, warnings);
    names_free(&making.closed);
}
