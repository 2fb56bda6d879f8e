#include "collector/stacks/python_lines.h"

#define NO_LINE 0

/* Pairs of steps, in bytes and in lines, to where each line starts. */
static int64_t line_in_3_9(struct text table, int64_t line, int64_t offset)
{
    for (size_t at = 0; at + 1 < table.length; at += 2) {
        offset -= (uint8_t)table.bytes[at];
        if (offset < 0)
            break;
        line += (int8_t)table.bytes[at + 1];
    }
    return line;
}

/* Pairs of a range's length in bytes, and the step to its line. */
static int64_t line_in_3_10(struct text table, int64_t line, int64_t offset)
{
    for (size_t at = 0; at + 1 < table.length; at += 2) {
        bool has_line = (int8_t)table.bytes[at + 1] != INT8_MIN;
        line += has_line ? (int8_t)table.bytes[at + 1] : 0;
        offset -= (uint8_t)table.bytes[at];
        if (offset < 0)
            return has_line ? line : NO_LINE;
    }
    return NO_LINE;
}

/* Six bits a byte, the lowest first, and of those the first is the sign. */
static int64_t signed_varint(struct text table, size_t at)
{
    int64_t value = 0;
    for (int shift = 0; at < table.length && shift < 36; shift += 6) {
        value |= (int64_t)(table.bytes[at] & 63) << shift;
        if (!(table.bytes[at++] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only an entry's first byte has the top bit set. Below it are a form, and a count of code units.
 */
static int64_t line_in_3_11(struct text table, int64_t line, int64_t offset)
{
    enum {
        SAME_LINE = 10, /* the next two step by one and two */
        NO_COLUMNS = 13,
        LONG_FORM = 14,
        NO_LOCATION = 15
    };
    for (size_t at = 0; at < table.length; at++) {
        uint8_t head = (uint8_t)table.bytes[at];
        int form = head >> 3 & 15;
        if (head < 128)
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table, at + 1);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        offset -= (int64_t)((head & 7) + 1) * 2;
        if (offset < 0)
            return form == NO_LOCATION ? NO_LINE : line;
    }
    return NO_LINE;
}

int python_line_at(int minor, struct text table, int first_line, int64_t offset)
{
    int64_t line = offset < 0    ? first_line
                   : minor == 9  ? line_in_3_9(table, first_line, offset)
                   : minor == 10 ? line_in_3_10(table, first_line, offset)
                                 : line_in_3_11(table, first_line, offset);
    return line > 0 && line <= INT32_MAX ? (int)line : NO_LINE;
}
