#include "trace/kineto/profiler_args.h"

#include <ctype.h>
#include <math.h>

#include "trace/arguments.h"
#include "trace/element_types.h"

static int64_t op_of_name(struct text name)
{
    return op_from_name(name);
}

/* `seed` tells one kind of meaning from another. */
static int64_t look_up(struct word_cache *words, struct text word, uint64_t seed,
                       int64_t (*meaning)(struct text))
{
    uint64_t hash = text_hash(word, seed);
    size_t place = hash % WORD_CACHE_SLOTS;
    if (words->hashes[place] != (hash | 1)) {
        words->hashes[place] = hash | 1;
        words->meanings[place] = meaning(word);
    }
    return words->meanings[place];
}

enum collective_op profiler_args_op(struct word_cache *words, struct text name)
{
    return (enum collective_op)look_up(words, name, 0, op_of_name);
}

static int64_t element_size(struct word_cache *words, struct text type)
{
    return look_up(words, type, HASH_SEED, element_type_size);
}

static int64_t product(int64_t a, int64_t b)
{
    int64_t result;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &result) ? UNKNOWN : result;
}

static int64_t element_count(struct text dims)
{
    struct json_cursor cursor = json_cursor_of(dims);
    int64_t count = json_enter(&cursor, '[') ? 1 : UNKNOWN;
    while (json_next_element(&cursor))
        count = product(count, json_int(json_value(&cursor)));
    return count;
}

/* Of all numbers in lists of any depth. Offset by 1, so that a size of 1 differs from none. */
static float log_product(struct text lists)
{
    double all = 1, number = 0;
    for (size_t i = 0; i < lists.length; i++) {
        bool is_digit = isdigit((unsigned char)lists.bytes[i]);
        all *= !is_digit && number > 0 ? number : 1;
        number = is_digit ? number * 10 + (lists.bytes[i] - '0') : 0;
    }
    all *= fmax(number, 1);
    return lists.length && isfinite(all) ? (float)(1 + log(all)) : 0;
}

static float log_size_of(struct size_cache *sizes, struct text lists)
{
    uint64_t hash = text_hash(lists, 0);
    size_t place = hash % SIZE_CACHE_SLOTS;
    if (sizes->hashes[place] != hash) {
        sizes->hashes[place] = hash;
        sizes->log_sizes[place] = log_product(lists);
    }
    return sizes->log_sizes[place];
}

static struct argument_place place_of(const struct trace_event *event, struct text value)
{
    return (struct argument_place){value.length ? (uint32_t)(value.bytes - event->args.bytes) : 0,
                                   (uint32_t)value.length};
}

static struct text value_at(const struct trace_event *event, struct argument_place place)
{
    return (struct text){event->args.bytes + place.start, place.length};
}

struct argument_places profiler_args_find_of_launch(const struct trace_event *event)
{
    struct argument_places places = {0};
    size_t sizes = 0;
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);) {
        if (text_is(key, "correlation"))
            places.correlation = place_of(event, value);
        else if (sizes < COUNT_OF(places.sizes) &&
                 (text_is(key, "grid") || text_is(key, "block") || text_is(key, "bytes")))
            places.sizes[sizes++] = place_of(event, value);
    }
    return places;
}

struct argument_places profiler_args_find_of_operator(const struct trace_event *event)
{
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);)
        if (text_is(key, "Input Dims") || text_is(key, "Input dims"))
            return (struct argument_places){.sizes = {place_of(event, value)}};
    return (struct argument_places){0};
}

void profiler_args_read(struct size_cache *sizes, const struct argument_places *places,
                        struct trace_event *event)
{
    if (places->correlation.length)
        event->correlation =
            min64(max64(json_int(value_at(event, places->correlation)), -1), INT64_MAX - 1) + 1;
    for (size_t i = 0; i < COUNT_OF(places->sizes) && places->sizes[i].length; i++)
        event->log_size += log_size_of(sizes, value_at(event, places->sizes[i]));
}

static bool has_zero(struct text list)
{
    struct json_cursor cursor = json_cursor_of(json_unquote(list));
    json_enter(&cursor, '[');
    while (json_next_element(&cursor))
        if (json_int(json_value(&cursor)) == 0)
            return true;
    return false;
}

/* The arguments that mean something only in combination. */
struct raw_args {
    struct text collective, type, dims, input_types, inputs;
    int64_t elements;
};

