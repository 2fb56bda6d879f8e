#include "base/tasks/scheduler.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory_cap.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "base/version.h"

#define LEADER 0
#define HEARTBEAT (250 * MILLISECOND)
#define POLL_INTERVAL (100 * MILLISECOND)
#define RESERVED_FILES 32
/* For its stack, its buffers and a file's events, with as much left for the rest. */
#define MEMORY_PER_THREAD (64 << 20)

struct header {
    int64_t status, length;
};

int scheduler_threads(const struct scheduler *scheduler)
{
    cpu_set_t cores[8];
    struct rlimit files;
    int64_t count = scheduler->threads ? scheduler->threads
                    : sched_getaffinity(0, sizeof cores, cores) == 0
                        ? CPU_COUNT_S(sizeof cores, cores)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    /* Each thread has one file open, and may open a second briefly. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < INT32_MAX)
        count = min64(count, ((int64_t)files.rlim_cur - RESERVED_FILES) / 2);
    count = min64(count, memory_cap() / MEMORY_PER_THREAD);
    return (int)max64(count, 1);
}

size_t scheduler_locality(struct scheduler *scheduler, const int_vec *processes)
{
    return names_intern(&scheduler->localities, (struct text){(const char *)processes->items,
                                                              processes->count * sizeof(int)});
}

/* Borrowed. The table holds only whole ints, which keeps them aligned. */
static int_vec processes_at(const struct scheduler *scheduler, size_t locality)
{
    struct text bytes = names_get(&scheduler->localities, locality);
    return (int_vec){(int *)bytes.bytes, .count = bytes.length / sizeof(int)};
}

size_t scheduler_common_locality(struct scheduler *scheduler, size_t first, size_t second)
{
    if (first == second || first == NO_LOCALITY)
        return first;
    int_vec ours = processes_at(scheduler, first), theirs = processes_at(scheduler, second),
            both = {0};
    VEC_EACH (process, ours)
        if (bsearch(process, theirs.items, theirs.count, sizeof(int), compare_int))
            VEC_PUSH(both, *process);
    size_t locality = both.count ? scheduler_locality(scheduler, &both) : NO_LOCALITY;
    VEC_FREE(both);
    return locality;
}

struct pack task_batch_add(struct task_batch *batch, size_t locality, int64_t bytes)
{
    VEC_PUSH(batch->tasks, (struct task){.locality = locality, .bytes = bytes});
    return (struct pack){.out = &VEC_LAST(batch->tasks).request};
}

void task_batch_free(struct task_batch *batch)
{
    VEC_EACH (task, batch->tasks)
        free(task->request.items);
    VEC_FREE(batch->tasks);
}

static bool send_message(const struct link *link, int to, enum pool_status status,
                         struct text bytes, int64_t timeout)
{
    struct header header = {status, (int64_t)bytes.length};
    bool sent = link->send(to, &header, sizeof header, timeout);
    for (int64_t at = 0; sent && at < header.length; at += LINK_LONGEST_MESSAGE)
        sent = link->send(to, bytes.bytes + at, min64(header.length - at, LINK_LONGEST_MESSAGE),
                          timeout);
    return sent;
}

/* After a timeout the link may still write to its buffers, so those are never freed. */
static bool receive_message(const struct link *link, int from, enum pool_status *status,
                            byte_vec *bytes, int64_t timeout)
{
    static struct header header;
    if (!link->receive(from, &header, sizeof header, timeout))
        return false;
    *status = header.status;
    *bytes = (byte_vec){xmalloc(header.length), header.length, header.length};
    for (int64_t at = 0; at < header.length; at += LINK_LONGEST_MESSAGE)
        if (!link->receive(from, bytes->items + at, min64(header.length - at, LINK_LONGEST_MESSAGE),
                           timeout))
            return false;
    return true;
}

static struct short_text own_layout(void)
{
    struct short_text hash;
    snprintf(hash.text, sizeof hash.text, "%016" PRIx64, layout_hash());
    return hash;
}

/* Every message of the leader's starts with its version and layout hash. Keep these two strings as
 * they are, so that any two builds can tell each other apart. */
static void pack_own_build(struct pack *pack)
{
    struct short_text layout = own_layout();
    pack_string(pack, &(char *){DDPTRACE_VERSION});
    pack_string(pack, &(char *){layout.text});
}

static bool check_leader_build(struct pack *pack, int self, struct error *error)
{
    char *version = NULL, *layout = NULL;
    pack_string(pack, &version);
    bool is_same =
        strcmp(version, DDPTRACE_VERSION) == 0 ||
        FAIL(error, "process %d is ddptrace %s, and cannot work for process 0, which is %s", self,
             DDPTRACE_VERSION, version);
    if (is_same) {
        pack_string(pack, &layout);
        is_same = strcmp(layout, own_layout().text) == 0 ||
                  FAIL(error,
                       "process %d and process 0 are different builds of ddptrace %s: the layouts "
                       "of their messages differ; install the same build on every node",
                       self, version);
    }
    free(version);
    free(layout);
    return is_same;
}

/* An empty kind tells the process to stop. */
static void pack_batch(struct pack *pack, char **kind, request_vec *requests)
{
    size_t count = requests->count;
    pack_string(pack, kind);
    pack_count(pack, &count);
    for (size_t i = 0; i < count; i++) {
        size_t index = pack->out ? i : VEC_PUSH(*requests, (byte_vec){0});
        pack_byte_vec(pack, &requests->items[index]);
    }
}

static bool send_batch(const struct scheduler *scheduler, int to, const char *kind,
                       request_vec *requests)
{
    byte_vec message = {0};
    struct pack pack = {.out = &message};
    pack_own_build(&pack);
    pack_batch(&pack, (char **)&kind, requests);
    bool sent =
        send_message(scheduler->link, to, POOL_MESSAGE, text_in(&message), scheduler->timeout);
    if (sent)
        VEC_FREE(message);
    return sent;
}

static bool fail_on_timeout(struct scheduler *scheduler, int process, struct error *error)
{
    scheduler->has_open_tasks = true;
    return FAIL(error, "process %d of %d has given no sign of life for %s", process,
                scheduler_size(scheduler), format_duration(scheduler->timeout).text);
}

/* Gives each request to the least loaded process of its locality. Returns each task's process. */
static int *assign_tasks(const struct scheduler *scheduler, struct task_batch *batch,
                         request_vec *assigned)
{
    int *owners = xcalloc(batch->tasks.count, sizeof *owners);
    int64_t *loads = xcalloc(scheduler_size(scheduler), sizeof *loads);
    VEC_EACH (task, batch->tasks) {
        int_vec eligible = processes_at(scheduler, task->locality);
        int owner = eligible.items[0];
        VEC_EACH (process, eligible)
            owner = loads[*process] < loads[owner] ? *process : owner;
        loads[owner] += task->bytes + 1;
        owners[task - batch->tasks.items] = owner;
        VEC_PUSH(assigned[owner], task->request);
    }
    free(loads);
    return owners;
}

static bool collect(struct scheduler *scheduler, const struct task_batch *batch, const int *owners,
                    struct thread_pool *pool, struct error *error)
{
    int64_t bytes = 0;
    VEC_EACH (task, batch->tasks)
        bytes += task->bytes;
    struct progress progress = progress_start(scheduler->link ? NULL : batch->verb, bytes);
    bool ok = true;
    for (size_t task = 0; ok && task < batch->tasks.count;) {
        byte_vec message;
        enum pool_status status;
        if (owners[task] == LEADER)
            status = thread_pool_next(pool, &message, POLL_INTERVAL);
        else if (!receive_message(scheduler->link, owners[task], &status, &message,
                                  scheduler->timeout))
            return fail_on_timeout(scheduler, owners[task], error);
        if (status == POOL_MESSAGE)
            ok = batch->receive(batch->receiver, task, &(struct pack){.in = text_in(&message)},
                                error);
        task += status == POOL_TASK_DONE;
        VEC_FREE(message);
        progress_update(&progress);
    }
    progress_end(&progress);
    return ok;
}

bool scheduler_run(struct scheduler *scheduler, struct task_batch *batch, struct error *error)
{
    request_vec *assigned = xcalloc(scheduler_size(scheduler), sizeof *assigned);
    int *owners = assign_tasks(scheduler, batch, assigned);
    bool ok = true;
    for (int process = LEADER + 1; ok && process < scheduler_size(scheduler); process++)
        if (assigned[process].count &&
            !send_batch(scheduler, process, batch->kind->name, &assigned[process]))
            ok = fail_on_timeout(scheduler, process, error);
    if (ok) {
        struct thread_pool *pool = thread_pool_start(batch->kind, batch->context, &assigned[LEADER],
                                                     scheduler_threads(scheduler));
        ok = collect(scheduler, batch, owners, pool, error);
        thread_pool_stop(pool);
    }
    scheduler->has_open_tasks |= !ok;
    for (int process = 0; process < scheduler_size(scheduler); process++)
        requests_free(&assigned[process]);
    free(assigned);
    free(owners);
    VEC_FREE(batch->tasks);
    return ok;
}

static void serve_batch(const struct scheduler *scheduler, const struct task_kind *kind,
                        const void *context, const request_vec *requests)
{
    struct thread_pool *pool =
        thread_pool_start(kind, context, requests, scheduler_threads(scheduler));
    for (size_t done = 0; done < requests->count;) {
        byte_vec message;
        enum pool_status status = thread_pool_next(pool, &message, HEARTBEAT);
        send_message(scheduler->link, LEADER, status, text_in(&message), LINK_FOREVER);
        done += status == POOL_TASK_DONE;
        VEC_FREE(message);
    }
    thread_pool_stop(pool);
}

/* Returns whether to wait for more. */
static bool serve_message(const struct scheduler *scheduler, struct pack *message,
                          const struct task_kind *const *kinds, const void *context)
{
    const struct link *link = scheduler->link;
    struct error error;
    if (!check_leader_build(message, link->self, &error)) {
        say("%s", error.text);
        link->abort(1);
        return false;
    }
    char *name = NULL;
    request_vec requests = {0};
    pack_batch(message, &name, &requests);
    while (*kinds && strcmp((*kinds)->name, name) != 0)
        kinds++;
    if (*kinds) {
        serve_batch(scheduler, *kinds, context, &requests);
    } else if (name[0]) {
        say("process %d cannot work for process 0: it knows no task named %s", link->self, name);
        link->abort(1);
    }
    requests_free(&requests);
    free(name);
    return *kinds != NULL;
}

void scheduler_serve(struct scheduler *scheduler, const struct task_kind *const *kinds,
                     const void *context)
{
    for (bool goes_on = true; goes_on;) {
        byte_vec message = {0};
        enum pool_status status;
        receive_message(scheduler->link, LEADER, &status, &message, LINK_FOREVER);
        goes_on = serve_message(scheduler, &(struct pack){.in = text_in(&message)}, kinds, context);
        VEC_FREE(message);
    }
}

void scheduler_end(struct scheduler *scheduler, int status)
{
    const struct link *link = scheduler->link;
    names_free(&scheduler->localities);
    if (!link)
        return;
    for (int process = LEADER + 1; link->self == LEADER && process < link->size; process++)
        scheduler->has_open_tasks =
            scheduler->has_open_tasks || !send_batch(scheduler, process, "", &(request_vec){0});
    if (scheduler->has_open_tasks)
        link->abort(status ? status : 1);
    link->close();
}
