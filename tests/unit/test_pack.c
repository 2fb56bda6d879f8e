/* What goes between processes: it comes back whole, and a different build is refused. */
#include <stdio.h>
#include <unistd.h>

#include "base/tasks/scheduler.h"
#include "base/version.h"
#include "merger/timeline/rank_plan.h"
#include "tests/unit/unit.h"

DECLARE_LAYOUT(rank_plan);
DECLARE_LAYOUT(op_table);

#define ITEMS 3

/* Gives every field a value of its own, and the padding between them another. */
struct filler {
    int padding;
    unsigned next;
};

static void fill_struct(struct filler *filler, const struct layout *layout, char *value);

static void fill_number(struct filler *filler, char *number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        number[i] = (char)(size == 1 ? 1 : 1 + filler->next++ % 100); /* one byte may be a bool */
}

static void fill_vec(struct filler *filler, const struct field *field, void *place)
{
    byte_vec vec = {xmalloc(ITEMS * field->item_size), ITEMS, ITEMS};
    for (char *item = vec.items; item < vec.items + ITEMS * field->item_size;
         item += field->item_size) {
        if (field->kind == FIELD_NUMBERS)
            fill_number(filler, item, field->item_size);
        else if (field->kind == FIELD_STRINGS)
            *(char **)item = xformat("item %u", filler->next++);
        else
            fill_struct(filler, field->layout(), item);
    }
    memcpy(place, &vec, sizeof vec);
}

static void fill_struct(struct filler *filler, const struct layout *layout, char *value)
{
    memset(value, filler->padding, layout->size);
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];
        void *place = memset(value + field->offset, 0, field->size);
        if (field->kind == FIELD_NUMBER) {
            fill_number(filler, place, field->size);
        } else if (field->kind == FIELD_STRING) {
            *(char **)place = xformat("%s.%s", layout->name, field->name);
        } else if (field->kind == FIELD_NAMES) {
            names_intern(place, text_of("first"));
            names_intern(place, text_of("second"));
        } else if (field->kind == FIELD_STRUCT) {
            fill_struct(filler, field->layout(), place);
        } else if (field->kind != FIELD_LOCAL) {
            fill_vec(filler, field, place);
        }
    }
}

static void fill(const struct layout *layout, void *value, int padding)
{
    fill_struct(&(struct filler){.padding = padding}, layout, value);
}

static void assert_same(const struct layout *layout, const char *sent, const char *received);

static void assert_same_string(const void *sent, const void *received)
{
    assert_ptr_not_equal(*(char *const *)sent, *(char *const *)received);
    assert_string_equal(*(char *const *)sent, *(char *const *)received);
}

static void assert_same_vec(const struct field *field, const void *sent, const void *received)
{
    byte_vec a, b;
    memcpy(&a, sent, sizeof a);
    memcpy(&b, received, sizeof b);
    assert_int_equal(b.count, ITEMS);
    assert_true(b.capacity >= ITEMS);
    assert_ptr_not_equal(a.items, b.items);
    for (size_t at = 0; at < ITEMS * field->item_size; at += field->item_size) {
        if (field->kind == FIELD_NUMBERS)
            assert_memory_equal(a.items + at, b.items + at, field->item_size);
        else if (field->kind == FIELD_STRINGS)
            assert_same_string(a.items + at, b.items + at);
        else
            assert_same(field->layout(), a.items + at, b.items + at);
    }
}

static void assert_same(const struct layout *layout, const char *sent, const char *received)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct field *field = &layout->fields[i];
        const void *a = sent + field->offset, *b = received + field->offset;
        if (field->kind == FIELD_NUMBER)
            assert_memory_equal(a, b, field->size);
        else if (field->kind == FIELD_STRING)
            assert_same_string(a, b);
        else if (field->kind == FIELD_NAMES)
            assert_int_equal(names_find(b, text_of("second")), 1);
        else if (field->kind == FIELD_STRUCT)
            assert_same(field->layout(), a, b);
        else if (field->kind != FIELD_LOCAL)
            assert_same_vec(field, a, b);
    }
}

/* Fills two of the three values, and unpacks into the last. The two have other addresses and other
 * padding, so their messages are equal only if neither is sent. */