static void take_argument(struct comm_args *args, struct raw_args *raw, struct text key,
                          struct text value)
{
    if (text_is(key, "correlation"))
        args->correlation = json_int(value);
    else if (text_is(key, "Seq"))
        args->sequence = json_int(value);
    else if (text_is(key, "Group size"))
        args->group_size = json_int(value);
    else if (text_is(key, "Global rank start"))
        args->first_rank = json_int(value);
    else if (text_is(key, "Global rank stride"))
        args->rank_stride = json_int(value);
    else if (text_is(key, "Dst Rank") || text_is(key, "Src Rank"))
        args->peer = json_int(value);
    else if (text_is(key, "Process Group Name"))
        args->group_name = json_unquote(value);
    else if (text_is(key, "Process Group Ranks"))
        args->group_ranks = json_unquote(value);
    else if (text_is(key, "Calls"))
        args->parts = value;
    else if (text_is(key, "In split size") || text_is(key, "Out split size"))
        args->has_empty_part |= has_zero(value);
    else if (text_is(key, "Collective name"))
        raw->collective = json_unquote(value);
    else if (text_is(key, "In msg nelems"))
        raw->elements = json_int(value);
    else if (text_is(key, "dtype"))
        raw->type = value;
    else if (text_is(key, "Input Dims") || text_is(key, "Input dims"))
        raw->dims = value;
    else if (text_is(key, "Input type"))
        raw->input_types = value;
    else if (text_is(key, "Concrete Inputs"))
        raw->inputs = value;
}

/* A call's inputs are its tensors, its sequence number, its group, a rank in that, ..., and last
 * the group's size. A wait has no tensors, so its sequence number comes first. */
static void take_comms_inputs(struct comm_args *args, struct text inputs)
{
    const size_t fewest_with_size = 8;
    struct json_cursor cursor = json_cursor_of(inputs);
    int64_t number = UNKNOWN;
    size_t count = 0;
    for (json_enter(&cursor, '['); json_next_element(&cursor); count++) {
        number = json_int(json_value(&cursor));
        if (count == 0 && number != UNKNOWN) {
            args->is_wait = true;
            return;
        }
        if (count == 1 && args->sequence == UNKNOWN)
            args->sequence = number;
        if (count == 3)
            args->peer_index = number;
    }
    if (count >= fewest_with_size && args->group_size == UNKNOWN)
        args->group_size = number;
}

static unsigned direction_of(struct text name)
{
    return text_starts(name, "send") ? CALL_SENDS : text_starts(name, "recv") ? CALL_RECEIVES : 0;
}

/* From "send 0->1" or "recv 1<-0". */
static int64_t peer_in_name(struct text name)
{
    size_t start = name.length;
    while (start && isdigit((unsigned char)name.bytes[start - 1]))
        start--;
    return text_has(name, "->") || text_has(name, "<-") ? text_to_int(text_after(name, start))
                                                        : UNKNOWN;
}

struct comm_args profiler_args_of_call(struct word_cache *words, const struct trace_event *event)
{
    struct comm_args args = {.sequence = UNKNOWN,
                             .correlation = UNKNOWN,
                             .group_size = UNKNOWN,
                             .first_rank = UNKNOWN,
                             .rank_stride = UNKNOWN,
                             .peer = UNKNOWN,
                             .peer_index = UNKNOWN};
    struct raw_args raw = {.elements = UNKNOWN};
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);)
        take_argument(&args, &raw, key, value);

    args.op = profiler_args_op(words, raw.collective);
    args.direction = direction_of(raw.collective);
    args.is_wait = text_is(raw.collective, "wait");
    args.bytes = product(raw.elements, element_size(words, raw.type));
    if (text_is(event->name, "record_param_comms")) {
        take_comms_inputs(&args, raw.inputs);
    } else if (text_starts(event->name, "c10d::")) {
        /* The inputs of a send or receive: tensors, group, the peer's rank in that, tag. */
        args.peer_index = json_int(json_element(raw.inputs, 2));
    } else if (text_starts(event->name, "nccl:") || text_starts(event->name, "gloo:")) {
        struct text operation = text_after(event->name, strlen("nccl:"));
        args.op = profiler_args_op(words, operation);
        args.direction = direction_of(operation);
        args.peer_index = peer_in_name(operation);
        args.is_batch = text_is(operation, "coalesced");
        args.bytes = product(element_count(json_element(raw.dims, 0)),
                             element_size(words, json_element(raw.input_types, 0)));
    }
    return args;
}

void profiler_args_members(struct text list, int64_t size, int_vec *members)
{
    int_vec listed = {0};
    bool shortened = false;
    struct json_cursor cursor = json_cursor_of(list);
    json_enter(&cursor, '[');
    while (json_next_element(&cursor)) {
        int64_t rank = json_int(json_value(&cursor));
        if (rank >= 0 && rank < MAX_RANKS)
            VEC_PUSH(listed, (int)rank);
        else
            shortened = true;
    }
    if (!shortened && (size == UNKNOWN || size == (int64_t)listed.count)) {
        *members = listed;
        return;
    }
    /* An even stride that leads from the first to the last gives back the middle. */
    int64_t stride = listed.count > 2 ? listed.items[1] - listed.items[0] : 0;
    if (stride > 0 && size > 0 && size <= MAX_RANKS &&
        listed.items[0] + stride * (size - 1) == VEC_LAST(listed))
        for (int64_t i = 0; i < size; i++)
            VEC_PUSH(*members, (int)(listed.items[0] + stride * i));
    VEC_FREE(listed);
}
