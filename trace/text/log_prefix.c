#include "trace/text/log_prefix.h"

#include <ctype.h>

#include "base/numbers.h"
#include "trace/text/table_cells.h"

#define PREFIX_REACH 80

/* If the line goes on with `opening`, digits and `closing`, takes those off and sets the number. */
static bool take_number(struct text *line, const char *opening, const char *closing, int *number)
{
    size_t start = strlen(opening), end = start;
    if (!text_starts(*line, opening))
        return false;
    while (end < line->length && isdigit((unsigned char)line->bytes[end]))
        end++;
    int64_t found = text_to_int((struct text){line->bytes + start, end - start});
    if (found < 0 || found >= MAX_RANKS || !text_starts(text_after(*line, end), closing))
        return false;
    *line = text_after(*line, end + strlen(closing));
    *number = (int)found;
    return true;
}

/* "[3]<stdout>:", "[1,3]<stdout>:", "[job@1,3]<stdout>:" or "[1,mpirank:3,algo-1]<stdout>:". */
static bool take_mpi_label(struct text *line, int *task)
{
    const char *closing = memchr(line->bytes, ']', min64((int64_t)line->length, PREFIX_REACH));
    struct text rest = text_after(*line, closing ? closing - line->bytes : 0);
    if (!closing || (!text_starts(rest, "]<stdout>:") && !text_starts(rest, "]<stderr>:")))
        return false;
    const char *comma = memchr(line->bytes, ',', closing - line->bytes);
    struct text inner = text_after(*line, comma ? comma - line->bytes : 0);
    if (!take_number(&inner, comma ? "," : "[", "]", task) &&
        !take_number(&inner, ",mpirank:", "", task))
        return false;
    *line = text_after(rest, strlen("]<stdout>:"));
    return true;
}

static bool take_known_label(struct text *line, struct log_prefix *prefix)
{
    static const char *const roles[] = {"[default", "[trainer", "[worker"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (take_number(line, roles[i], "]:", &prefix->local))
            return true;
    return take_mpi_label(line, &prefix->task) || take_number(line, "[rank", "]:", &prefix->rank);
}

/* Also takes off all that stands before them. */
static void take_known_labels(struct text *line, struct log_prefix *prefix)
{
    for (size_t at = 0, reach; at < (reach = min64((int64_t)line->length, PREFIX_REACH));) {
        const char *bracket = memchr(line->bytes + at, '[', reach - at);
        if (!bracket)
            return;
        struct text rest = text_after(*line, bracket - line->bytes);
        at = bracket + 1 - line->bytes;
        if (take_known_label(&rest, prefix)) {
            *line = rest;
            at = 0;
        }
    }
}

struct text log_prefix_read(struct text labels, struct log_prefix *prefix)
{
    struct text before = labels;
    for (size_t at = 0; at < labels.length; at++) {
        struct text rest = text_after(labels, at);
        if (rest.bytes[0] == '[' && take_known_label(&rest, prefix) && at < before.length)
            before.length = at;
    }
    return before;
}

int log_prefix_task(struct text labels)
{
    int task = -1;
    struct text word = take_word(&labels);
    if (!take_number(&word, "", ":", &task) && take_number(&word, "[", "]", &task) && word.length &&
        word.bytes[0] != ':' && word.bytes[0] != '[')
        return -1;
    return task;
}

bool take_progress_bar(struct text *line)
{
    if (!line->length || !memchr(line->bytes, '[', line->length) ||
        (!text_has(*line, "it/s") && !text_has(*line, "%|")))
        return false;
    const char *end = line->bytes + line->length, *at = memchr(line->bytes, '[', line->length);
    while (at && !(end - at > 3 && isdigit((unsigned char)at[1]) && memchr(at + 2, ':', 2)))
        at = memchr(at + 1, '[', end - at - 1);
    at = at ? memchr(at, ']', end - at) : NULL;
    if (at)
        *line = text_after(*line, at + 1 - line->bytes);
    return at;
}

struct log_prefix log_labels_take(struct text *line)
{
    struct log_prefix prefix = NO_PREFIX;
    for (int pass = 0; pass == 0 || (pass == 1 && take_progress_bar(line)); pass++)
        take_known_labels(line, &prefix);
    return prefix;
}
