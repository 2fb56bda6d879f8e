/* Describes a struct field by field, so that pack.h can send it to another thread or process.
 *
 *     LAYOUT(group, STRING(name), NUMBERS(members), NUMBER(size))
 *
 * defines group_layout() for `struct group`. List every field, in order. A missing field, or one of
 * another type, does not compile. The kinds of field are:
 *
 *     NUMBER(field)        an integer, a float, a bool or an enum
 *     ARRAY(field)         an array of numbers, of fixed length
 *     UNION(member)        a nameless union of numbers, by its largest member
 *     STRING(field)        a char *, which may be NULL
 *     NAMES(field)         a struct names
 *     STRUCT(field, tag)   a `struct tag` that has a layout
 *     NUMBERS(field)       a VEC of numbers
 *     STRINGS(field)       a string_vec
 *     STRUCTS(field, tag)  a VEC of `struct tag`
 *     LOCAL(field)         not sent; unpacking leaves it as it is
 */
#pragma once

#include "base/names.h"

enum field_kind {
    FIELD_NUMBER, /* or an array or union of them */
    FIELD_STRING,
    FIELD_NAMES,
    FIELD_STRUCT,
    FIELD_NUMBERS,
    FIELD_STRINGS,
    FIELD_STRUCTS,
    FIELD_LOCAL,
};

struct field {
    enum field_kind kind;
    const char *name;
    size_t offset, size;
    size_t item_size;                     /* of a VEC */
    const struct layout *(*layout)(void); /* of a struct, or of a VEC's structs */
};

struct layout {
    const char *name;
    size_t size;
    const struct field *fields;
    size_t field_count;
};

/* Covers every LAYOUT in the program: names, kinds, sizes and offsets. Processes can exchange
 * messages only if theirs are equal. */
uint64_t layout_hash(void);

/* These add to that hash, in any order. Call them before main. LAYOUT does the first. The second is
 * for a list whose indices are sent. */
void layout_register(const struct layout *layout);
void layout_register_text(const char *text);

#define DECLARE_LAYOUT(tag) const struct layout *tag##_layout(void)

/* The unused struct gets one initializer for each listed field. So the compiler counts them. */
#define LAYOUT(tag, ...)                                                                           \
    DECLARE_LAYOUT(tag)                                                                            \
    {                                                                                              \
        typedef struct tag self;                                                                   \
        static const struct field fields[] = {LAYOUT_EACH(DESCRIBE_, __VA_ARGS__)};                \
        static const struct layout layout = {#tag, sizeof(self), fields, COUNT_OF(fields)};        \
        _Pragma("GCC diagnostic push");                                                            \
        _Pragma("GCC diagnostic error \"-Wmissing-field-initializers\"");                          \
        (void)sizeof((self){LAYOUT_EACH(CHECK_, __VA_ARGS__)});                                    \
        _Pragma("GCC diagnostic pop");                                                             \
        return &layout;                                                                            \
    }                                                                                              \
    __attribute__((constructor)) static void register_##tag##_layout(void)                         \
    {                                                                                              \
        layout_register(tag##_layout());                                                           \
    }                                                                                              \
    DECLARE_LAYOUT(tag)

/* The rest is how LAYOUT works. Each kind of field has a macro that describes it, and one that
 * checks its type. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD_OF_SELF(field) (((self *)0)->field)
#define FIELD_AT(field) #field, offsetof(self, field), sizeof FIELD_OF_SELF(field)
#define FIELD_VEC_AT(field) FIELD_AT(field), sizeof *FIELD_OF_SELF(field).items

#define DESCRIBE_NUMBER(field) {FIELD_NUMBER, FIELD_AT(field), 0, NULL},
#define DESCRIBE_ARRAY DESCRIBE_NUMBER
#define DESCRIBE_UNION DESCRIBE_NUMBER
#define DESCRIBE_STRING(field) {FIELD_STRING, FIELD_AT(field), 0, NULL},
#define DESCRIBE_NAMES(field) {FIELD_NAMES, FIELD_AT(field), 0, NULL},
#define DESCRIBE_STRUCT(field, tag) {FIELD_STRUCT, FIELD_AT(field), 0, tag##_layout},
#define DESCRIBE_NUMBERS(field) {FIELD_NUMBERS, FIELD_VEC_AT(field), NULL},
#define DESCRIBE_STRINGS(field) {FIELD_STRINGS, FIELD_VEC_AT(field), NULL},
#define DESCRIBE_STRUCTS(field, tag) {FIELD_STRUCTS, FIELD_VEC_AT(field), tag##_layout},
#define DESCRIBE_LOCAL(field) {FIELD_LOCAL, FIELD_AT(field), 0, NULL},

#define FIELD_IF(value, type, field) _Generic(value, type : FIELD_OF_SELF(field))
/* Of all types, only numbers can be multiplied. */
#define FIELD_IF_NUMBER(value, field) FIELD_IF((value)*1.0L, long double, field)

#define CHECK_NUMBER(field) FIELD_IF_NUMBER(FIELD_OF_SELF(field), field),
#define CHECK_ARRAY(field) {FIELD_IF_NUMBER(*FIELD_OF_SELF(field), field)[0]},
#define CHECK_UNION(field) {FIELD_IF_NUMBER(FIELD_OF_SELF(field), field)},
#define CHECK_STRING(field) FIELD_IF(FIELD_OF_SELF(field), char *, field),
#define CHECK_NAMES(field) CHECK_STRUCT(field, names)
#define CHECK_STRUCT(field, tag) FIELD_IF(FIELD_OF_SELF(field), struct tag, field),
#define CHECK_NUMBERS(field) FIELD_IF_NUMBER(*FIELD_OF_SELF(field).items, field),
#define CHECK_STRINGS(field) FIELD_IF(FIELD_OF_SELF(field), string_vec, field),
#define CHECK_STRUCTS(field, tag) FIELD_IF(FIELD_OF_SELF(field).items, struct tag *, field),
#define CHECK_LOCAL(field) FIELD_OF_SELF(field),

/* Puts the prefix before each of up to 64 arguments. Every rescan expands one more. */
#define LAYOUT_EACH(prefix, ...) LAYOUT_RESCAN_64(LAYOUT_STEP(prefix, __VA_ARGS__))
#define LAYOUT_STEP(prefix, first, ...)                                                            \
    prefix##first __VA_OPT__(LAYOUT_NEXT LAYOUT_LATER(prefix, __VA_ARGS__))
#define LAYOUT_NEXT() LAYOUT_STEP
#define LAYOUT_LATER ()
#define LAYOUT_RESCAN_64(...)                                                                      \
    LAYOUT_RESCAN_16(LAYOUT_RESCAN_16(LAYOUT_RESCAN_16(LAYOUT_RESCAN_16(__VA_ARGS__))))
#define LAYOUT_RESCAN_16(...)                                                                      \
    LAYOUT_RESCAN_4(LAYOUT_RESCAN_4(LAYOUT_RESCAN_4(LAYOUT_RESCAN_4(__VA_ARGS__))))
#define LAYOUT_RESCAN_4(...) LAYOUT_RESCAN(LAYOUT_RESCAN(LAYOUT_RESCAN(LAYOUT_RESCAN(__VA_ARGS__))))
#define LAYOUT_RESCAN(...) __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)
