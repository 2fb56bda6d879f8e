#include "trace/watchdog/log_facts.h"

DECLARE_LAYOUT(stacks);
DECLARE_LAYOUT(interval);

LAYOUT(log_fact, NUMBER(kind), NUMBER(file), NUMBER(line), NUMBER(time), NUMBER(has_own_time),
       NUMBER(is_floating), NUMBER(is_repeat), NUMBER(rank), NUMBER(rank_is_assumed), NUMBER(task),
       NUMBER(local), NUMBER(index), NUMBER(size), NUMBER(group), NUMBER(description),
       NUMBER(group_is_shared), NUMBER(op), NUMBER(direction), NUMBER(is_batch), NUMBER(sequence),
       NUMBER(waited), NUMBER(elements), NUMBER(enqueued), NUMBER(completed), NUMBER(is_own_signal),
       NUMBER(type), NUMBER(message), NUMBER(frame), NUMBER(role), NUMBER(is_fatal), NUMBER(host),
       NUMBER(pid), NUMBER(signal), NUMBER(exit_status), NUMBER(is_out_of_memory),
       NUMBER(is_first));
LAYOUT(log_file, STRUCTS(facts, log_fact), STRUCT(stacks, stacks), STRUCT(times, interval));

struct log_fact log_fact_empty(void)
{
    return (struct log_fact){.time = UNKNOWN,
                             .rank = -1,
                             .task = -1,
                             .local = -1,
                             .index = -1,
                             .size = -1,
                             .sequence = UNKNOWN,
                             .waited = UNKNOWN,
                             .elements = UNKNOWN,
                             .enqueued = UNKNOWN,
                             .completed = UNKNOWN,
                             .pid = UNKNOWN};
}

void log_file_free(struct log_file *file)
{
    VEC_FREE(file->facts);
    stacks_free(&file->stacks);
}

void job_log_free(struct job_log *log)
{
    VEC_EACH (file, log->files)
        log_file_free(file);
    VEC_FREE(log->files);
    VEC_FREE(log->sources);
    VEC_FREE(log->facts);
}
