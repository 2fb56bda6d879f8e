#include "trace/watchdog/pattern.h"

#include <ctype.h>

/* Keeps the time for a line linear, however many phrases it has. */
#define REACH 512

static size_t within_reach(struct text text)
{
    return text.length < REACH ? text.length : REACH;
}

static size_t length_of_number(struct text text)
{
    size_t sign = text_starts(text, "-"), end = sign;
    while (end < within_reach(text) && isdigit((unsigned char)text.bytes[end]))
        end++;
    return end > sign ? end : 0;
}

bool pattern_take(struct text *text, const char *pattern, struct captures *found)
{
    struct text rest = *text;
    for (size_t numbers = 0, words = 0; *pattern; pattern++) {
        size_t length = 0;
        if (*pattern == '#') {
            if (!(length = length_of_number(rest)))
                return false;
            found->numbers[numbers++] = text_to_int((struct text){rest.bytes, length});
        } else if (*pattern == '$') {
            const char *end = memchr(rest.bytes, pattern[1], within_reach(rest));
            length = end ? (size_t)(end - rest.bytes) : within_reach(rest);
            found->words[words++] = (struct text){rest.bytes, length};
        } else if (*pattern == ' ') {
            while (length < within_reach(rest) && rest.bytes[length] == ' ')
                length++;
        } else if (rest.length && (rest.bytes[0] == *pattern || *pattern == '?')) {
            length = 1;
        } else {
            return false;
        }
        rest = text_after(rest, length);
    }
    *text = rest;
    return true;
}

bool pattern_find(struct text *text, const char *pattern, struct captures *found)
{
    for (size_t at = 0; at < within_reach(*text); at++) {
        struct text rest = text_after(*text, at);
        if (rest.bytes[0] == *pattern && pattern_take(&rest, pattern, found)) {
            *text = rest;
            return true;
        }
    }
    return false;
}
