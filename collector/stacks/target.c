#include "collector/stacks/target.h"

#include <errno.h>

#include "base/numbers.h"
#include "base/process.h"
#include "collector/stacks/process_tree.h"

#define LONGEST_LOOK_INTERVAL (5 * SECOND)
/* A new process takes a moment to load all of Python and, under Yama, to allow the reading. */
#define PATIENCE SECOND
#define SEARCH_INTERVAL (200 * MILLISECOND)
#define INTERVAL_A_FILE (20 * MILLISECOND)

struct target *target_new(pid_t pid, const struct target *parent, int64_t now)
{
    struct target *target = xcalloc(1, sizeof *target);
    *target =
        (struct target){pid, process_unique_id(pid), parent ? STACK_OF_WORKER : 0, .since = now};
    /* A fork has Python where its parent has, which saves reading its long list of mappings. */
    if (parent && parent->state == TARGET_PYTHON && image_mark_holds(pid, &parent->image)) {
        struct python_runtime runtime = parent->threads.runtime;
        runtime.pid = pid;
        target->image = parent->image;
        target->state = TARGET_PYTHON;
        python_threads_init(&target->threads, &runtime, target->flags);
    }
    return target;
}

static void note_unknown_version(int minor, struct stack_log *log)
{
    char *version = minor ? xformat("3.%d", minor) : xstrdup("older");
    stack_log_note(log, NOTE_UNKNOWN_VERSION,
                   xformat("Python stacks are not recorded: they can be read from releases of "
                           "CPython " PYTHON_VERSIONS ", and this one is %s.",
                           version));
    free(version);
}

static bool is_alive(const struct target *target)
{
    return target->unique_id ? process_liveness(target->unique_id) == PROCESS_ALIVE
                             : process_state(target->pid);
}

static bool has_long_been(const struct target *target, enum target_state state, int64_t now)
{
    return target->state == state && now - target->since >= PATIENCE;
}

static enum target_state look(struct target *target, struct pass *pass)
{
    struct python_runtime runtime;
    if (!is_alive(target))
        return TARGET_GONE;
    if (!image_mark_take(target->pid, &target->image)) {
        if (!remote_is_forbidden(errno) || !python_seems_present(target->pid))
            return TARGET_NO_PYTHON;
        if (has_long_been(target, TARGET_FORBIDDEN_PYTHON, pass->now))
            stack_log_note(&pass->log, NOTE_FORBIDDEN,
                           xformat("Python stacks are not recorded: the recorder may not read the "
                                   "memory of %s. `ddptrace doctor` says how to allow it.",
                                   target->flags ? "the job's workers" : "the job"));
        return TARGET_FORBIDDEN_PYTHON;
    }
    enum python_presence presence = python_runtime_find(&runtime, target->pid);
    if (presence == PYTHON_ABSENT || !image_mark_holds(target->pid, &target->image))
        return TARGET_NO_PYTHON;
    if (presence == PYTHON_FOUND) {
        python_threads_init(&target->threads, &runtime, target->flags);
        return TARGET_PYTHON;
    }
    /* Some helper that the job runs is no reason for a warning. */
    if (!target->flags && has_long_been(target, TARGET_UNKNOWN_PYTHON, pass->now))
        note_unknown_version(runtime.layout.minor, &pass->log);
    return TARGET_UNKNOWN_PYTHON;
}

void target_follow(struct target *target, struct pass *pass)
{
    int64_t now = pass->now;
    if (target->image.value && !image_mark_holds(target->pid, &target->image)) {
        python_threads_free(&target->threads, pass);
        target->image.value = 0;
        target->state = TARGET_NO_PYTHON;
        target->since = target->next_look = now;
    }
    if (target->state == TARGET_PYTHON || target->state == TARGET_GONE || now < target->next_look)
        return;
    enum target_state state = look(target, pass);
    target->since = state == target->state ? target->since : now;
    target->state = state;
    target->next_look = now + min64((now - target->since) / 2, LONGEST_LOOK_INTERVAL);
}

/* Most children come from the first thread, and asking all costs a file for each. Most workers have
 * none, and are asked ever less often. */
void target_search(struct target *target, int64_t now, int_vec *children)
{
    if (now < target->next_search)
        return;
    size_t known = children->count;
    if (now < target->next_full_search) {
        process_first_children(target->pid, children);
    } else {
        int64_t files = (int64_t)process_all_children(target->pid, children);
        target->next_full_search =
            now + (target->flags ? 20 : 1) * SECOND + files * INTERVAL_A_FILE;
    }
    bool is_parent = !target->flags || children->count > known;
    int64_t lull = is_parent ? 0 : min64(now - target->since, LONGEST_LOOK_INTERVAL);
    target->next_search = now + max64(lull, SEARCH_INTERVAL);
}

void target_free(struct target *target, struct pass *pass)
{
    python_threads_free(&target->threads, pass);
    free(target->unique_id);
    free(target);
}
