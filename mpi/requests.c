#include "mpi/requests.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/inject/handle_table.h"

/* Between two attempts of a loop that only polls, even in Python. */
#define POLL_GAP (5 * MICROSECOND)
/* A thread that polls for less than one part in this many has work of its own. */
#define POLLING_PARTS 8
#define FEW_REQUESTS 64

struct pending {
    word request;
    int64_t collective; /* 0 for a message */
    struct mpi_message posted;
    bool is_active, is_persistent;
    struct message model; /* if persistent: what each start posts */
};

static struct handle_table table;
static struct pending pending[HANDLE_SLOTS];
static _Atomic int pending_count;

/* The thread's present run of failed attempts. Its gaps are work, or time off the core. */
static THREAD_LOCAL struct {
    int64_t since, last, gaps;
} polling;

int64_t poll_begin(void)
{
    int64_t now = monotonic_ns(), gap = now - polling.last;
    polling.gaps += gap > POLL_GAP ? gap : 0;
    if (!polling.last || (now - polling.since - polling.gaps) * POLLING_PARTS < polling.gaps) {
        polling.since = now;
        polling.gaps = 0;
    }
    return polling.since + polling.gaps;
}

int64_t poll_end(bool has_succeeded)
{
    int64_t now = monotonic_ns();
    polling.last = has_succeeded ? 0 : now;
    return now;
}

void mpi_message_end(struct mpi_message *ended, const int *status, struct message_end end)
{
    struct message *message = &ended->message;
    int cancelled = 0;
    if (status && !end.failed && message->flags & CALL_NONBLOCKING)
        mpi.test_cancelled(status, &cancelled);
    if (cancelled) {
        end.flags |= EXIT_NO_MESSAGE;
    } else if (status && !end.failed && message->flags & CALL_RECEIVES) {
        message->peer = ended->first_peer + status[mpi.status_source];
        message->tag = status[mpi.status_source + 1];
        mpi.get_elements(status, mpi.type_byte, &message->bytes);
    }
    message_end(message, end);
}

static bool add(const struct pending *entry)
{
    int slot = handle_table_swap(&table, entry->request, HANDLE_FREE, HANDLE_BUSY);
    if (slot == NO_SLOT) {
        emit_loss();
        return false;
    }
    pending[slot] = *entry;
    pending_count++;
    atomic_store_explicit(&table.keys[slot], entry->request, memory_order_release);
    return true;
}

/* Hides an entry during a call: once MPI has freed a request, another thread may get its handle. */
static int hold(word request)
{
    return mpi_request_is_done(request) ? NO_SLOT
                                        : handle_table_swap(&table, request, request, HANDLE_BUSY);
}

static void let_go(int slot, bool is_kept)
{
    if (!is_kept)
        pending_count--;
    atomic_store_explicit(&table.keys[slot], is_kept ? pending[slot].request : HANDLE_FREE,
                          memory_order_release);
}

void request_follow_collective(word request, int64_t call)
{
    if (mpi_request_is_done(request))
        emit_exit(call, false);
    else
        add(&(struct pending){request, call, .is_active = true});
}

void request_follow_message(word request, struct mpi_message *message)
{
    if (mpi_request_is_done(request) ||
        !add(&(struct pending){request, .posted = *message, .is_active = true}))
        message_abandon(&message->message);
}

void request_keep(word handle, const struct mpi_message *message)
{
    add(&(struct pending){handle, .posted = *message, .is_persistent = true,
                          .model = message->message});
}

bool request_take(word handle, struct mpi_message *message)
{
    int slot = hold(handle);
    if (slot == NO_SLOT)
        return false;
    *message = pending[slot].posted;
    let_go(slot, false);
    return true;
}

static int start(const struct mpi_call *call, bool takes_array)
{
    word requests = call->arguments[takes_array];
    if (pending_count == 0 || !requests || !mpi_is_observed(call))
        return mpi_forward(call);
    int64_t now = monotonic_ns();
    for (int i = 0; i < (takes_array ? (int)call->arguments[0] : 1); i++) {
        int slot = handle_table_find(&table, mpi_handle_at(requests, i));
        if (slot == NO_SLOT || pending[slot].is_active)
            continue;
        pending[slot].is_active = true;
        pending[slot].posted.message = pending[slot].model;
        message_post(&pending[slot].posted.message, now);
    }
    return mpi_forward(call);
}

MPI_HOOK(Start, 1, start, false)
MPI_HOOK(Startall, 2, start, true)

static int release(const struct mpi_call *call, int unused)
{
    (void)unused;
    bool may_be_ours = pending_count && call->arguments[0] && mpi_is_observed(call);
    int slot = may_be_ours ? hold(mpi_handle_at(call->arguments[0], 0)) : NO_SLOT;
    if (slot != NO_SLOT) {
        if (pending[slot].collective)
            emit_exit(pending[slot].collective, false);
        else if (pending[slot].is_active)
            message_abandon(&pending[slot].posted.message);
        let_go(slot, false);
    }
    return mpi_forward(call);
}

MPI_HOOK(Request_free, 1, release, 0)

/* How a function tells which of its requests are done. Its last argument is for their statuses. */
enum completion {
    ONE_REQUEST,   /* request, [flag] */
    ALL_REQUESTS,  /* count, requests, [flag] */
    ANY_REQUEST,   /* count, requests, index, [flag] */
    SOME_REQUESTS, /* count, requests, how many, indices */
};

struct wait {
    enum completion completion;
    bool blocks;
    word requests;
    int count;
    int *slots; /* by request; NO_SLOT for those that are not followed, or are dealt with */
    int messages;
    bool has_collectives;
    struct message_end end;
};

