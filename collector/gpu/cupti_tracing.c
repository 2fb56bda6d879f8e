#include "collector/gpu/cupti_tracing.h"

#include <errno.h>
#include <pthread.h>

#include "collector/gpu/cupti_buffers.h"
#include "collector/gpu/nccl_emit.h"
#include "collector/inject/definitions.h"

static const enum activity_kind copy_kinds[] = {ACTIVITY_MEMCPY, ACTIVITY_MEMSET,
                                                ACTIVITY_PEER_MEMCPY};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct cupti_api *_Atomic cupti; /* NULL once stopped */
static _Atomic bool is_on;
static _Atomic int64_t samples;
static int64_t started, paused, operations_at_switch;

static void set_calls(const struct cupti_api *api, enum activity_kind kind,
                      int (*set_one)(uint32_t, uint8_t), bool enable)
{
    /* The whole kind is mostly trivial calls, and is for versions that offer no choice. */
    bool singly = false;
    for (uint32_t id = 0; set_one && id < CALLBACK_ID_LIMIT; id++)
        singly |= cupti_function_of(kind, id) >= 0 && set_one(id, enable) == RESULT_OK;
    if (!enable)
        api->disable(kind);
    else if (!singly && api->enable(kind) != RESULT_OK)
        definitions_warn(
            "CUPTI refuses to record CUDA calls, so collectives cannot be tied to their "
            "kernels.");
}

static int set_kinds(const struct cupti_api *api, bool enable)
{
    int (*set)(int) = enable ? api->enable : api->disable;
    int result = set(ACTIVITY_CONCURRENT_KERNEL);
    if (enable && result != RESULT_OK)
        return result;
    for (size_t i = 0; i < sizeof copy_kinds / sizeof *copy_kinds; i++)
        if (set(copy_kinds[i]) != RESULT_OK && enable)
            definitions_warn("CUPTI refuses to record some copies.");
    set_calls(api, ACTIVITY_DRIVER, api->enable_driver_call, enable);
    set_calls(api, ACTIVITY_RUNTIME, api->enable_runtime_call, enable);
    is_on = enable;
    emit_set_sampled(enable);
    return RESULT_OK;
}

int cupti_tracing_start(const struct cupti_api *api)
{
    int result = set_kinds(api, true);
    started = monotonic_ns();
    cupti = result == RESULT_OK ? api : NULL;
    return result;
}

/* Ranks agree on it by the step's number; or in a job that marks no steps, by the wall clock. */
static bool is_sampled(const struct sampling *sampling)
{
    int64_t step = emit_current_step(), period = sampling->every_s * SECOND;
    if (step > 0 || monotonic_ns() - started < period)
        return step % sampling->every < sampling->steps;
    return (double)(clock_now_ns(CLOCK_REALTIME) % period) / (double)period <
           (double)sampling->steps / (double)sampling->every;
}

static bool is_needed(void)
{
    struct ring *ring = session_ring;
    if (is_on && cupti_buffers_run_low())
        definitions_warn("kernel records pause: there is no memory for CUPTI's buffers.");
    if (cupti_buffers_run_low())
        return false;
    /* A process that has not asked to be recorded is found to compute by its kernels. */
    if (!ring)
        return session_number() == 0;
    enum detail detail = ring->file_is_full ? DETAIL_OFF : emit_detail(ring);
    return detail == DETAIL_FULL || (detail == DETAIL_LIGHT && is_sampled(&ring->plan.sampling));
}

static void switch_over(const struct cupti_api *api, int64_t time)
{
    struct ring *ring = session_ring;
    int result = set_kinds(api, !is_on);
    if (result != RESULT_OK) {
        definitions_warn("kernel records stop: CUPTI refuses to go on, with error %d.", result);
        cupti = NULL;
        return;
    }
    const int64_t fields[TRACING_FIELDS] = {
        [TRACING_IS_ON] = is_on, [TRACING_PAUSE] = is_on ? time - paused : 0};
    paused = time;
    samples += !is_on && nccl_operation_count() > operations_at_switch;
    operations_at_switch = nccl_operation_count();
    if (ring)
        ring_write(ring, RECORD_TRACING, time, fields, TRACING_FIELDS, NULL, 0);
}

void cupti_tracing_follow_plan(int64_t time)
{
    if (!cupti || is_needed() == is_on)
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    const struct cupti_api *api = cupti;
    if (api && is_needed() != is_on)
        switch_over(api, time);
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

void cupti_tracing_stop(bool disables)
{
    const struct cupti_api *api = atomic_exchange(&cupti, NULL);
    if (!api || !disables)
        return;
    pthread_mutex_lock(&lock);
    set_kinds(api, false);
    pthread_mutex_unlock(&lock);
}

bool cupti_tracing_is_on(void)
{
    return is_on;
}

int64_t cupti_tracing_samples(void)
{
    return samples;
}