static void round_trip(const struct layout *layout, void *three)
{
    char *sent = three, *twin = sent + layout->size, *received = twin + layout->size;
    byte_vec message = {0}, twins_message = {0};
    fill(layout, sent, 0xaa);
    fill(layout, twin, 0x55);
    pack_struct(&(struct pack){.out = &message}, layout, sent);
    pack_struct(&(struct pack){.out = &twins_message}, layout, twin);
    assert_int_equal(message.count, twins_message.count);
    assert_memory_equal(message.items, twins_message.items, message.count);

    struct pack pack = {.in = text_in(&message)};
    pack_struct(&pack, layout, received);
    assert_int_equal(pack.in.length, 0);
    assert_same(layout, sent, received);
    VEC_FREE(message);
    VEC_FREE(twins_message);
}

TEST(a_full_summary_comes_back)
{
    struct rank_summary summaries[3] = {0}, *received = &summaries[2];
    round_trip(rank_summary_layout(), summaries);
    assert_string_equal(received->final.stuck_kernel, "final_state.stuck_kernel");
    assert_string_equal(received->groups.items[2].name, "group.name");
    assert_memory_equal(received->calls.items, summaries[0].calls.items,
                        ITEMS * sizeof(struct call));
    assert_int_not_equal(received->activity.work.items[2].issued, 0);
    assert_true(text_is(names_get(&received->activity.names, 1), "second"));
    for (size_t i = 0; i < COUNT_OF(summaries); i++)
        summary_free(&summaries[i]);
}

TEST(a_full_source_comes_back)
{
    struct trace_source sources[3] = {0}, *received = &sources[2];
    round_trip(trace_source_layout(), sources);
    assert_string_equal(received->path, "trace_source.path");
    assert_string_equal(received->earlier_parts.items[1], sources[0].earlier_parts.items[1]);
    assert_true(received->overlaps.list.items[2].comes_early);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        trace_source_free(&sources[i]);
}

TEST(a_full_rank_plan_comes_back)
{
    struct rank_plan plans[3] = {0}, *received = &plans[2];
    round_trip(rank_plan_layout(), plans);
    assert_string_equal(received->host, "rank_plan.host");
    assert_int_equal(received->clock.items[2].offset, plans[0].clock.items[2].offset);
    assert_int_equal(received->clock.count, ITEMS);
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        rank_plan_free(&plans[i]);
}

TEST(a_full_operator_table_comes_back)
{
    struct op_table tables[3] = {0}, *received = &tables[2];
    round_trip(op_table_layout(), tables);
    assert_string_equal(received->rows.items[2].stack, "op_row.stack");
    assert_memory_equal(received->rows.items[1].values, tables[0].rows.items[1].values,
                        sizeof tables[0].rows.items[1].values);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        op_table_free(&tables[i]);
}

TEST(what_is_absent_stays_absent_and_what_is_local_stays_behind)
{
    struct rank_summary sent, received = {.zero_time_count = 7};
    byte_vec message = {0};
    summary_init(&sent);
    sent.affinity = xstrdup("");
    intervals_add(&sent.phases, 1, 2);
    PACK(&(struct pack){.out = &message}, rank_summary, &sent);
    PACK(&(struct pack){.in = text_in(&message)}, rank_summary, &received);
    assert_int_equal(received.rank, -1);
    assert_null(received.host);
    assert_string_equal(received.affinity, "");
    assert_null(received.calls.items);
    assert_int_equal(names_find(&received.activity.names, text_of("first")), NO_SUCH_NAME);
    assert_int_equal(received.phases.count, 0);
    assert_int_equal(received.zero_time_count, 7);
    summary_free(&sent);
    summary_free(&received);
    VEC_FREE(message);
}

TEST(a_name_that_is_empty_and_alone_does_not_become_absent)
{
    struct rank_summary sent, received = {0};
    byte_vec message = {0};
    summary_init(&sent);
    names_intern(&sent.stacks.names, text_of(""));
    PACK(&(struct pack){.out = &message}, rank_summary, &sent);
    PACK(&(struct pack){.in = text_in(&message)}, rank_summary, &received);
    assert_non_null(names_get(&received.stacks.names, 0).bytes);
    assert_int_equal(names_find(&received.stacks.names, text_of("")), 0);
    summary_free(&sent);
    summary_free(&received);
    VEC_FREE(message);
}

TEST(a_failure_sends_only_its_text_and_warnings_are_appended)
{
    struct error sent, received;
    string_vec warnings = {0};
    byte_vec message = {0};
    error_set(&sent, "no room");
    WARN(&warnings, "Late.");
    pack_outcome(&(struct pack){.out = &message}, false, &sent);
    assert_int_equal(message.count, sizeof(bool) + sizeof(size_t) + sizeof "no room");
    pack_warnings(&(struct pack){.out = &message}, &warnings);

    struct pack pack = {.in = text_in(&message)};
    assert_false(pack_outcome(&pack, true, &received));
    assert_string_equal(received.text, "no room");
    pack_warnings(&pack, &warnings);
    assert_int_equal(warnings.count, 2);
    assert_string_equal(warnings.items[1], "Late.");
    string_vec_free(&warnings);
    VEC_FREE(message);
}

