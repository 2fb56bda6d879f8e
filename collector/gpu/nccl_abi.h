/* NCCL's interface for profiler plugins, versions 3 to 5, as far as we use it. NCCL's packages do
 * not ship these headers. Later releases convert their events to version 5. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As ncclGetVersion gives them. */
#define FIRST_NCCL_WITH_PLUGIN 22600
#define FIRST_NCCL_WITH_V4 22700
#define FIRST_NCCL_WITH_V5 22800
/* From this one on NCCL reports only the call of a broadcast, unless NCCL_ALLGATHERV_ENABLE=0. */
#define FIRST_NCCL_WITH_ALLGATHERV 22902

/* Both an event's type and its bit in the mask. */
enum {
    EVENT_GROUP = 0x1,
    EVENT_COLL = 0x2,
    EVENT_P2P = 0x4,
    EVENT_KERNEL_CHANNEL = 0x40,
    EVENT_GROUP_API = 0x100,
    EVENT_COLL_API = 0x200,
    EVENT_P2P_API = 0x400,
    EVENT_KERNEL_LAUNCH = 0x800,
};

enum {
    STATE_KERNEL_CHANNEL_STOP = 22 /* its argument is the GPU's time */
};

struct coll_v4 {
    uint64_t number;
    const char *function;
    const void *buffers[2];
    size_t count;
    int root;
    const char *type;
    uint8_t channels, warps;
    const char *algorithm, *protocol;
};

struct p2p_v4 {
    const char *function;
    const void *buffer;
    const char *type;
    size_t count;
    int peer;
};

/* Only the member for the event's type, in the plugin's version, may be read. */
struct event_descriptor {
    union {
        uint8_t type_v3;
        uint64_t type_v5;
    };
    void *parent;
    int rank;
    union {
        struct coll_v4 coll;
        struct { /* version 3 puts the communicator before the same fields */
            const char *name;
            uint64_t hash;
            union {
                struct coll_v4 coll;
                struct p2p_v4 p2p;
            };
        } v3;
        struct p2p_v4 p2p;
        struct {
            uint8_t id;
            uint64_t gpu_time; /* from version 4 */
        } channel;
        struct {
            const char *function;
            size_t count;
            const char *type;
            int root;
            void *stream;
            bool in_graph;
        } coll_api;
        struct {
            const char *function;
            size_t count;
            const char *type;
            void *stream;
            bool in_graph;
        } p2p_api;
    };
};

typedef int plugin_init_v3(void **context, int *mask);
typedef int plugin_init_v4(void **context, int *mask, const char *name, uint64_t hash, int nodes,
                           int size, int rank, void *logger);
typedef int plugin_init_v5(void **context, uint64_t hash, int *mask, const char *name, int nodes,
                           int size, int rank, void *logger);

struct nccl_plugin {
    const char *name;
    union {
        plugin_init_v3 *init_v3;
        plugin_init_v4 *init_v4;
        plugin_init_v5 *init_v5;
    };
    int (*start_event)(void *context, void **handle, const struct event_descriptor *event);
    int (*stop_event)(void *handle);
    int (*record_state)(void *handle, int state, const void *argument);
    int (*finalize)(void *context);
};
