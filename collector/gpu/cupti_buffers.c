#include "collector/gpu/cupti_buffers.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/channel.h"
#include "collector/inject/handle_table.h"

/* About a thousand kernels. CUPTI holds a buffer back until all its kernels have finished. */
#define BUFFER_SIZE (256 << 10)
/* CUPTI before 12.9 crashes on a null buffer. These last until tracing has paused. */
#define SPARES 8

static struct handle_table table;
static struct {
    _Atomic int64_t requested, epoch;
} times[HANDLE_SLOTS];
static uint8_t *_Atomic spares[SPARES];
static _Atomic int64_t given, returned;

bool cupti_buffers_prepare(void)
{
    for (int i = 0; i < SPARES; i++)
        spares[i] = malloc(BUFFER_SIZE);
    return !cupti_buffers_run_low();
}

void cupti_buffers_give(uint8_t **bytes, size_t *size, size_t *most_records)
{
    int saved_errno = errno;
    uint8_t *buffer = malloc(BUFFER_SIZE);
    for (int i = 0; !buffer && i < SPARES; i++)
        buffer = atomic_exchange(&spares[i], NULL);
    /* The address is still listed if another tool freed it. */
    int slot = handle_table_find(&table, (uintptr_t)buffer);
    slot = slot == NO_SLOT ? handle_table_add(&table, (uintptr_t)buffer) : slot;
    if (slot != NO_SLOT) {
        times[slot].requested = monotonic_ns();
        times[slot].epoch = wall_clock_epoch();
        given++;
    }
    *bytes = buffer;
    *size = buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
    errno = saved_errno;
}

bool cupti_buffers_look_up(struct cupti_batch *batch)
{
    int slot = handle_table_find(&table, (uintptr_t)batch->bytes);
    if (slot == NO_SLOT)
        return false;
    batch->requested = times[slot].requested;
    batch->epoch = times[slot].epoch;
    return true;
}

void cupti_buffers_release(uint8_t *bytes)
{
    handle_table_remove(&table, (uintptr_t)bytes);
    returned++;
    for (int i = 0; i < SPARES; i++)
        if (atomic_compare_exchange_strong(&spares[i], &(uint8_t *){NULL}, bytes))
            return;
    free(bytes);
}

int64_t cupti_buffers_out(void)
{
    return given - returned;
}

int64_t cupti_buffers_moves(void)
{
    return given + returned;
}

bool cupti_buffers_run_low(void)
{
    int left = 0;
    for (int i = 0; i < SPARES; i++)
        left += spares[i] != NULL;
    /* Or the table is filling up, as it does when CUPTI returns nothing. */
    return left < SPARES || cupti_buffers_out() > HANDLE_SLOTS / 4;
}
