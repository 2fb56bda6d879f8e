#include "trace/watchdog/writers.h"

#include <signal.h>

#include "trace/watchdog/log_scan.h"

/* A table from some numbers to a fact. */
struct fact_table {
    struct names keys;
    VEC(struct log_fact *) facts;
};

static struct log_fact **slot_at(struct fact_table *table, size_t key)
{
    if (key >= table->facts.count)
        key = VEC_PUSH(table->facts, NULL);
    return &table->facts.items[key];
}
#define SLOT(table, ...) slot_at(&(table), KEY_INDEX(&(table).keys, __VA_ARGS__))

static void fact_table_free(struct fact_table *table)
{
    names_free(&table->keys);
    VEC_FREE(table->facts);
}

static bool is_by_rank(const struct log_fact *fact)
{
    return fact->kind <= FACT_EXCEPTION && fact->kind != FACT_REPORTED;
}

/* A task is a node if it runs a launcher, or if it is not the rank that it labels. */
static bool tasks_may_be_ranks(const struct job_log *log)
{
    struct fact_table speakers = {0};
    const struct log_fact *first_exit = NULL;
    bool may_be = true;
    VEC_EACH (fact, log->facts) {
        may_be &= fact->kind != FACT_WORKER_FAILED && fact->kind != FACT_CLOSED &&
                  (fact->kind != FACT_EXIT || fact->rank < 0) && fact->local < 0;
        if (is_by_rank(fact) && fact->task >= 0)
            may_be &= fact->index <= fact->task && (fact->rank < 0 || fact->rank == fact->task);
        if (is_by_rank(fact) && fact->rank >= 0)
            *SLOT(speakers, fact->rank) = fact;
        first_exit = !first_exit && fact->kind == FACT_EXIT ? fact : first_exit;
    }
    /* A rank that was the first to be killed cannot go on to tell of the others. */
    if (first_exit && first_exit->signal != SIGABRT && !first_exit->exit_status &&
        first_exit->signal != SIGTERM) {
        const struct log_fact *speaker = *SLOT(speakers, first_exit->task);
        may_be &=
            !speaker || speaker < first_exit || speaker->is_floating != first_exit->is_floating;
    }
    fact_table_free(&speakers);
    return may_be;
}

/* Line numbers look like labels, but never come twice. */
static bool labels_repeat(const struct job_log *log)
{
    struct fact_table lines = {0};
    bool repeats = false, differs = false;
    VEC_EACH (fact, log->facts) {
        if (fact->task < 0 || !fact_is_failure(fact))
            continue;
        struct log_fact **first = SLOT(lines, fact->file, fact->task);
        repeats |= (*first && (*first)->line != fact->line) || fact->frame;
        differs |= is_by_rank(fact) && fact->task != fact->index && fact->task != fact->rank;
        *first = fact;
    }
    fact_table_free(&lines);
    return repeats || !differs;
}

static bool is_in_default_group(const struct job_log *log, const struct log_fact *fact)
{
    return text_is(fact_text(log, fact, fact->description), "default_pg") ||
           fact_is_of_group_0(log, fact);
}

/* A repeat with no rank adds nothing to the line that it repeats. */
static void drop_repeats(struct job_log *log)
{
    struct fact_table originals = {0};
    VEC_EACH (fact, log->facts)
        if (is_by_rank(fact) && (!fact->is_repeat || fact->rank >= 0))
            *SLOT(originals, fact->kind, fact->index, fact->sequence, fact->waited) = fact;
    VEC_KEEP(fact, log->facts,
             !fact->is_repeat || fact->rank >= 0 ||
                 !*SLOT(originals, fact->kind, fact->index, fact->sequence, fact->waited));
    fact_table_free(&originals);
}

/* Unless its process exits with it, or it is its rank's last word, an exception was caught. */
static void find_fatal_exceptions(struct job_log *log)
{
    struct fact_table last = {0};
    VEC_EACH (fact, log->facts) {
        if (fact->kind == FACT_EXCEPTION && fact->rank >= 0) {
            *SLOT(last, fact->rank) = fact;
        } else if (fact->kind == FACT_EXIT && fact->rank >= 0 && fact->exit_status) {
            struct log_fact *exception = *SLOT(last, fact->rank);
            if (exception)
                exception->is_fatal = true;
        }
    }
    fact_table_free(&last);
    bool has_exit = false;
    for (size_t i = log->facts.count; i--;) {
        struct log_fact *fact = &log->facts.items[i];
        has_exit |= fact->kind == FACT_WORKER_FAILED && (fact->exit_status || fact->pid == UNKNOWN);
        fact->is_fatal |= fact->kind == FACT_EXCEPTION && fact->rank < 0 && has_exit;
        has_exit &= fact->kind != FACT_TIMEOUT;
    }
    VEC_KEEP(fact, log->facts,
             fact->kind != FACT_EXCEPTION || fact->is_fatal || fact->role >= EXCEPTION_TRANSPORT);
}

/* Where a node's other lines tell its first rank, a local label gives the rank. A rank that speaks
 * later did not die of that exception, which must then be another node's. */
