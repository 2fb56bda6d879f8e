/* What comes in over the network is checked here, and nowhere else. */
#include <endian.h>

#include "base/numbers.h"
#include "collector/clock/probe.h"

/* Small enough that an offset and two epochs can be added. */
#define LATEST_TIME (INT64_MAX / 4)

bool probe_question_read(struct text packet, const char *token, struct probe_question *question)
{
    if (packet.length != sizeof *question)
        return false;
    memcpy(question, packet.bytes, sizeof *question);
    unsigned char difference = 0; /* in constant time: this port is a stopwatch */
    for (size_t i = 0; i < sizeof question->token; i++)
        difference |= question->token[i] ^ token[i];
    return difference == 0;
}

bool probe_answer_read(struct text packet, int64_t sent, int64_t received,
                       struct probe_result *result)
{
    struct probe_answer answer;
    if (packet.length != sizeof answer)
        return false;
    memcpy(&answer, packet.bytes, sizeof answer);
    int64_t monotonic = (int64_t)le64toh(answer.monotonic), epoch = (int64_t)le64toh(answer.epoch);
    if ((int64_t)le64toh(answer.sent) != sent || monotonic < -LATEST_TIME ||
        monotonic > LATEST_TIME || epoch < -2 * LATEST_TIME || epoch > 2 * LATEST_TIME)
        return false;
    int64_t error = (received - sent + 1) / 2;
    *result = (struct probe_result){sent + error, sent + error - monotonic, error, epoch};
    return true;
}
