#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"

bool string_ends(const char *string, const char *suffix)
{
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && strcmp(string + length - tail, suffix) == 0;
}

void text_fold_name(struct text name, char *folded, size_t size)
{
    size_t used = 0;
    for (size_t i = 0; i < name.length && name.bytes[i] != '(' && used + 1 < size; i++)
        if (isalnum((unsigned char)name.bytes[i]))
            folded[used++] = (char)tolower((unsigned char)name.bytes[i]);
    folded[used] = 0;
}

int64_t text_to_int(struct text text)
{
    bool negative = text_starts(text, "-");
    if (text.length == (size_t)negative)
        return UNKNOWN;
    int64_t value = 0;
    for (size_t i = negative; i < text.length; i++) {
        int digit = text.bytes[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return UNKNOWN;
    }
    return negative ? -value : value;
}

size_t utf8_length(struct text text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.bytes;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > text.length)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

char *make_printable(char *string)
{
    struct text whole = text_of(string);
    for (size_t at = 0; at < whole.length;) {
        const unsigned char *bytes = (const unsigned char *)string + at;
        size_t length = utf8_length(text_after(whole, at));
        bool control = bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
        if (length == 0 || control)
            string[at++] = '?';
        else
            at += length;
    }
    return string;
}

static bool append_range(struct text range, int_vec *ranks)
{
    const char *dash = memchr(range.bytes, '-', range.length);
    size_t head = dash ? (size_t)(dash - range.bytes) : range.length;
    int64_t first = text_to_int((struct text){range.bytes, head});
    int64_t last = dash ? text_to_int(text_after(range, head + 1)) : first;
    if (first < 0 || last < first || last >= MAX_RANKS ||
        (int64_t)ranks->count + last - first >= MAX_RANKS)
        return false;
    for (int64_t rank = first; rank <= last; rank++)
        VEC_PUSH(*ranks, (int)rank);
    return true;
}

bool rank_list_parse(struct text list, int_vec *ranks)
{
    while (list.length) {
        const char *comma = memchr(list.bytes, ',', list.length);
        size_t length = comma ? (size_t)(comma - list.bytes) : list.length;
        if (!append_range((struct text){list.bytes, length}, ranks))
            return false;
        if (!comma)
            return true;
        list = text_after(list, length + 1);
    }
    return false;
}

char *rank_list_format(const int *ranks, size_t count)
{
    char list[128] = "";
    int used = 0;
    size_t at = 0;
    while (at < count && used < 60) {
        size_t last = at;
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        used += snprintf(list + used, sizeof list - used, "%s%d", at ? ", " : "", ranks[at]);
        if (last > at + 1) {
            used += snprintf(list + used, sizeof list - used, "-%d", ranks[last]);
            at = last;
        }
        at++;
    }
    return at < count ? xformat("%s and %zu more", list, count - at) : xstrdup(list);
}

struct short_text format_duration(int64_t ns)
{
    struct short_text out = {"-"};
    if (ns == UNKNOWN)
        return out;
    if (ns == 0)
        out.text[0] = '0';
    else if (abs64(ns) < MILLISECOND)
        snprintf(out.text, sizeof out.text, "%.1f us", (double)ns / MICROSECOND);
    else if (abs64(ns) < SECOND)
        snprintf(out.text, sizeof out.text, "%.1f ms", (double)ns / MILLISECOND);
    else
        snprintf(out.text, sizeof out.text, "%.2f s", (double)ns / SECOND);
    return out;
}

struct short_text format_bytes(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct short_text out = {"-"};
    if (bytes == UNKNOWN)
        return out;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}
