/* Hooks for MPI's sends, receives and probes. */
#include "mpi/communicators.h"
#include "mpi/requests.h"

/* A receive this soon after the probe that found its message has waited since the probe began. */
#define RIGHT_AFTER MILLISECOND

enum form {
    BLOCKING = 0,
    NONBLOCKING = 1,
    PERSISTENT = 2,
    WIDE_COUNTS = 4,
    REPLACES = 8, /* one buffer for both ways */
    MATCHES = 16  /* a probe that returns an MPI_Message */
};

static THREAD_LOCAL struct {
    struct message message;
    struct interval time;
} probed;

static int64_t bytes_at(const word *count_and_type, unsigned form)
{
    int64_t count = form & WIDE_COUNTS ? (int64_t)count_and_type[0] : (int)count_and_type[0];
    word type = mpi_handle(count_and_type[1]);
    int64_t size = 0, bytes = 0;
    bool is_known = count >= 0 && type && type != mpi.type_null &&
                    mpi.type_size(type, &size) == MPI_OK &&
                    !__builtin_mul_overflow(count, size, &bytes);
    return is_known ? bytes : -1;
}

/* False if there is nothing to record. */
static bool describe(struct mpi_message *described, unsigned direction, const word *peer_and_tag,
                     word handle, unsigned form)
{
    int peer = (int)peer_and_tag[0];
    if (peer < 0 && (peer != mpi.any_source || direction == CALL_SENDS))
        return false;
    const struct communicator *comm = communicator_of(mpi_handle(handle));
    if (!comm) {
        emit_loss();
        return false;
    }
    int first_peer = comm->inter ? comm->size : 0;
    *described = (struct mpi_message){
        {comm->group, peer < 0 ? ANY : (int)((unsigned)first_peer + peer),
         (int)max64((int)peer_and_tag[1], ANY), -1,
         .flags =
             direction | (form & (NONBLOCKING | PERSISTENT) ? CALL_NONBLOCKING : CALL_BLOCKS_HOST)},
        first_peer};
    return true;
}

/* Makes a call whose last argument is a status, and has that filled in even if it is not wanted. */
static int forward_for_status(const struct mpi_call *call, struct mpi_status *spare,
                              const int **status)
{
    struct mpi_call changed = *call;
    word *argument = &changed.arguments[call->argument_count - 1];
    *argument = *argument == mpi.status_ignore ? (word)spare : *argument;
    *status = mpi_pointer(*argument);
    return mpi_forward(&changed);
}

static int64_t waiting_since(const struct message *receive)
{
    const struct message *found = &probed.message;
    bool follows = receive->posted - probed.time.end < RIGHT_AFTER &&
                   receive->group.id == found->group.id && receive->peer == found->peer &&
                   (receive->tag == found->tag || receive->tag == ANY);
    probed.time.end = 0;
    return follows ? probed.time.start : receive->posted;
}

/* Either of the two may be NULL. */
static int block(const struct mpi_call *call, struct mpi_message *send, struct mpi_message *receive)
{
    int64_t began = monotonic_ns();
    if (send)
        message_post(&send->message, began);
    if (receive)
        message_post(&receive->message, began);
    struct mpi_status spare;
    const int *status = NULL;
    int result = receive ? forward_for_status(call, &spare, &status) : mpi_forward(call);
    struct message_end end = {{receive ? waiting_since(&receive->message) : began, monotonic_ns()},
                              .failed = result != MPI_OK,
                              .flags = send && receive ? EXIT_SHARED_WAIT : 0};
    if (receive)
        mpi_message_end(receive, status, end);
    if (send)
        mpi_message_end(send, NULL, end);
    return result;
}

static int run(const struct mpi_call *call, struct mpi_message *message, unsigned form)
{
    bool sends = message->message.flags & CALL_SENDS;
    if (!(form & (NONBLOCKING | PERSISTENT)))
        return block(call, sends ? message : NULL, sends ? NULL : message);
    int64_t now = monotonic_ns();
    if (form & NONBLOCKING)
        message_post(&message->message, now);
    int result = mpi_forward(call);
    word request = call->arguments[call->argument_count - 1];
    if (result == MPI_OK && form & PERSISTENT)
        request_keep(mpi_handle_at(request, 0), message);
    else if (result == MPI_OK)
        request_follow_message(mpi_handle_at(request, 0), message);
    else if (form & NONBLOCKING)
        message_end(&message->message, (struct message_end){{now, now}, .failed = true});
    return result;
}

/* buffer, count, type, peer, tag, communicator, [status or request] */
static int transfer(const struct mpi_call *call, unsigned direction, unsigned form)
{
    const word *arguments = call->arguments;
    struct mpi_message message;
    if (!mpi_is_observed(call) || !describe(&message, direction, arguments + 3, arguments[5], form))
        return mpi_forward(call);
    message.message.bytes = bytes_at(arguments + 1, form);
    return run(call, &message, form);
}

static int send_one(const struct mpi_call *call, unsigned form)
{
    return transfer(call, CALL_SENDS, form);
}

