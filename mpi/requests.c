#include "mpi/requests.h"

#include "collector/inject/handle_table.h"

struct pending {
    int64_t call;
    word request;
    int index, next; /* while a wait holds it: its place in the array, and the next such slot */
};

static struct handle_table table;
static struct pending pending[HANDLE_SLOTS];
static _Atomic int pending_count;

void request_follow(word request, int64_t call)
{
    int slot = handle_table_swap(&table, request, HANDLE_FREE, HANDLE_BUSY);
    if (slot == NO_SLOT) {
        emit_loss();
        return;
    }
    pending[slot] = (struct pending){.call = call, .request = request};
    pending_count++;
    table.keys[slot] = request;
}

/* Hides our requests before the call: once MPI has freed one, another thread may get its handle. */
static int take_pending(word requests, int count)
{
    int taken = NO_SLOT;
    for (int i = 0; requests && i < count; i++) {
        word request = mpi_handle_at(requests, i);
        int slot = handle_table_swap(&table, request, request, HANDLE_BUSY);
        if (slot != NO_SLOT) {
            pending[slot].index = i;
            pending[slot].next = taken;
            taken = slot;
        }
    }
    return taken;
}

enum completion {
    TAKES_ARRAY = 1,
    BLOCKS = 2
};

/* All these functions overwrite the handle of a request that is done, so their many ways of
 * reporting it need no decoding. */
static int complete(const struct mpi_call *call, unsigned kind)
{
    if (pending_count == 0 || !mpi_is_observed(call))
        return mpi_forward(call);
    word requests = call->arguments[kind & TAKES_ARRAY ? 1 : 0];
    int slot = take_pending(requests, kind & TAKES_ARRAY ? (int)call->arguments[0] : 1);
    bool blocks = slot != NO_SLOT && kind & BLOCKS;
    int64_t start = blocks ? emit_span_start(SPAN_BLOCKED) : 0;
    int result = mpi_forward(call);
    while (slot != NO_SLOT) {
        struct pending entry = pending[slot];
        bool done = mpi_handle_at(requests, entry.index) != entry.request;
        if (done) {
            emit_exit(entry.call, result != MPI_OK);
            pending_count--;
        }
        table.keys[slot] = done ? HANDLE_FREE : entry.request;
        slot = entry.next;
    }
    if (blocks)
        emit_span(SPAN_BLOCKED, start, monotonic_ns(), 0);
    return result;
}

MPI_HOOK(Wait, 2, complete, BLOCKS)
MPI_HOOK(Waitall, 3, complete, TAKES_ARRAY | BLOCKS)
MPI_HOOK(Waitany, 4, complete, TAKES_ARRAY | BLOCKS)
MPI_HOOK(Waitsome, 5, complete, TAKES_ARRAY | BLOCKS)
MPI_HOOK(Test, 3, complete, 0)
MPI_HOOK(Testall, 4, complete, TAKES_ARRAY)
MPI_HOOK(Testany, 5, complete, TAKES_ARRAY)
MPI_HOOK(Testsome, 5, complete, TAKES_ARRAY)
