#include "trace/flight/values.h"

#include <math.h>

#include "trace/json/json.h"

struct value values_add_container(struct values *values, enum value_type type)
{
    return (struct value){type, .container = VEC_PUSH(values->containers, (value_vec){0})};
}

void values_free(struct values *values)
{
    VEC_EACH (items, values->containers)
        VEC_FREE(*items);
    VEC_FREE(values->containers);
    string_vec_free(&values->texts);
}

static struct value text_value(struct values *values, struct text contents)
{
    if (contents.length && memchr(contents.bytes, '\\', contents.length)) {
        VEC_PUSH(values->texts, json_unescape(contents));
        contents = text_of(VEC_LAST(values->texts));
    }
    return (struct value){VALUE_TEXT, (uint32_t)contents.length, .bytes = contents.bytes};
}

static struct value scalar_value(struct values *values, struct text text)
{
    if (text_starts(text, "\""))
        return text_value(values, json_unquote(text));
    int64_t number = text_is(text, "true") ? 1 : text_is(text, "false") ? 0 : text_to_int(text);
    if (number != UNKNOWN)
        return (struct value){VALUE_INT, .number = number};
    char digits[40] = "", *end = digits;
    if (text.length && text.length < sizeof digits)
        memcpy(digits, text.bytes, text.length);
    double real = strtod(digits, &end);
    /* As a tool that knows only one kind of number writes them. */
    if (end > digits && fabs(real) < 0x1p63 && real == trunc(real))
        return (struct value){VALUE_INT, .number = (int64_t)real};
    return end > digits ? (struct value){VALUE_REAL, .real = real} : (struct value){0};
}

static struct value parse(struct values *values, struct json_cursor *cursor, int depth)
{
    char first = json_peek(cursor);
    if (++values->count > MAX_VALUES || depth > JSON_MAX_DEPTH) {
        cursor->status = JSON_MALFORMED;
        return (struct value){0};
    }
    if (first != '{' && first != '[')
        return scalar_value(values, json_value(cursor));
    struct value container = values_add_container(values, first == '{' ? VALUE_DICT : VALUE_LIST);
    value_vec items = {0};
    struct text key;
    json_enter(cursor, first);
    while (cursor->status == JSON_OK &&
           (first == '{' ? json_next_key(cursor, &key) : json_next_element(cursor))) {
        if (first == '{')
            VEC_PUSH(items, text_value(values, key));
        struct value item = parse(values, cursor, depth + 1);
        VEC_PUSH(items, item);
    }
    values->containers.items[container.container] = items;
    return container;
}

bool values_from_json(struct values *values, struct text json, struct error *error)
{
    struct json_cursor cursor = json_cursor_of(json);
    values->root = parse(values, &cursor, 0);
    if (values->count > MAX_VALUES)
        return FAIL(error, TOO_MANY_VALUES);
    if (cursor.status != JSON_OK && (cursor.status == JSON_CUT || cursor.at >= cursor.end))
        return FAIL(error, "it is cut short");
    if (cursor.status != JSON_OK)
        return FAIL(error, "its JSON is damaged at byte %td", cursor.at - json.bytes);
    return !json_peek(&cursor) ||
           FAIL(error, "something follows the dump at byte %td; give each dump a file of its own",
                cursor.at - json.bytes);
}