static uint64_t hash_of(size_t size, struct field field)
{
    uint64_t before = layout_hash();
    layout_register(&(struct layout){"example", size, &field, 1});
    return layout_hash() - before;
}

TEST(the_hash_tells_sizes_offsets_kinds_and_names)
{
    const struct field usual = {FIELD_NUMBER, "time", 0, 8, 0, NULL};
    const struct field others[] = {{FIELD_NUMBER, "time", 8, 8, 0, NULL},
                                   {FIELD_NUMBER, "time", 0, 4, 0, NULL},
                                   {FIELD_NUMBER, "step", 0, 8, 0, NULL},
                                   {FIELD_STRING, "time", 0, 8, 0, NULL},
                                   {FIELD_NUMBER, "time", 0, 8, 4, NULL}};
    assert_int_equal(hash_of(16, usual), hash_of(16, usual));
    assert_int_not_equal(hash_of(16, usual), hash_of(24, usual));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_not_equal(hash_of(16, usual), hash_of(16, others[i]));
}

/* A link in memory, from process 0 to process 1. */
static struct {
    byte_vec bytes;
    size_t received;
    int abort_status;
} wire;

static bool send_to_wire(int to, const void *bytes, size_t length, int64_t timeout)
{
    (void)to, (void)timeout;
    bytes_add(&wire.bytes, (struct text){bytes, length});
    return true;
}

static bool receive_from_wire(int from, void *bytes, size_t length, int64_t timeout)
{
    (void)from, (void)timeout;
    assert_true(wire.received + length <= wire.bytes.count);
    memcpy(bytes, wire.bytes.items + wire.received, length);
    wire.received += length;
    return true;
}

static void close_wire(void)
{
}

static void abort_wire(int status)
{
    wire.abort_status = status;
}

static struct link wire_link(int self)
{
    return (struct link){self, 2, send_to_wire, receive_from_wire, close_wire, abort_wire};
}

static void send_as_leader(void)
{
    struct link link = wire_link(0);
    wire.received = wire.abort_status = 0;
    scheduler_end(&(struct scheduler){.link = &link}, 0);
}

/* Returns what it printed. */
static const char *serve_as_worker(void)
{
    static char printed[512];
    struct link link = wire_link(1);
    FILE *file = tmpfile();
    int real_stderr = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    scheduler_serve(&(struct scheduler){.link = &link}, (const struct task_kind *[]){NULL}, NULL);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(file);
    printed[fread(printed, 1, sizeof printed - 1, file)] = 0;
    fclose(file);
    VEC_FREE(wire.bytes);
    return printed;
}

TEST(the_same_build_is_served)
{
    send_as_leader();
    assert_string_equal(serve_as_worker(), "");
    assert_int_equal(wire.abort_status, 0);
}

TEST(another_layout_is_refused)
{
    send_as_leader();
    layout_register_text("one more reader");
    const char *printed = serve_as_worker();
    assert_contains(printed, "process 1 and process 0 are different builds of ddptrace");
    assert_int_equal(wire.abort_status, 1);
}

TEST(another_version_is_refused)
{
    send_as_leader();
    *(char *)memmem(wire.bytes.items, wire.bytes.count, DDPTRACE_VERSION, sizeof DDPTRACE_VERSION) =
        'X';
    const char *printed = serve_as_worker();
    assert_contains(printed, "cannot work for process 0, which is X");
    assert_int_equal(wire.abort_status, 1);
}

RUN_TESTS(cmocka_unit_test(a_full_summary_comes_back), cmocka_unit_test(a_full_source_comes_back),
          cmocka_unit_test(a_full_rank_plan_comes_back),
          cmocka_unit_test(a_full_operator_table_comes_back),
          cmocka_unit_test(what_is_absent_stays_absent_and_what_is_local_stays_behind),
          cmocka_unit_test(a_name_that_is_empty_and_alone_does_not_become_absent),
          cmocka_unit_test(a_failure_sends_only_its_text_and_warnings_are_appended),
          cmocka_unit_test(the_hash_tells_sizes_offsets_kinds_and_names),
          cmocka_unit_test(the_same_build_is_served), cmocka_unit_test(another_layout_is_refused),
          cmocka_unit_test(another_version_is_refused))