static void finish(struct wait *wait, int index, const int *status)
{
    int slot = index >= 0 && index < wait->count ? wait->slots[index] : NO_SLOT;
    if (slot == NO_SLOT)
        return;
    struct pending *entry = &pending[slot];
    if (entry->collective) {
        emit_exit(entry->collective, wait->end.failed);
    } else {
        struct message_end end = wait->end;
        end.wait.start = max64(end.wait.start, entry->posted.message.posted);
        mpi_message_end(&entry->posted, status, end);
        wait->end.index++;
    }
    entry->is_active = false;
    let_go(slot, entry->is_persistent);
    wait->slots[index] = NO_SLOT;
}

/* After a call that succeeded: how many requests it found done, and where it lists them. */
static int count_done(const struct wait *wait, const struct mpi_call *call, const int **indices)
{
    const int *result = mpi_pointer(call->arguments[wait->completion == ONE_REQUEST ? 1 : 2]);
    if (wait->completion == ONE_REQUEST || wait->completion == ALL_REQUESTS)
        return wait->blocks || *result ? wait->count : 0;
    *indices = wait->completion == SOME_REQUESTS ? mpi_pointer(call->arguments[3]) : result;
    return wait->completion == SOME_REQUESTS ? (int)max64(*result, 0) : *result >= 0;
}

static void hold_requests(struct wait *wait)
{
    for (int i = 0; i < wait->count; i++) {
        int slot = hold(mpi_handle_at(wait->requests, i));
        if (slot != NO_SLOT && !pending[slot].is_active) {
            let_go(slot, true);
            slot = NO_SLOT;
        }
        wait->slots[i] = slot;
        wait->has_collectives |= slot != NO_SLOT && pending[slot].collective;
        wait->messages += slot != NO_SLOT && !pending[slot].collective;
    }
}

static void let_go_of_rest(struct wait *wait)
{
    for (int i = 0; i < wait->count; i++) {
        int slot = wait->slots[i];
        if (slot == NO_SLOT)
            continue;
        /* After an error, only the handles tell which are over. */
        if (mpi_handle_at(wait->requests, i) != pending[slot].request ||
            (wait->end.failed && pending[slot].is_persistent)) {
            finish(wait, i, NULL);
        } else {
            message_stop_waiting(&pending[slot].posted.message);
            let_go(slot, true);
        }
    }
}

static int run_wait(struct wait *wait, struct mpi_call call, struct mpi_status *spare)
{
    hold_requests(wait);
    if (!wait->messages && !wait->has_collectives)
        return mpi_forward(&call);
    word *statuses = &call.arguments[call.argument_count - 1];
    if (wait->messages && *statuses == mpi.status_ignore)
        *statuses = (word)spare;
    bool has_span = wait->blocks && wait->has_collectives;
    int64_t began = has_span       ? emit_span_start(SPAN_BLOCKED)
                    : wait->blocks ? monotonic_ns()
                                   : poll_begin();
    for (int i = 0; wait->blocks && i < wait->count; i++)
        if (wait->slots[i] != NO_SLOT && !pending[wait->slots[i]].collective)
            message_wait(&pending[wait->slots[i]].posted.message, began);

    int result = mpi_forward(&call);

    const int *indices = NULL, *status = wait->messages ? mpi_pointer(*statuses) : NULL;
    int done = result == MPI_OK ? count_done(wait, &call, &indices) : 0;
    bool is_shared = wait->completion == ALL_REQUESTS && wait->messages + wait->has_collectives > 1;
    wait->end = (struct message_end){{began, poll_end(done || wait->blocks)},
                                     .failed = result != MPI_OK,
                                     .flags = is_shared ? EXIT_SHARED_WAIT : 0};
    for (int i = 0; i < done; i++)
        finish(wait, indices ? indices[i] : i, status ? status + i * mpi.status_size : NULL);
    let_go_of_rest(wait);
    if (has_span)
        emit_span(SPAN_BLOCKED, began, monotonic_ns(), 0);
    return result;
}

static int complete(const struct mpi_call *call, struct wait wait)
{
    wait.requests = call->arguments[wait.completion != ONE_REQUEST];
    wait.count = wait.completion == ONE_REQUEST ? 1 : (int)call->arguments[0];
    if (pending_count == 0 || !wait.requests || !mpi_is_observed(call))
        return mpi_forward(call);
    if (wait.count <= FEW_REQUESTS) {
        struct mpi_status statuses[FEW_REQUESTS];
        int slots[FEW_REQUESTS];
        wait.slots = slots;
        return run_wait(&wait, *call, statuses);
    }
    int saved_errno = errno;
    struct mpi_status *statuses = malloc(wait.count * (sizeof *statuses + sizeof *wait.slots));
    errno = saved_errno;
    if (!statuses) {
        emit_loss();
        return mpi_forward(call);
    }
    wait.slots = (int *)(statuses + wait.count);
    int result = run_wait(&wait, *call, statuses);
    free(statuses);
    return result;
}

#define COMPLETION(suffix, kind, wait_count, test_count)                                           \
    MPI_HOOK(Wait##suffix, wait_count, complete, ((struct wait){kind, .blocks = true}))            \
    MPI_HOOK(Test##suffix, test_count, complete, ((struct wait){kind, .blocks = false}))

COMPLETION(, ONE_REQUEST, 2, 3)
COMPLETION(all, ALL_REQUESTS, 3, 4)
COMPLETION(any, ANY_REQUEST, 4, 5)
COMPLETION(some, SOME_REQUESTS, 5, 5)
