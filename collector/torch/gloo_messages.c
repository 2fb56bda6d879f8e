/* PyTorch's sends and receives on gloo. Each makes a buffer of gloo's TCP transport, posts it with
 * the tag as its slot, and later waits on it. The hooks are on the buffer, since PyTorch's own
 * functions return objects in a way that C cannot pass on. */
#include "collector/inject/handle_table.h"
#include "collector/inject/hook.h"
#include "collector/inject/messages.h"
#include "collector/torch/gloo_groups.h"
#include "collector/torch/unwind.h"

/* dist.send and dist.recv post and then wait, with only the interpreter in between. */
#define AT_ONCE (200 * MICROSECOND)

#define BUFFER "_ZN4gloo9transport3tcp13UnboundBuffer"
#define MILLISECONDS "NSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"

/* Defines `name` as the hook for `mangled`. In its body, REAL(name) is the function it hides. */
#define HOOK(type, name, mangled, ...)                                                             \
    static struct hook name##_hook = {.symbol = mangled};                                          \
    EXPORT type name(__VA_ARGS__) __asm__(mangled);                                                \
    type name(__VA_ARGS__)
#define REAL(name) ((__typeof__(name) *)hook_target(&name##_hook, __builtin_return_address(0)))

static struct handle_table buffers;
static struct message messages[HANDLE_SLOTS];
static _Atomic int pending_count;

static THREAD_LOCAL struct {
    const void *buffer, *transport;
    size_t size;
} newest;
static THREAD_LOCAL struct {
    const struct message *message;
    int64_t returned;
} last_posted;

/* One wait of PyTorch's. */
struct wait {
    int slot;     /* NO_SLOT until a buffer that was seen posted is waited on */
    int64_t call; /* of the wait alone */
    int64_t start;
    struct wait *outer; /* a future's callback may wait too */
};
static THREAD_LOCAL struct wait *current_wait;
static _Atomic bool sees_posts;

HOOK(void, construct_buffer, BUFFER "C1ERKSt10shared_ptrINS1_7ContextEEPvm", void *self,
     void *const *transport, void *data, size_t size)
{
    REAL(construct_buffer)(self, transport, data, size);
    newest = (__typeof__(newest)){self, *transport, size};
}

static void release(int slot)
{
    pending_count--;
    buffers.keys[slot] = HANDLE_FREE;
}

HOOK(void, destroy_buffer, BUFFER "D1Ev", void *self)
{
    int slot = pending_count ? handle_table_find(&buffers, (uintptr_t)self) : NO_SLOT;
    if (slot != NO_SLOT) {
        message_abandon(&messages[slot]);
        release(slot);
    }
    REAL(destroy_buffer)(self);
}

/* Collectives use such buffers too, with their kind in the top byte of the slot. */
static struct message *post(const void *buffer, unsigned direction, int peer, uint64_t tag)
{
    if (tag > INT32_MAX || buffer != newest.buffer)
        return NULL;
    newest.buffer = NULL;
    struct group_handle group = gloo_group_of_transport(newest.transport);
    if (!group.id)
        return NULL;
    sees_posts = true;
    struct message message = {group, peer, (int)tag, (int64_t)newest.size,
                              .flags = direction | CALL_NONBLOCKING};
    message_post(&message, monotonic_ns());
    int slot = handle_table_add(&buffers, (uintptr_t)buffer);
    if (slot == NO_SLOT) {
        message_abandon(&message);
        emit_loss();
        return NULL;
    }
    pending_count++;
    messages[slot] = message;
    return &messages[slot];
}

/* Posting throws if the peer is gone. */
static void fail_slot(int64_t slot)
{
    int64_t now = monotonic_ns();
    message_end(&messages[slot], (struct message_end){{now, now}, .failed = true});
    release((int)slot);
}

struct posting {
    void (*function)(void *, uintptr_t, uint64_t, size_t, size_t);
    void *buffer;
    uintptr_t peers;
    uint64_t tag;
    size_t offset, size;
};

static void run_posting(const struct posting *posting)
{
    posting->function(posting->buffer, posting->peers, posting->tag, posting->offset,
                      posting->size);
}

