#include "collector/stacks/sampler.h"

struct sampler *sampler_start(pid_t pid, const struct record_config *config)
{
    (void)pid, (void)config;
    return NULL;
}

void sampler_collect(struct sampler *sampler, int64_t last_progress,
                     void (*accept)(void *context, struct record *record), void *context)
{
    (void)sampler, (void)last_progress, (void)accept, (void)context;
}

void sampler_stop(struct sampler *sampler)
{
    (void)sampler;
}
