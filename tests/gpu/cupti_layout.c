/* Holds what ddptrace declares of CUPTI to the real headers. It fails by not compiling. */
#include "collector/gpu/cupti_abi.h"
#include "tests/gpu/cupti_structs.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is not " #theirs);
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    SAME(offsetof(struct ours, our_field), offsetof(theirs, their_field))                          \
    SAME(sizeof(((struct ours *)0)->our_field), sizeof(((theirs *)0)->their_field))

SAME_FIELD(kernel_activity, kind, real_kernel, kind)
SAME_FIELD(kernel_activity, start, real_kernel, start)
SAME_FIELD(kernel_activity, end, real_kernel, end)
SAME_FIELD(kernel_activity, device, real_kernel, deviceId)
SAME_FIELD(kernel_activity, stream, real_kernel, streamId)
SAME_FIELD(kernel_activity, grid[0], real_kernel, gridX)
SAME_FIELD(kernel_activity, grid[2], real_kernel, gridZ)
SAME_FIELD(kernel_activity, block[0], real_kernel, blockX)
SAME_FIELD(kernel_activity, block[2], real_kernel, blockZ)
SAME_FIELD(kernel_activity, correlation, real_kernel, correlationId)
SAME_FIELD(kernel_activity, name, real_kernel, name)
SAME_FIELD(kernel_activity, graph, real_kernel, graphId)

#define SAME_COPY(theirs, our_correlation)                                                         \
    SAME_FIELD(copy_activity, bytes, theirs, bytes)                                                \
    SAME_FIELD(copy_activity, start, theirs, start)                                                \
    SAME_FIELD(copy_activity, end, theirs, end)                                                    \
    SAME_FIELD(copy_activity, device, theirs, deviceId)                                            \
    SAME_FIELD(copy_activity, stream, theirs, streamId)                                            \
    SAME_FIELD(copy_activity, our_correlation, theirs, correlationId)
SAME_COPY(real_memcpy, correlation)
SAME_COPY(real_memset, correlation)
SAME_COPY(real_peer_memcpy, peer_correlation)
SAME_FIELD(copy_activity, copy_kind, real_memcpy, copyKind)
SAME_FIELD(copy_activity, copy_kind, real_peer_memcpy, copyKind)
SAME(COPY_MEMSET - 1, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)

SAME_FIELD(call_activity, callback_id, CUpti_ActivityAPI, cbid)
SAME_FIELD(call_activity, start, CUpti_ActivityAPI, start)
SAME_FIELD(call_activity, end, CUpti_ActivityAPI, end)
SAME_FIELD(call_activity, thread, CUpti_ActivityAPI, threadId)
SAME_FIELD(call_activity, correlation, CUpti_ActivityAPI, correlationId)

SAME(ACTIVITY_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY)
SAME(ACTIVITY_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET)
SAME(ACTIVITY_DRIVER, CUPTI_ACTIVITY_KIND_DRIVER)
SAME(ACTIVITY_RUNTIME, CUPTI_ACTIVITY_KIND_RUNTIME)
SAME(ACTIVITY_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(ACTIVITY_PEER_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2)
SAME(RESULT_END_OF_BUFFER, CUPTI_ERROR_MAX_LIMIT_REACHED)
SAME(RESULT_OTHER_SUBSCRIBER, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
SAME(FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
SAME(THREAD_IDS_OF_SYSTEM, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)
SAME(CUPTI_API_VERSION >= OLDEST_CUPTI && CUPTI_API_VERSION < FIRST_UNKNOWN_CUPTI, 1)

#define SAME_DRIVER_CALL(name, id, function) SAME(id, CUPTI_DRIVER_TRACE_CBID_##name)
#define SAME_RUNTIME_CALL(name, id, function) SAME(id, CUPTI_RUNTIME_TRACE_CBID_##name)
DRIVER_CALLS(SAME_DRIVER_CALL)
RUNTIME_CALLS(SAME_RUNTIME_CALL)
#if CUPTI_API_VERSION >= 130000
DRIVER_CALLS_FROM_13(SAME_DRIVER_CALL)
RUNTIME_CALLS_FROM_13(SAME_RUNTIME_CALL)
#endif
