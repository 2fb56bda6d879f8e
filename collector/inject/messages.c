#include "collector/inject/messages.h"

/* The burst lets a short program through whole. */
#define MESSAGES_A_SECOND 4000
#define MESSAGES_IN_A_BURST 40000
/* Beyond that allowance, a long wait and the late message that ends it are what matters. So for
 * each millisecond of a wait, or of the pause before a posting, this many more are kept. */
#define MESSAGES_A_LOST_MILLISECOND 2
#define MOST_AFTER_A_PAUSE 64

#define ROUTE_SLOTS 32768
#define ROUTE_REACH 8
#define MISCOUNTED (INT64_MIN / 2)

/* The count of the messages of that group, peer, tag and direction. NULL if there is no room. */
static _Atomic int64_t *count_of(const struct message *message)
{
    static struct {
        _Atomic uint64_t key;
        _Atomic int64_t count;
    } routes[ROUTE_SLOTS];
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t way = 2 * (uint64_t)message->group.id + !(message->flags & CALL_SENDS);
    uint64_t key = ((uint64_t)message->peer << 32 | (uint32_t)message->tag) + way * odd;
    for (unsigned i = 0; message->peer != ANY && message->tag != ANY && i < ROUTE_REACH; i++) {
        size_t slot = (((key ^ key >> 32) * odd >> 40) + i) % ROUTE_SLOTS;
        uint64_t held = atomic_load_explicit(&routes[slot].key, memory_order_relaxed);
        if (held == 0 && atomic_compare_exchange_strong(&routes[slot].key, &held, key))
            held = key;
        if (held == key)
            return &routes[slot].count;
    }
    return NULL;
}

static int64_t next_sequence(const struct message *message)
{
    _Atomic int64_t *count = count_of(message);
    return count ? max64(atomic_fetch_add_explicit(count, 1, memory_order_relaxed), -1) : -1;
}

static void stop_counting(const struct message *message)
{
    _Atomic int64_t *count = count_of(message);
    if (count)
        *count = MISCOUNTED;
}

/* The allowance is renewed as the wall clock's second turns, so that in a flood all ranks record
 * at the same moments and both ends of a message are kept. */
static bool is_within_allowance(int64_t now)
{
    static _Atomic int64_t renewal, left;
    int64_t due = atomic_load_explicit(&renewal, memory_order_relaxed);
    if (now >= due && atomic_compare_exchange_strong(
                          &renewal, &due, now + SECOND - clock_now_ns(CLOCK_REALTIME) % SECOND)) {
        int64_t earned = (1 + (now - due) / SECOND) * MESSAGES_A_SECOND;
        left = due ? min64(max64(left, 0) + earned, MESSAGES_IN_A_BURST) : MESSAGES_IN_A_BURST;
    }
    return atomic_load_explicit(&left, memory_order_relaxed) > 0 && left-- > 0;
}

static int64_t kept_for(int64_t lost_time)
{
    return lost_time / MILLISECOND * MESSAGES_A_LOST_MILLISECOND;
}

static bool follows_pause(int64_t now)
{
    static THREAD_LOCAL int64_t last_posting, left;
    if (now - last_posting >= MILLISECOND)
        left = min64(kept_for(now - last_posting), MOST_AFTER_A_PAUSE);
    last_posting = now;
    return left-- > 0;
}

/* NULL while such a message is not to be recorded at all. */
static struct ring *ring_for(const struct message *message)
{
    struct ring *ring = session_ring;
    return emit_detail(ring) != DETAIL_OFF && message->group.session == session_number() ? ring
                                                                                         : NULL;
}

static void describe(int64_t *fields, const struct message *message)
{
    const _Atomic int64_t *received = message->flags & CALL_RECEIVES ? count_of(message) : NULL;
    fields[ENTER_CALL] = emit_new_call_id();
    fields[ENTER_GROUP] = message->group.id;
    fields[ENTER_SEQUENCE] = received ? max64(*received, -1) : message->sequence;
    fields[ENTER_OP] = OP_SEND_RECV;
    fields[ENTER_BYTES] = message->bytes;
    fields[ENTER_ROOT] = message->peer;
    fields[ENTER_FLAGS] = message->flags | CALL_NAMES_PEER;
    fields[ENTER_THREAD] = session_thread_id();
    fields[ENTER_TAG] = message->tag;
}