static void follow_posting(struct posting posting, unsigned direction, int peer)
{
    const struct message *message = post(posting.buffer, direction, peer, posting.tag);
    if (!message) {
        run_posting(&posting);
        return;
    }
    call_noticing_throws(run_posting, &posting, 0, fail_slot, message - messages);
    last_posted.message = message;
    last_posted.returned = monotonic_ns();
}

/* `peers` is an int, or else points to a vector of them. */
#define POSTING(name, mangled, direction, peer)                                                    \
    HOOK(void, name, BUFFER mangled, void *self, uintptr_t peers, uint64_t tag, size_t offset,     \
         size_t size)                                                                              \
    {                                                                                              \
        follow_posting((struct posting){REAL(name), self, peers, tag, offset, size}, direction,    \
                       peer);                                                                      \
    }

POSTING(post_send, "4sendEimmm", CALL_SENDS, (int)peers)
POSTING(post_receive, "4recvEimmm", CALL_RECEIVES, (int)peers)
POSTING(post_receive_from_any, "4recvESt6vectorIiSaIiEEmmm", CALL_RECEIVES, ANY)

static bool wait_on_buffer(bool (*function)(void *, int *, int64_t), void *buffer, int *peer,
                           int64_t timeout_ms)
{
    struct wait *wait = current_wait;
    int slot =
        wait && wait->slot == NO_SLOT ? handle_table_find(&buffers, (uintptr_t)buffer) : NO_SLOT;
    if (slot == NO_SLOT)
        return function(buffer, peer, timeout_ms);
    wait->slot = slot;
    struct message *message = &messages[wait->slot];
    message_wait(message, wait->start);
    if (message == last_posted.message && wait->start - last_posted.returned < AT_ONCE)
        wait->start = message->posted;
    last_posted.message = NULL;
    bool is_done = function(buffer, peer, timeout_ms);
    if (is_done && peer)
        message->peer = *peer;
    return is_done;
}

HOOK(bool, wait_on_send, BUFFER "8waitSendEPi" MILLISECONDS, void *self, int *peer, int64_t timeout)
{
    return wait_on_buffer(REAL(wait_on_send), self, peer, timeout);
}

HOOK(bool, wait_on_receive, BUFFER "8waitRecvEPi" MILLISECONDS, void *self, int *peer,
     int64_t timeout)
{
    return wait_on_buffer(REAL(wait_on_receive), self, peer, timeout);
}

static void end_wait(int64_t failed)
{
    const struct wait *wait = current_wait;
    current_wait = wait->outer;
    emit_exit(wait->call, failed);
    if (wait->slot == NO_SLOT)
        return;
    message_end(&messages[wait->slot],
                (struct message_end){{wait->start, monotonic_ns()}, .failed = failed});
    release(wait->slot);
}

/* On another transport only the wait is seen, and the reader guesses the peer by the time. */
static bool wait_for_work(void *function, void *work, int64_t timeout_ms, unsigned direction)
{
    const struct call_details details = {OP_SEND_RECV, -1, -1, -1, direction | CALL_BLOCKS_HOST};
    struct wait wait = {.slot = NO_SLOT, .start = monotonic_ns(), .outer = current_wait};
    if (!sees_posts)
        wait.call = emit_enter(gloo_group_of_exchanges(), &details);
    current_wait = &wait;
    /* Only the lowest byte of the register holds a bool. */
    bool is_done = (uint8_t)call_noticing_throws(function, work, timeout_ms, end_wait, true);
    end_wait(!is_done);
    return is_done;
}

HOOK(bool, wait_for_send, "_ZN4c10d16ProcessGroupGloo8SendWork4waitE" MILLISECONDS, void *work,
     int64_t timeout_ms)
{
    return wait_for_work(REAL(wait_for_send), work, timeout_ms, CALL_SENDS);
}

HOOK(bool, wait_for_receive, "_ZN4c10d16ProcessGroupGloo8RecvWork4waitE" MILLISECONDS, void *work,
     int64_t timeout_ms)
{
    return wait_for_work(REAL(wait_for_receive), work, timeout_ms, CALL_RECEIVES);
}
