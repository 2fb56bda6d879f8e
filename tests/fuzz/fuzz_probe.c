/* Fuzzes the clock probes. The input is the hub's file and then packets, with "\n@@\n" between
 * them. It opens no socket. */
#include "collector/clock/probe.h"
#include "merger/clock_fit.h"
#include "tests/fuzz/commands.h"

#define EPOCH (1700000000 * SECOND)

static void fit(const struct probe *probes, size_t count)
{
    struct interval window = {EPOCH, probes[count - 1].time + SECOND};
    struct clock_fit fitted = clock_fit_probes(probes, count, window);
    clock_to_local(&fitted.map, clock_to_common(&fitted.map, window.end));
    if (fitted.uncertainty < 0)
        abort();
    VEC_FREE(fitted.map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text rest = {(const char *)data, size}, file = take_part(&rest, "\n@@\n");
    struct rendezvous hub;
    char *text = xstrndup(file.bytes, file.length);
    if (rendezvous_parse(text, &hub) && (hub.address_count > MAX_ADDRESSES || hub.probe_port < 0))
        abort();
    free(text);
    VEC(struct probe) probes = {0};
    for (int64_t sent = SECOND; rest.length; sent += SECOND) {
        struct text packet = take_part(&rest, "\n@@\n");
        struct probe_request request;
        struct probe_result result;
        if (probe_request_read(packet, hub.token, &request) &&
            memcmp(packet.bytes, hub.token, sizeof request.token) != 0)
            abort();
        if (!probe_reply_read(packet, sent, sent + 50 * MICROSECOND, &result))
            continue;
        /* As the launcher records it, and within the limits that the reader accepts. */
        int64_t offset = result.offset + EPOCH - result.hub_epoch;
        if (offset > -MAX_TIME && offset < MAX_TIME)
            VEC_PUSH(probes, (struct probe){EPOCH + result.time, offset, result.error, 1});
    }
    if (probes.count)
        fit(probes.items, probes.count);
    VEC_FREE(probes);
    return 0;
}
