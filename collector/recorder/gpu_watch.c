#include "collector/recorder/gpu_watch.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "collector/recorder/nvml.h"

#define SAMPLE_INTERVAL_MS 1000

struct gpu_watch {
    char *pci_address;
    int64_t device;
    _Atomic int owners; /* the recording and the thread */
    pthread_mutex_t lock;
    struct record fresh; /* of kind 0 when there is none */
    char *note;
};

void gpu_watch_stop(struct gpu_watch *watch)
{
    if (--watch->owners > 0)
        return;
    free(watch->pci_address);
    free(watch->note);
    free(watch);
}

static void publish(struct gpu_watch *watch, struct record record)
{
    record.time = monotonic_ns();
    pthread_mutex_lock(&watch->lock);
    watch->fresh = record;
    pthread_mutex_unlock(&watch->lock);
}

static void *keep_sampling(void *context)
{
    struct gpu_watch *watch = context;
    struct nvml nvml;
    struct error error;
    void *device = NULL;
    bool found = nvml_load(&nvml, &error) && nvml_find(&nvml, watch->pci_address, &device, &error);
    if (!found) {
        watch->note = xformat("the GPU's clock and temperature are not recorded: %s.", error.text);
        publish(watch, (struct record){RECORD_NOTE, .text = watch->note,
                                       .text_length = strlen(watch->note)});
    }
    for (; found && watch->owners > 1; poll(NULL, 0, SAMPLE_INTERVAL_MS)) {
        struct gpu_reading reading = nvml_read(&nvml, device);
        publish(watch, (struct record){RECORD_GPU_SAMPLE, 0, GPU_SAMPLE_FIELDS,
                                       .fields = {watch->device, reading.sm_mhz, reading.celsius,
                                                  reading.throttle}});
    }
    gpu_watch_stop(watch);
    return NULL;
}

struct gpu_watch *gpu_watch_start(const struct record *gpu)
{
    struct gpu_watch *watch = xcalloc(1, sizeof *watch);
    *watch = (struct gpu_watch){xstrndup(gpu->text, gpu->text_length), gpu->fields[GPU_DEVICE], 2,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    *strchrnul(watch->pci_address, ' ') = 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_sampling, watch) == 0) {
        pthread_detach(thread);
        return watch;
    }
    free(watch->pci_address);
    free(watch);
    return NULL;
}

void gpu_watch_collect(struct gpu_watch *watch,
                       void (*accept)(void *context, struct record *record), void *context)
{
    pthread_mutex_lock(&watch->lock);
    struct record record = watch->fresh;
    watch->fresh.kind = 0;
    pthread_mutex_unlock(&watch->lock);
    if (record.kind)
        accept(context, &record);
}
