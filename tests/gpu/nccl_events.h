/* NCCL's side of its profiler interface, by byte offsets. Shares nothing with the plugin. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    TYPE_GROUP = 0x1,
    TYPE_COLL = 0x2,
    TYPE_P2P = 0x4,
    TYPE_PROXY_OP = 0x8,
    TYPE_CHANNEL = 0x40,
    TYPE_GROUP_API = 0x100,
    TYPE_COLL_API = 0x200,
    TYPE_P2P_API = 0x400,
    TYPE_LAUNCH = 0x800,
    STATE_CHANNEL_STOP = 22,
    STATE_GROUP_START_RETURNS = 23,
    STATE_GROUP_END_CALLED = 24,
};

struct profiler {
    const char *name;
    void *init;
    int (*start)(void *context, void **handle, void *descriptor);
    int (*stop)(void *handle);
    int (*state)(void *handle, int state, void *argument);
    int (*finalize)(void *context);
};

struct descriptor {
    _Alignas(8) unsigned char bytes[160];
};

#define PUT(descriptor, offset, type, value)                                                       \
    memcpy((descriptor).bytes + (offset), &(type){value}, sizeof(type))

/* What a descriptor's type does not use is garbage, as it is in NCCL. */
static inline struct descriptor describe(int version, uint64_t type, void *parent, int rank)
{
    struct descriptor event;
    memset(&event, 0xa5, sizeof event);
    if (version >= 5)
        PUT(event, 0, uint64_t, type);
    else
        PUT(event, 0, uint8_t, (uint8_t)type);
    PUT(event, 8, void *, parent);
    PUT(event, 16, int, rank);
    return event;
}

struct operation {
    const char *function, *type;
    size_t count;
    int peer; /* or the root */
    uint64_t number;
    void *api_handle;
};

static inline bool is_p2p(const struct operation *operation)
{
    return !strcmp(operation->function, "Send") || !strcmp(operation->function, "Recv");
}

static inline struct descriptor describe_operation(int version, const struct operation *operation,
                                                   void *group, uint64_t hash, int rank)
{
    bool p2p = is_p2p(operation);
    struct descriptor event = describe(version, p2p ? TYPE_P2P : TYPE_COLL,
                                       version >= 5 ? operation->api_handle : group, rank);
    size_t shift = version == 3 ? 16 : 0;
    if (version == 3) {
        PUT(event, 24, const char *, NULL);
        PUT(event, 32, uint64_t, hash);
    }
    if (version >= 5)
        PUT(event, p2p ? 64 : 104, void *, group);
    if (p2p) {
        PUT(event, shift + 24, const char *, operation->function);
        PUT(event, shift + 40, const char *, operation->type);
        PUT(event, shift + 48, size_t, operation->count);
        PUT(event, shift + 56, int, operation->peer);
        return event;
    }
    PUT(event, shift + 24, uint64_t, operation->number);
    PUT(event, shift + 32, const char *, operation->function);
    PUT(event, shift + 56, size_t, operation->count);
    PUT(event, shift + 64, int, operation->peer);
    PUT(event, shift + 72, const char *, operation->type);
    PUT(event, shift + 88, const char *, "RING");
    PUT(event, shift + 96, const char *, "LL128");
    return event;
}

static inline struct descriptor describe_api_call(const struct operation *operation, void *parent,
                                                  bool in_graph)
{
    bool p2p = is_p2p(operation);
    struct descriptor event = describe(5, p2p ? TYPE_P2P_API : TYPE_COLL_API, parent, 0);
    PUT(event, 24, const char *, operation->function);
    PUT(event, 32, size_t, operation->count);
    PUT(event, 40, const char *, operation->type);
    PUT(event, p2p ? 56 : 64, bool, in_graph);
    return event;
}

static inline struct descriptor describe_channel(int version, void *operation, int channel,
                                                 uint64_t gpu_time)
{
    struct descriptor event = describe(version, TYPE_CHANNEL, operation, 0);
    PUT(event, 24, uint8_t, (uint8_t)channel);
    if (version >= 4)
        PUT(event, 32, uint64_t, gpu_time);
    return event;
}

static inline int profiler_init(const struct profiler *profiler, int version, void **context,
                                int *mask, uint64_t hash, int size, int rank)
{
    int (*third)(void **, int *) = profiler->init;
    int (*fourth)(void **, int *, const char *, uint64_t, int, int, int, void *) = profiler->init;
    int (*fifth)(void **, uint64_t, int *, const char *, int, int, int, void *) = profiler->init;
    return version == 3   ? third(context, mask)
           : version == 4 ? fourth(context, mask, NULL, hash, 1, size, rank, NULL)
                          : fifth(context, hash, mask, NULL, 1, size, rank, NULL);
}
