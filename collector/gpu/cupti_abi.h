/* What we rely on of CUPTI, from CUDA 11.8 to 13 on 64-bit Linux. Declared here so that ddptrace
 * builds with no toolkit; tests/gpu/cupti_layout.c holds it to the real headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "trace/format/rank_format_gpu.h"

/* As cuptiGetVersion gives them. From CUDA 13 on it is the release, as in 130001. */
#define OLDEST_CUPTI 18
#define FIRST_UNKNOWN_CUPTI 140000

enum {
    RESULT_OK = 0,
    RESULT_END_OF_BUFFER = 12,
    RESULT_OTHER_SUBSCRIBER = 39,
    FLUSH_FORCED = 1,
    THREAD_IDS_OF_SYSTEM = 1,
};

enum activity_kind {
    ACTIVITY_MEMCPY = 1,
    ACTIVITY_MEMSET = 2,
    ACTIVITY_DRIVER = 4,
    ACTIVITY_RUNTIME = 5,
    ACTIVITY_CONCURRENT_KERNEL = 10,
    ACTIVITY_PEER_MEMCPY = 22,
};

/* Each is the start of a longer record, whose size changes from version to version. */
struct kernel_activity {
    uint32_t kind, unused_4[3];
    uint64_t start, end, unused_32;
    uint32_t device, context, stream;
    int32_t grid[3], block[3];
    uint32_t unused_76[4], correlation;
    uint64_t unused_96;
    const char *name;
    uint32_t unused_112[11], graph;
};

/* Also a memset, which has no `copy_kind`. */
struct copy_activity {
    uint32_t kind;
    uint8_t copy_kind, unused_5[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation;
    uint32_t unused_48[3], peer_correlation;
};

struct call_activity {
    uint32_t kind, callback_id;
    uint64_t start, end;
    uint32_t process, thread, correlation;
};

/* The calls that are recorded: CUPTI's name for each, its number, and ours. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuLaunchKernel, 307, CU_LAUNCH_KERNEL)                                                       \
    X(cuLaunchKernel_ptsz, 442, CU_LAUNCH_KERNEL)                                                  \
    X(cuLaunchKernelEx, 652, CU_LAUNCH_KERNEL_EX)                                                  \
    X(cuLaunchKernelEx_ptsz, 653, CU_LAUNCH_KERNEL_EX)                                             \
    X(cuLaunchCooperativeKernel, 477, CU_LAUNCH_COOPERATIVE)                                       \
    X(cuLaunchCooperativeKernel_ptsz, 478, CU_LAUNCH_COOPERATIVE)                                  \
    X(cuGraphLaunch, 514, CU_LAUNCH_GRAPH)                                                         \
    X(cuGraphLaunch_ptsz, 515, CU_LAUNCH_GRAPH)                                                    \
    X(cuCtxSynchronize, 17, CU_WAIT_FOR_CONTEXT)                                                   \
    X(cuStreamSynchronize, 126, CU_WAIT_FOR_STREAM)                                                \
    X(cuStreamSynchronize_ptsz, 440, CU_WAIT_FOR_STREAM)                                           \
    X(cuEventSynchronize, 121, CU_WAIT_FOR_EVENT)
#define DRIVER_CALLS_FROM_13(X) X(cuCtxSynchronize_v2, 800, CU_WAIT_FOR_CONTEXT)

#define RUNTIME_CALLS(X)                                                                           \
    X(cudaLaunchKernel_v7000, 211, CUDA_LAUNCH_KERNEL)                                             \
    X(cudaLaunchKernel_ptsz_v7000, 214, CUDA_LAUNCH_KERNEL)                                        \
    X(cudaLaunchKernelExC_v11060, 430, CUDA_LAUNCH_KERNEL_EX)                                      \
    X(cudaLaunchKernelExC_ptsz_v11060, 431, CUDA_LAUNCH_KERNEL_EX)                                 \
    X(cudaLaunchCooperativeKernel_v9000, 269, CUDA_LAUNCH_COOPERATIVE)                             \
    X(cudaLaunchCooperativeKernel_ptsz_v9000, 270, CUDA_LAUNCH_COOPERATIVE)                        \
    X(cudaGraphLaunch_v10000, 311, CUDA_LAUNCH_GRAPH)                                              \
    X(cudaGraphLaunch_ptsz_v10000, 312, CUDA_LAUNCH_GRAPH)                                         \
    X(cudaDeviceSynchronize_v3020, 165, CUDA_WAIT_FOR_DEVICE)                                      \
    X(cudaStreamSynchronize_v3020, 131, CUDA_WAIT_FOR_STREAM)                                      \
    X(cudaStreamSynchronize_ptsz_v7000, 239, CUDA_WAIT_FOR_STREAM)                                 \
    X(cudaEventSynchronize_v3020, 137, CUDA_WAIT_FOR_EVENT)
#define RUNTIME_CALLS_FROM_13(X)                                                                   \
    X(__cudaLaunchKernel_v13000, 505, CUDA_LAUNCH_KERNEL)                                          \
    X(__cudaLaunchKernel_ptsz_v13000, 506, CUDA_LAUNCH_KERNEL)

typedef void buffer_requested(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                              size_t used);
typedef void api_callback(void *user, int domain, uint32_t id, const void *data);

struct cupti_api {
    int (*get_version)(uint32_t *version);
    int (*subscribe)(void **subscriber, api_callback *callback, void *user);
    int (*register_callbacks)(buffer_requested *, buffer_completed *);
    int (*enable)(int kind);
    int (*disable)(int kind);
    int (*flush_all)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, const void **record);
    /* These may be NULL. */
    int (*unsubscribe)(void *subscriber);
    int (*set_thread_id_type)(int type);
    int (*count_dropped)(void *context, uint32_t stream, size_t *dropped);
    int (*enable_driver_call)(uint32_t callback_id, uint8_t enable);
    int (*enable_runtime_call)(uint32_t callback_id, uint8_t enable);
};
