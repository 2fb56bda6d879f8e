/* through_real_nccl LIBRARY VERSION INIT FINALIZE TABLE
 *
 * Has a real libnccl load the plugin, and sends events of its own interface VERSION through its
 * converters. With no GPU it makes no communicator, so this calls its internals: the last three
 * arguments are the offsets of ncclProfilerPluginInit, ncclProfilerPluginFinalize and ncclProfiler.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/nccl_events.h"

#define COMMUNICATOR_SIZE (16 << 20)

static void *at(const struct link_map *library, const char *offset)
{
    uintptr_t address = library->l_addr + strtoull(offset, NULL, 16);
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static void send_events(const struct profiler *profiler, int version, void *context)
{
    struct operation operations[] = {{"AllReduce", "ncclBfloat16", 1000, .number = 41},
                                     {"Reduce", "ncclFloat64", 7, 3, .number = 5},
                                     {"Send", "ncclInt32", 9, .peer = 2}};
    void *group, *handles[3], *channel;
    struct descriptor event = describe(version, TYPE_GROUP, NULL, 0);
    profiler->start(context, &group, &event);
    for (int i = 0; i < 3; i++) {
        event = describe_operation(version, &operations[i], group, 0x1234, 1);
        profiler->start(context, &handles[i], &event);
        profiler->stop(handles[i]);
    }
    profiler->stop(group);
    event = describe_channel(version, handles[0], 0, 5000000);
    profiler->start(context, &channel, &event);
    if (version >= 4)
        profiler->state(channel, STATE_CHANNEL_STOP, &(uint64_t){5000250});
    profiler->stop(channel);
}

/* The plugin's context is the only word that NCCL has written. */
static void *context_in(void **communicator)
{
    for (size_t i = 0; i < COMMUNICATOR_SIZE / sizeof *communicator; i++)
        if (communicator[i])
            return communicator[i];
    return NULL;
}

int main(int argc, char **argv)
{
    struct link_map *library;
    void *handle = argc == 6 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0)
        return 1;
    int (*get_id)(char *) = dlsym(handle, "ncclGetUniqueId");
    int (*init)(void *) = at(library, argv[3]), (*finalize)(void *) = at(library, argv[4]);
    const struct profiler **profiler = at(library, argv[5]);
    char id[128];
    get_id(id); /* which sets NCCL up */
    /* Twice, since NCCL unloads the plugin with its last communicator. */
    for (int round = 0; round < 2; round++) {
        void *communicator = calloc(COMMUNICATOR_SIZE, 1);
        init(communicator);
        if (*profiler) {
            puts((*profiler)->name);
            send_events(*profiler, (int)strtol(argv[2], NULL, 10), context_in(communicator));
        }
        finalize(communicator);
        free(communicator);
    }
    return 0;
}
