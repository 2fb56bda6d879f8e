/* The fields are those of FlightRecorder.hpp in torch/csrc/distributed/c10d. */
#include "trace/flight/dump.h"

#include <inttypes.h>

#include "base/limits.h"
#include "trace/element_types.h"

#define MAX_NAME_LENGTH 1000
#define MAX_COUNT (INT64_C(1) << 48) /* of calls, or of a call's bytes */
#define FREE_LOOKS (1 << 20)
#define LOOKS_PER_VALUE 16

#define FIELDS(X)                                                                                  \
    X(RECORD_ID, "record_id")                                                                      \
    X(PG_ID, "pg_id")                                                                              \
    X(PROCESS_GROUP, "process_group")                                                              \
    X(COLLECTIVE_SEQ_ID, "collective_seq_id")                                                      \
    X(P2P_SEQ_ID, "p2p_seq_id")                                                                    \
    X(SEQ_ID, "seq_id") /* before 2.4 */                                                           \
    X(PROFILING_NAME, "profiling_name")                                                            \
    X(CREATED_NS, "time_created_ns")                                                               \
    X(CREATED_US, "time_created_us") /* 2.2 */                                                     \
    X(COMPLETED_NS, "time_discovered_completed_ns")                                                \
    X(DURATION_MS, "duration_ms")                                                                  \
    X(TIMEOUT_MS, "timeout_ms")                                                                    \
    X(INPUT_SIZES, "input_sizes")                                                                  \
    X(INPUT_DTYPES, "input_dtypes")                                                                \
    X(OUTPUT_SIZES, "output_sizes")                                                                \
    X(OUTPUT_DTYPES, "output_dtypes")                                                              \
    X(STATE, "state")                                                                              \
    X(RETIRED, "retired")                                                                          \
    X(FRAMES, "frames")

enum entry_field {
    FIELDS(AS_ENUMERATOR) FIELD_COUNT
};

struct parsing {
    struct dump *dump;
    struct names keys;      /* of the groups: PyTorch's names, or before 2.4 their local ids */
    int64_vec local_ids;    /* by group; UNKNOWN until an entry or the order tells */
    int64_vec name_numbers; /* by group; UNKNOWN for a name that is a hash */
    size_t members;
};

static value_vec items_of(struct dump *dump, struct value value, enum value_type type)
{
    value_vec items = values_items(&dump->values, value, type);
    dump->budget -= items.count < dump->budget ? items.count : dump->budget;
    return dump->budget ? items : (value_vec){0};
}

static struct value member_of(struct dump *dump, struct value dict, const char *key)
{
    value_vec items = items_of(dump, dict, VALUE_DICT);
    for (size_t i = 0; i < items.count; i += 2)
        if (text_is(value_text(items.items[i]), key))
            return items.items[i + 1];
    return (struct value){0};
}

static struct text name_of(struct value value)
{
    struct text text = value_text(value);
    return (struct text){text.bytes, min64((int64_t)text.length, MAX_NAME_LENGTH)};
}

static int64_t within(struct value value, int64_t least, int64_t most)
{
    int64_t number = value_int(value);
    return number >= least && number <= most ? number : UNKNOWN;
}

/* `name` is a text, or in old dumps a number. */
static size_t group_named(struct parsing *parsing, struct value name, struct value description)
{
    char number[32];
    struct text key = name_of(name), desc = name_of(description);
    if (name.type == VALUE_INT)
        key = (struct text){number, snprintf(number, sizeof number, "%" PRId64, name.number)};
    size_t index = names_intern(&parsing->keys, key);
    if (index < parsing->dump->groups.count)
        return index;
    bool is_plain = desc.length == 0 || text_is(desc, "undefined");
    struct dump_group group = {xformat("group %.*s%s%.*s%s", (int)key.length, key.bytes,
                                       is_plain ? "" : " (", is_plain ? 0 : (int)desc.length,
                                       desc.bytes, is_plain ? "" : ")"),
                               .last_enqueued = UNKNOWN, .last_completed = UNKNOWN};
    VEC_PUSH(parsing->local_ids, UNKNOWN);
    VEC_PUSH(parsing->name_numbers, text_to_int(key));
    return VEC_PUSH(parsing->dump->groups, group);
}

/* A list, or one printed into a text. */
static void read_members(struct parsing *parsing, struct value ranks, int_vec *members)
{
    value_vec items = items_of(parsing->dump, ranks, VALUE_LIST);
    VEC_EACH (item, items)
        if (within(*item, 0, MAX_RANKS - 1) != UNKNOWN)
            VEC_PUSH(*members, (int)value_int(*item));
    struct text list = value_text(ranks);
    for (size_t at = 0, end = 0; at < list.length; at = ++end) {
        while (end < list.length && list.bytes[end] >= '0' && list.bytes[end] <= '9')
            end++;
        int64_t rank = text_to_int((struct text){list.bytes + at, end - at});
        if (rank >= 0 && rank < MAX_RANKS)
            VEC_PUSH(*members, (int)rank);
    }
    parsing->members += members->count + list.length / 16;
}

