#include "collector/gpu/nccl_emit.h"

#include <errno.h>

#include "collector/gpu/devices.h"

static _Atomic int64_t last_operation, last_plan;

void nccl_join(int own_index, int size)
{
    static _Atomic bool tried;
    int saved_errno = errno;
    if (!atomic_exchange(&tried, true)) {
        session_join_as_launched();
        /* With no launcher to say otherwise, the first communicator is taken for the job. */
        if (session_world_size() == 1 && size > 1)
            session_join(own_index, size);
    }
    devices_announce_current();
    errno = saved_errno;
}

void nccl_emit_communicator(struct nccl_communicator *communicator)
{
    struct ring *ring = session_ring;
    int64_t session = session_number();
    if (!ring || communicator->session == session)
        return;
    const int64_t fields[NCCL_GROUP_FIELDS] = {
        [GROUP_ID] = emit_new_group_id(),           [GROUP_BACKEND] = BACKEND_NCCL,
        [GROUP_SIZE] = communicator->size,          [GROUP_ORDINAL] = -1,
        [GROUP_HASH] = (int64_t)communicator->hash, [GROUP_OWN_INDEX] = communicator->own_index,
        [GROUP_SOURCE] = communicator->source};
    communicator->id = fields[GROUP_ID];
    if (ring_write(ring, RECORD_GROUP, monotonic_ns(), fields, NCCL_GROUP_FIELDS, NULL, 0))
        communicator->session = session;
}

int64_t nccl_emit_operation(struct nccl_communicator *communicator,
                            const struct nccl_operation *operation)
{
    struct ring *ring = session_ring;
    if (emit_detail(ring) == DETAIL_OFF)
        return 0;
    nccl_emit_communicator(communicator);
    const int64_t fields[NCCL_OP_FIELDS] = {
        [NCCL_OP_ID] = atomic_fetch_add_explicit(&last_operation, 1, memory_order_relaxed) + 1,
        [NCCL_OP_PLAN] = operation->plan,
        [NCCL_OP_GROUP] = communicator->id,
        [NCCL_OP_SEQUENCE] = operation->sequence,
        [NCCL_OP_NUMBER] = operation->number,
        [NCCL_OP_COUNT] = (int64_t)operation->count,
        [NCCL_OP_FUNCTION] = operation->function,
        [NCCL_OP_PEER] = operation->peer,
        [NCCL_OP_TYPE] = operation->type,
        [NCCL_OP_ALGORITHM] = operation->algorithm,
        [NCCL_OP_PROTOCOL] = operation->protocol,
        [NCCL_OP_FLAGS] = operation->flags};
    bool written =
        ring_write(ring, RECORD_NCCL_OP, operation->time, fields, NCCL_OP_FIELDS, NULL, 0);
    return written ? fields[NCCL_OP_ID] : 0;
}

int64_t nccl_new_plan(void)
{
    return (atomic_fetch_add_explicit(&last_plan, 1, memory_order_relaxed) + 1) << PLAN_SPARE_BITS;
}

int64_t nccl_last_plan(void)
{
    return atomic_load_explicit(&last_plan, memory_order_relaxed) << PLAN_SPARE_BITS;
}

void nccl_emit_plan(int64_t plan, int64_t earliest_launch, int64_t now, unsigned flags)
{
    struct ring *ring = session_ring;
    const int64_t fields[NCCL_PLAN_FIELDS] = {[NCCL_PLAN_ID] = plan,
                                              [NCCL_PLAN_LEAD] = now - earliest_launch,
                                              [NCCL_PLAN_THREAD] = session_thread_id(),
                                              [NCCL_PLAN_FLAGS] = flags};
    if (emit_detail(ring) != DETAIL_OFF)
        ring_write(ring, RECORD_NCCL_PLAN, now, fields, NCCL_PLAN_FIELDS, NULL, 0);
}

void nccl_emit_channel(int64_t operation, bool ends, uint64_t gpu_time)
{
    struct ring *ring = session_ring;
    const int64_t fields[NCCL_CHANNEL_FIELDS] = {[NCCL_CHANNEL_OP] = operation,
                                                 [NCCL_CHANNEL_ENDS] = ends,
                                                 [NCCL_CHANNEL_GPU_TIME] = (int64_t)gpu_time};
    if (ring)
        ring_write(ring, RECORD_NCCL_CHANNEL, monotonic_ns(), fields, NCCL_CHANNEL_FIELDS, NULL, 0);
}

int64_t nccl_operation_count(void)
{
    return atomic_load_explicit(&last_operation, memory_order_relaxed);
}