static int receive_one(const struct mpi_call *call, unsigned form)
{
    return transfer(call, CALL_RECEIVES, form);
}

/* buffer, count, type, peer, tag, [buffer, count, type], peer, tag, communicator, status */
static int exchange(const struct mpi_call *call, unsigned form)
{
    if (!mpi_is_observed(call))
        return mpi_forward(call);
    const word *first = call->arguments, *comm = first + call->argument_count - 2;
    struct mpi_message send, receive;
    bool sends = describe(&send, CALL_SENDS, first + 3, *comm, form);
    bool receives = describe(&receive, CALL_RECEIVES, comm - 2, *comm, form);
    send.message.bytes = sends ? bytes_at(first + 1, form) : -1;
    receive.message.bytes = receives ? bytes_at(first + (form & REPLACES ? 1 : 6), form) : -1;
    return block(call, sends ? &send : NULL, receives ? &receive : NULL);
}

/* peer, tag, communicator, [flag], [message], status. A probe that blocks is an open receive for
 * as long, but takes no message. */
static int probe(const struct mpi_call *call, unsigned form)
{
    const word *arguments = call->arguments;
    struct mpi_message found;
    if (!mpi_is_observed(call) || !describe(&found, CALL_RECEIVES, arguments, arguments[2], 0))
        return mpi_forward(call);
    struct mpi_message asked = found;
    bool blocks = !(form & NONBLOCKING);
    int64_t began = blocks ? monotonic_ns() : poll_begin();
    if (blocks)
        message_post(&asked.message, began);
    struct mpi_status spare;
    const int *status = NULL;
    int result = forward_for_status(call, &spare, &status);
    bool has_found = result == MPI_OK && (blocks || *(const int *)mpi_pointer(arguments[3]));
    struct interval time = {began, poll_end(has_found)};
    if (blocks)
        mpi_message_end(&asked, status,
                        (struct message_end){time, result != MPI_OK, .flags = EXIT_NO_MESSAGE});
    if (!has_found)
        return result;
    found.message.peer = found.first_peer + status[mpi.status_source];
    found.message.tag = status[mpi.status_source + 1];
    probed = (__typeof__(probed)){found.message, time};
    if (form & MATCHES)
        request_keep(mpi_handle_at(arguments[call->argument_count - 2], 0), &found);
    return result;
}

/* buffer, count, type, message, status or request */
static int receive_matched(const struct mpi_call *call, unsigned form)
{
    struct mpi_message message;
    if (!mpi_is_observed(call) || !call->arguments[3] ||
        !request_take(mpi_handle_at(call->arguments[3], 0), &message))
        return mpi_forward(call);
    if (form & NONBLOCKING)
        message.message.flags = CALL_RECEIVES | CALL_NONBLOCKING;
    return run(call, &message, form);
}

/* The call, and the same with 64-bit counts. */
#define BOTH_WIDTHS(name, count, handler, form)                                                    \
    MPI_HOOK(name, count, handler, form)                                                           \
    MPI4_HOOK(name##_c, count, handler, (form) | WIDE_COUNTS)

#define SEND(name, later_name)                                                                     \
    BOTH_WIDTHS(name, 6, send_one, BLOCKING)                                                       \
    BOTH_WIDTHS(later_name, 7, send_one, NONBLOCKING)                                              \
    BOTH_WIDTHS(name##_init, 7, send_one, PERSISTENT)

SEND(Send, Isend)
SEND(Ssend, Issend)
SEND(Rsend, Irsend)
SEND(Bsend, Ibsend)
BOTH_WIDTHS(Recv, 7, receive_one, BLOCKING)
BOTH_WIDTHS(Irecv, 7, receive_one, NONBLOCKING)
BOTH_WIDTHS(Recv_init, 7, receive_one, PERSISTENT)
BOTH_WIDTHS(Sendrecv, 12, exchange, BLOCKING)
BOTH_WIDTHS(Sendrecv_replace, 9, exchange, REPLACES)
BOTH_WIDTHS(Mrecv, 5, receive_matched, BLOCKING)
BOTH_WIDTHS(Imrecv, 5, receive_matched, NONBLOCKING)
MPI_HOOK(Probe, 4, probe, BLOCKING)
MPI_HOOK(Iprobe, 5, probe, NONBLOCKING)
MPI_HOOK(Mprobe, 5, probe, MATCHES)
MPI_HOOK(Improbe, 6, probe, MATCHES | NONBLOCKING)

/* These are not followed, and a report must not look complete without them. */
static int unrecorded(const struct mpi_call *call, int unused)
{
    static _Atomic bool warned;
    (void)unused;
    if (mpi_is_observed(call) && !atomic_exchange(&warned, true))
        emit_note("the program uses MPI_Isendrecv or partitioned sends, which are not recorded.");
    return mpi_forward(call);
}

MPI4_HOOK(Isendrecv, 12, unrecorded, 0)
MPI4_HOOK(Isendrecv_replace, 9, unrecorded, 0)
MPI4_HOOK(Psend_init, 9, unrecorded, 0)
MPI4_HOOK(Precv_init, 9, unrecorded, 0)