static bool has_room(const struct parsing *parsing)
{
    return parsing->dump->groups.count <= MAX_GROUPS && parsing->members <= MAX_GROUP_MEMBERS;
}

/* Before 2.4 a group has only the number that its own rank gave it. Its members, and its place
 * among the groups that have the same ones, are the same everywhere. */
static void name_by_members(struct dump_group *group, struct names *seen)
{
    uint64_t key[] = {
        hash_bytes(HASH_SEED, group->members.items, group->members.count * sizeof(int)), 0};
    struct text bytes = {(const char *)key, sizeof key};
    while (names_find(seen, bytes) != NO_SUCH_NAME)
        key[1]++;
    names_intern(seen, bytes);
    char *ranks = rank_list_format(group->members.items, group->members.count);
    free(group->name);
    group->name = xformat("group %" PRIu64 " of ranks %s", key[1], ranks);
    free(ranks);
}

static void read_groups(struct parsing *parsing, struct value config)
{
    struct dump *dump = parsing->dump;
    struct names seen = {0};
    value_vec items = items_of(dump, config, VALUE_DICT);
    for (size_t i = 0; i < items.count && has_room(parsing); i += 2) {
        struct value name = items.items[i], about = items.items[i + 1];
        /* Some versions of gloo list a group before it has its name. */
        if (name.type != VALUE_INT && value_text(name).length == 0)
            continue;
        size_t index = group_named(parsing, name, member_of(dump, about, "desc"));
        struct dump_group *group = &dump->groups.items[index];
        if (group->members.count == 0)
            read_members(parsing,
                         about.type == VALUE_DICT ? member_of(dump, about, "ranks") : about,
                         &group->members);
        if (name.type == VALUE_INT && name.number && group->members.count)
            name_by_members(group, &seen);
    }
    names_free(&seen);
}

static int64_t bytes_of(struct dump *dump, struct value sizes, struct value dtypes)
{
    value_vec tensors = items_of(dump, sizes, VALUE_LIST);
    value_vec types = items_of(dump, dtypes, VALUE_LIST);
    int64_t total = 0;
    if (tensors.count == 0 || types.count != tensors.count)
        return UNKNOWN;
    for (size_t i = 0; i < tensors.count; i++) {
        int64_t bytes = element_type_size(value_text(types.items[i]));
        value_vec dimensions = items_of(dump, tensors.items[i], VALUE_LIST);
        VEC_EACH (dimension, dimensions)
            if (bytes < 0 || value_int(*dimension) < 0 ||
                __builtin_mul_overflow(bytes, value_int(*dimension), &bytes))
                return UNKNOWN;
        if (bytes < 0 || bytes > MAX_COUNT - total)
            return UNKNOWN;
        total += bytes;
    }
    return total;
}

/* "nccl:all_reduce", "gloo:send 1->2", "nccl:recv 3<-0", "nccl:ALLGATHER_coalesced". */
static void read_title(struct entry *entry, struct text title)
{
    const char *colon = memchr(title.bytes, ':', title.length);
    struct text name = colon ? text_after(title, colon + 1 - title.bytes) : title;
    entry->op = text_has(name, "barrier") ? OP_BARRIER : op_from_name(name);
    entry->closes_batch = text_is(name, "coalesced") || text_is(name, "ALLGATHER_coalesced") ||
                          text_is(name, "REDUCE_SCATTER_coalesced");
    entry->peer = -1;
    if (entry->op != OP_SEND_RECV)
        return;
    entry->direction = text_has(name, "send") ? CALL_SENDS : CALL_RECEIVES;
    const char *arrow = memmem(name.bytes, name.length, text_has(name, "->") ? "->" : "<-", 2);
    int64_t peer = arrow ? text_to_int(text_after(name, arrow + 2 - name.bytes)) : UNKNOWN;
    entry->peer = peer >= 0 && peer < MAX_RANKS ? (int)peer : -1;
}

