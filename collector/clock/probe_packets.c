/* What comes in over the network is checked here, and nowhere else. */
#include <endian.h>

#include "base/numbers.h"
#include "collector/clock/probe.h"

/* Small enough that an offset and two epochs can be added. */
#define LATEST_TIME (INT64_MAX / 4)

bool probe_request_read(struct text packet, const char *token, struct probe_request *request)
{
    if (packet.length != sizeof *request)
        return false;
    memcpy(request, packet.bytes, sizeof *request);
    unsigned char difference = 0; /* in constant time, or the replies would leak the token */
    for (size_t i = 0; i < sizeof request->token; i++)
        difference |= request->token[i] ^ token[i];
    return difference == 0;
}

bool probe_reply_read(struct text packet, int64_t sent, int64_t received,
                      struct probe_result *result)
{
    struct probe_reply reply;
    if (packet.length != sizeof reply)
        return false;
    memcpy(&reply, packet.bytes, sizeof reply);
    int64_t monotonic = (int64_t)le64toh(reply.monotonic), epoch = (int64_t)le64toh(reply.epoch);
    if ((int64_t)le64toh(reply.sent) != sent || monotonic < -LATEST_TIME ||
        monotonic > LATEST_TIME || epoch < -2 * LATEST_TIME || epoch > 2 * LATEST_TIME)
        return false;
    int64_t error = (received - sent + 1) / 2;
    *result = (struct probe_result){sent + error, sent + error - monotonic, error, epoch};
    return true;
}