static void find_ranks_by_local(struct job_log *log)
{
    struct fact_table nodes = {0}, mixed = {0}, speakers = {0};
    VEC_EACH (fact, log->facts) {
        if (fact->rank >= 0 && fact_is_timeout(fact))
            *SLOT(speakers, fact->rank) = fact;
        if (fact->rank < 0 || fact->local < 0)
            continue;
        struct log_fact **first = SLOT(nodes, fact->file, fact->task);
        if (*first && (*first)->rank - (*first)->local != fact->rank - fact->local)
            *SLOT(mixed, fact->file, fact->task) = fact;
        *first = fact;
    }
    VEC_EACH (fact, log->facts) {
        if (fact->kind != FACT_EXCEPTION || fact->rank >= 0 || fact->local < 0 ||
            *SLOT(mixed, fact->file, fact->task))
            continue;
        const struct log_fact *peer = *SLOT(nodes, fact->file, fact->task);
        int rank = peer ? rank_or_none(peer->rank - peer->local + fact->local) : -1;
        fact->rank = *SLOT(speakers, rank) ? -1 : rank;
    }
    fact_table_free(&nodes);
    fact_table_free(&mixed);
    fact_table_free(&speakers);
}

void writers_find(struct job_log *log)
{
    bool tasks_are_ranks = tasks_may_be_ranks(log) && labels_repeat(log);
    bool shows_subgroups = false, has_labels = false;
    drop_repeats(log);
    VEC_EACH (fact, log->facts) {
        shows_subgroups |= fact->rank >= 0 && fact->index >= 0 && fact->rank != fact->index;
        has_labels |= is_by_rank(fact) && fact->task > 0;
    }
    VEC_EACH (fact, log->facts) {
        if (fact->kind == FACT_RANK && fact->rank < 0 && tasks_are_ranks && has_labels)
            fact->rank = fact->task;
        if (fact->rank >= 0 || !(is_by_rank(fact) || fact->kind == FACT_EXIT))
            continue;
        if (tasks_are_ranks && fact->task >= 0) {
            fact->rank = fact->task;
        } else if (fact->index >= 0 && (is_in_default_group(log, fact) || !shows_subgroups)) {
            fact->rank = fact->index;
            fact->rank_is_assumed = !is_in_default_group(log, fact);
        }
    }
    find_ranks_by_local(log);
    find_fatal_exceptions(log);
}

/* torchrun's first exit may be a victim's. So if a traceback tells of a lost peer, that is taken
 * for it, which blames nobody. */
static void attach_tracebacks(struct job_log *log)
{
    struct fact_table loose = {0}, named = {0};
    VEC_EACH (fact, log->facts) {
        if (fact->kind == FACT_EXCEPTION && fact->rank >= 0) {
            *SLOT(named, fact->rank) = fact;
        } else if (fact->kind == FACT_EXCEPTION && fact->role != EXCEPTION_EFFECT) {
            struct log_fact **best = SLOT(loose, fact->file, fact->task, fact->local);
            *best = !*best || fact->role >= (*best)->role ? fact : *best;
        }
    }
    VEC_EACH (exit, log->facts) {
        if (exit->kind != FACT_EXIT || exit->rank < 0 || !exit->exit_status ||
            *SLOT(named, exit->rank))
            continue;
        struct log_fact *exception = *SLOT(loose, exit->file, exit->task, exit->local);
        if (!exception && exit->is_first)
            exception = *SLOT(loose, exit->file, exit->task, -1);
        if (exception && exception->rank < 0)
            exception->rank = exit->rank;
    }
    fact_table_free(&loose);
    fact_table_free(&named);
}

/* Two processes that give the same number are in different groups. */
static void check_assumed_ranks(struct job_log *log)
{
    struct fact_table timeouts = {0}, speakers = {0};
    VEC_EACH (fact, log->facts) {
        log->ranks_are_assumed |= fact->rank_is_assumed;
        if (!fact->rank_is_assumed)
            continue;
        *SLOT(speakers, fact->rank) = fact;
        if (fact->kind != FACT_TIMEOUT || fact->is_repeat)
            continue;
        struct log_fact **first = SLOT(timeouts, fact->rank);
        log->ranks_are_ambiguous |=
            *first && ((*first)->sequence != fact->sequence || (*first)->waited != fact->waited);
        *first = fact;
    }
    /* So is one that the watchdog aborted under another number than it gave. */
    VEC_EACH (fact, log->facts)
        log->ranks_are_ambiguous |= log->ranks_are_assumed && fact->is_first &&
                                    fact->signal == SIGABRT && !*SLOT(speakers, fact->rank);
    VEC_EACH (fact, log->facts)
        if (log->ranks_are_ambiguous && fact->rank_is_assumed && fact->kind == FACT_EXCEPTION)
            fact->rank = -1;
    fact_table_free(&timeouts);
    fact_table_free(&speakers);
}

void writers_settle(struct job_log *log)
{
    attach_tracebacks(log);
    check_assumed_ranks(log);
}