/* Half of the ring is left to collectives. */
static void write_entry(struct ring *ring, struct message *message)
{
    int64_t fields[P2P_ENTER_FIELDS];
    describe(fields, message);
    if (!ring_is_half_full(ring) &&
        ring_write(ring, RECORD_ENTER, message->posted, fields, P2P_ENTER_FIELDS, NULL, 0))
        message->call = fields[ENTER_CALL];
}

static void write_wait(const struct message *message, int64_t time, bool begins)
{
    struct ring *ring = session_ring;
    const int64_t fields[WAIT_FIELDS] = {[WAIT_CALL] = message->call, [WAIT_BEGINS] = begins};
    if (ring)
        ring_write(ring, RECORD_WAIT, time, fields, WAIT_FIELDS, NULL, 0);
}

static void park(struct ring *ring, struct message *message, int64_t now)
{
    int64_t fields[P2P_ENTER_FIELDS];
    describe(fields, message);
    fields[ENTER_FLAGS] |= CALL_BLOCKS_HOST;
    message->parked = parked_call_add(ring->parked, now, fields);
    message->parked_id = fields[ENTER_CALL];
}

static void unpark(struct message *message)
{
    if (message->parked && parked_call_remove(message->parked))
        message->call = message->parked_id;
    message->parked = NULL;
}

void message_post(struct message *message, int64_t now)
{
    struct ring *ring = ring_for(message);
    message->posted = now;
    message->sequence = message->flags & CALL_SENDS ? next_sequence(message) : -1;
    bool may_be_late = follows_pause(now);
    if (ring && (is_within_allowance(now) || may_be_late))
        write_entry(ring, message);
    if (ring && !message->call && message->flags & CALL_BLOCKS_HOST)
        park(ring, message, now);
}

void message_wait(struct message *message, int64_t now)
{
    struct ring *ring = ring_for(message);
    /* MPI_Waitany in a loop waits again and again for the same ones. Those cost allowance too. */
    message->is_awaited = message->call && (!message->has_waited || is_within_allowance(now));
    message->has_waited = true;
    if (message->is_awaited)
        write_wait(message, now, true);
    else if (ring && !message->call)
        park(ring, message, now);
}

void message_stop_waiting(struct message *message)
{
    bool was_parked = message->parked;
    unpark(message);
    if (message->call && (message->is_awaited || was_parked))
        write_wait(message, monotonic_ns(), false);
    message->is_awaited = false;
}

void message_end(struct message *message, struct message_end end)
{
    static _Atomic bool has_left_out;
    bool is_message = !(end.flags & EXIT_NO_MESSAGE);
    int64_t waited = end.wait.end - end.wait.start;
    if (end.failed || (!is_message && message->flags & CALL_SENDS))
        stop_counting(message);
    else if (is_message && message->flags & CALL_RECEIVES)
        message->sequence = next_sequence(message);
    unpark(message);
    struct ring *ring = message->call ? session_ring : ring_for(message);
    if (!ring)
        return;
    if (!message->call && (end.failed || end.index < kept_for(waited)))
        write_entry(ring, message);
    if (!message->call) {
        atomic_fetch_add_explicit(&ring->lost[LOSS_MESSAGE_FLOOD], 1, memory_order_relaxed);
        atomic_store_explicit(&has_left_out, true, memory_order_relaxed);
        return;
    }
    if (atomic_load_explicit(&has_left_out, memory_order_relaxed) &&
        atomic_exchange(&has_left_out, false))
        end.flags |= EXIT_FOLLOWS_GAP;
    const int64_t fields[MESSAGE_EXIT_FIELDS] = {
        [EXIT_CALL] = message->call,   [EXIT_FAILED] = end.failed,
        [EXIT_PEER] = message->peer,   [EXIT_TAG] = message->tag,
        [EXIT_BYTES] = message->bytes, [EXIT_SEQUENCE] = message->sequence,
        [EXIT_WAITED] = waited,        [EXIT_THREAD] = session_thread_id(),
        [EXIT_FLAGS] = end.flags};
    ring_write(ring, RECORD_EXIT, end.wait.end, fields, MESSAGE_EXIT_FIELDS, NULL, 0);
}

void message_abandon(struct message *message)
{
    int64_t now = monotonic_ns();
    bool receives = message->flags & CALL_RECEIVES;
    if (receives)
        stop_counting(message);
    message_end(message, (struct message_end){{now, now}, .flags = receives ? EXIT_NO_MESSAGE : 0});
}