static void read_times(struct entry *entry, const struct value *fields)
{
    int64_t microseconds = within(fields[CREATED_US], 1, MAX_TIME / MICROSECOND);
    int64_t timeout = within(fields[TIMEOUT_MS], 1, MAX_DURATION / MILLISECOND);
    struct value duration = fields[DURATION_MS];
    double milliseconds = duration.type == VALUE_REAL  ? duration.real
                          : duration.type == VALUE_INT ? (double)duration.number
                                                       : -1;
    entry->created = microseconds == UNKNOWN ? within(fields[CREATED_NS], 1, MAX_TIME)
                                             : microseconds * MICROSECOND;
    entry->completed = within(fields[COMPLETED_NS], max64(entry->created, 1), MAX_TIME);
    entry->timeout = timeout == UNKNOWN ? UNKNOWN : timeout * MILLISECOND;
    entry->duration = milliseconds >= 0 && milliseconds * MILLISECOND < (double)MAX_DURATION
                          ? (int64_t)(milliseconds * MILLISECOND)
                          : UNKNOWN;
}

static void find_fields(struct dump *dump, struct value dict, struct value *fields)
{
#define AS_TEXT(field, name) {name, sizeof(name) - 1},
    static const struct text names[] = {FIELDS(AS_TEXT)};
    value_vec items = items_of(dump, dict, VALUE_DICT);
    for (size_t i = 0; i < items.count; i += 2)
        for (size_t field = 0; field < FIELD_COUNT; field++)
            if (text_equals(value_text(items.items[i]), names[field]))
                fields[field] = items.items[i + 1];
}

static bool read_entry(struct parsing *parsing, struct value dict)
{
    struct dump *dump = parsing->dump;
    struct value fields[FIELD_COUNT] = {0};
    find_fields(dump, dict, fields);
    struct text title = name_of(fields[PROFILING_NAME]), state = value_text(fields[STATE]);
    value_vec names = items_of(dump, fields[PROCESS_GROUP], VALUE_LIST);
    struct entry entry = {
        .id = within(fields[RECORD_ID], 0, MAX_COUNT),
        .sequence = within(fields[fields[SEQ_ID].type ? SEQ_ID : COLLECTIVE_SEQ_ID], 0, MAX_COUNT),
        .p2p_sequence = within(fields[P2P_SEQ_ID], 0, MAX_COUNT),
        .frames = fields[FRAMES],
        .is_retired = value_int(fields[RETIRED]) == 1};
    read_title(&entry, title);
    read_times(&entry, fields);
    /* ProcessGroupNCCL retires an unfinished call only when it has failed. */
    entry.state = text_is(state, "completed")                        ? ENTRY_COMPLETED
                  : entry.is_retired && !text_starts(title, "nccl:") ? ENTRY_LEFT
                  : text_is(state, "started")                        ? ENTRY_STARTED
                                                                     : ENTRY_SCHEDULED;
    bool has_state =
        entry.state == ENTRY_COMPLETED || text_is(state, "started") || text_is(state, "scheduled");
    if (entry.sequence == UNKNOWN || entry.created == UNKNOWN || !has_state ||
        fields[PROFILING_NAME].type != VALUE_TEXT ||
        (names.count != 2 && fields[PG_ID].type != VALUE_INT))
        return false;
    entry.bytes = bytes_of(dump, fields[INPUT_SIZES], fields[INPUT_DTYPES]);
    if (entry.bytes == UNKNOWN && (entry.direction || entry.op == OP_BROADCAST))
        entry.bytes = bytes_of(dump, fields[OUTPUT_SIZES], fields[OUTPUT_DTYPES]);
    entry.group = names.count == 2 ? group_named(parsing, names.items[0], names.items[1])
                                   : group_named(parsing, fields[PG_ID], (struct value){0});
    struct dump_group *group = &dump->groups.items[entry.group];
    parsing->local_ids.items[entry.group] = value_int(fields[PG_ID]);
    group->is_on_host |= text_starts(title, "gloo:") || text_starts(title, "mpi:");
    dump->states_lag |= !text_starts(title, "nccl:") && !text_starts(title, "xccl:");
    group->has_messages |= entry.direction || entry.p2p_sequence > 0;
    if (names.count != 2 && fields[PG_ID].number && group->members.count == 0) {
        entry.sequence = UNKNOWN;
        dump->is_miscounted = true;
    }
    VEC_PUSH(dump->entries, entry);
    return true;
}

/* Only an entry ties a local id to a name. But both count the groups in the order of their making,
 * so if every group has a status and a number for a name, the order ties them too. */
