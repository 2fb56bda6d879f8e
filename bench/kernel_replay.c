/* A libcupti whose replay() hands the collector the kernels and launch calls that it
 * reads from standard input, one to a line, with times in nanoseconds from the first:
 *
 *     LAUNCH_START LAUNCH_LENGTH THREAD CORRELATION START LENGTH STREAM GRID(3) BLOCK(3) NAME */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "collector/gpu/cupti_abi.h"

#define RECORD_SIZE sizeof(struct kernel_activity)

static buffer_requested *request;
static buffer_completed *complete;

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
int cuptiGetVersion(uint32_t *version)
{
    *version = OLDEST_CUPTI;
    return RESULT_OK;
}

int cuptiSubscribe(void **subscriber, api_callback *callback, void *user)
{
    return RESULT_OK;
}

int cuptiActivityEnable(int kind)
{
    return RESULT_OK;
}

int cuptiActivityDisable(int kind)
{
    return RESULT_OK;
}

int cuptiActivityFlushAll(uint32_t flags)
{
    return RESULT_OK;
}
// NOLINTEND(misc-unused-parameters)

int cuptiActivityRegisterCallbacks(buffer_requested *on_request, buffer_completed *on_completion)
{
    request = on_request;
    complete = on_completion;
    return RESULT_OK;
}

int cuptiActivityGetNextRecord(const uint8_t *buffer, size_t used, const uint8_t **record)
{
    *record = *record ? *record + RECORD_SIZE : buffer;
    return *record < buffer + used ? RESULT_OK : RESULT_END_OF_BUFFER;
}

static void parse(char *line, int64_t base, struct call_activity *call,
                  struct kernel_activity *kernel)
{
    int64_t numbers[13];
    for (int i = 0; i < 13; i++)
        numbers[i] = strtoll(line, &line, 10);
    *call = (struct call_activity){ACTIVITY_RUNTIME,     211,
                                   base + numbers[0],    base + numbers[0] + numbers[1],
                                   .thread = numbers[2], .correlation = numbers[3]};
    *kernel = (struct kernel_activity){ACTIVITY_CONCURRENT_KERNEL,
                                       .start = base + numbers[4],
                                       .end = base + numbers[4] + numbers[5],
                                       .stream = numbers[6],
                                       .grid = {numbers[7], numbers[8], numbers[9]},
                                       .block = {numbers[10], numbers[11], numbers[12]},
                                       .correlation = numbers[3],
                                       .name = strndup(line + 1, strcspn(line + 1, "\n"))};
}

int replay(void)
{
    ((int (*)(void))dlsym(RTLD_DEFAULT, "InitializeInjection"))();
    int64_t base = clock_now_ns(CLOCK_REALTIME);
    char *line = NULL;
    for (size_t capacity = 0; !feof(stdin);) {
        uint8_t *buffer;
        size_t size, most, used = 0;
        request(&buffer, &size, &most);
        for (; used + 2 * RECORD_SIZE <= size && getline(&line, &capacity, stdin) > 0;
             used += 2 * RECORD_SIZE)
            parse(line, base, (void *)(buffer + used), (void *)(buffer + used + RECORD_SIZE));
        complete(NULL, 0, buffer, size, used);
    }
    free(line);
    return 0;
}