static void find_ids_by_order(struct parsing *parsing, value_vec statuses)
{
    size_t count = parsing->local_ids.count;
    bool fits = statuses.count == 2 * count;
    int64_vec ids = {0}, numbers = {0};
    for (size_t i = 0; fits && i < count; i++) {
        VEC_PUSH(ids, value_int(statuses.items[2 * i]));
        VEC_PUSH(numbers, parsing->name_numbers.items[i]);
        fits = VEC_LAST(numbers) != UNKNOWN;
    }
    VEC_SORT(ids, compare_int64);
    VEC_SORT(numbers, compare_int64);
    for (int applies = 0; applies < 2; applies++) {
        for (size_t i = 0; fits && i < count; i++) {
            int64_t *own = &parsing->local_ids.items[i];
            int64_t id =
                ids.items[VEC_PARTITION(number, numbers, *number < parsing->name_numbers.items[i])];
            fits = *own == UNKNOWN || *own == id;
            *own = applies ? id : *own;
        }
    }
    VEC_FREE(ids);
    VEC_FREE(numbers);
}

static void read_statuses(struct parsing *parsing, struct value dict)
{
    struct dump *dump = parsing->dump;
    value_vec statuses = items_of(dump, dict, VALUE_DICT);
    find_ids_by_order(parsing, statuses);
    for (size_t i = 0; i < statuses.count && i / 2 < MAX_GROUPS && has_room(parsing); i += 2) {
        int64_t id = value_int(statuses.items[i]);
        size_t index = 0;
        while (index < parsing->local_ids.count && parsing->local_ids.items[index] != id)
            index++;
        if (index == parsing->local_ids.count || id == UNKNOWN)
            index = VEC_PUSH(dump->groups, (struct dump_group){.name = xstrdup("")});
        struct dump_group *group = &dump->groups.items[index];
        struct value status = statuses.items[i + 1];
        group->last_enqueued =
            within(member_of(dump, status, "last_enqueued_collective"), -1, MAX_COUNT);
        group->last_completed =
            within(member_of(dump, status, "last_completed_collective"), -1, MAX_COUNT);
    }
}

/* An empty ring is whole if the recorder was on, and no group has made a call. */
static bool is_whole(struct dump *dump, struct value statuses)
{
    bool has_no_gap = dump->unreadable == 0;
    VEC_EACH (entry, dump->entries)
        has_no_gap &= entry->id == UNKNOWN ? dump->entries.items->sequence == 1
                                           : entry->id == entry - dump->entries.items;
    return has_no_gap &&
           (dump->entries.count || (dump->groups.count && statuses.type == VALUE_DICT &&
                                    values_items(&dump->values, statuses, VALUE_DICT).count == 0));
}

bool dump_parse(struct dump *dump, struct text bytes, struct error *error)
{
    *dump = (struct dump){0};
    if (!(values_is_pickle(bytes) ? values_from_pickle : values_from_json)(&dump->values, bytes,
                                                                           error))
        return false;
    dump->budget = FREE_LOOKS + LOOKS_PER_VALUE * dump->values.count;
    struct parsing parsing = {.dump = dump};
    struct value root = dump->values.root, statuses = member_of(dump, root, "pg_status");
    read_groups(&parsing, member_of(dump, root, "pg_config"));
    /* 2.2 dumps the bare list. */
    value_vec entries = items_of(
        dump, root.type == VALUE_LIST ? root : member_of(dump, root, "entries"), VALUE_LIST);
    for (size_t i = 0; i < entries.count && has_room(&parsing); i++)
        dump->unreadable += !read_entry(&parsing, entries.items[i]);
    read_statuses(&parsing, statuses);
    dump->is_whole = is_whole(dump, statuses);
    names_free(&parsing.keys);
    VEC_FREE(parsing.local_ids);
    VEC_FREE(parsing.name_numbers);
    if (!has_room(&parsing))
        return FAIL(error, "it has over 10,000 process groups, or over 16 million members");
    return dump->budget || FAIL(error, "it repeats its values far more than any dump does");
}

uint32_t dump_add_stack(struct dump *dump, struct value frames, struct stacks *stacks,
                        struct names *keys)
{
    value_vec list = items_of(dump, frames, VALUE_LIST); /* innermost first */
    uint32_t stack = NO_FRAME;
    for (size_t i = min64((int64_t)list.count, MAX_STACK_DEPTH); i-- && dump->budget;) {
        struct value frame = list.items[i];
        int64_t line = within(member_of(dump, frame, "line"), 0, INT32_MAX);
        uint32_t file = stacks_intern(stacks, name_of(member_of(dump, frame, "filename")));
        uint32_t function = stacks_intern(stacks, name_of(member_of(dump, frame, "name")));
        stack = stacks_find_or_add_frame(
            stacks, keys, (struct frame){stack, file, function, (int32_t)max64(line, 0)});
    }
    return dump->budget ? stack : NO_FRAME;
}

void dump_free(struct dump *dump)
{
    VEC_EACH (group, dump->groups) {
        free(group->name);
        VEC_FREE(group->members);
    }
    VEC_FREE(dump->groups);
    VEC_FREE(dump->entries);
    values_free(&dump->values);
}
