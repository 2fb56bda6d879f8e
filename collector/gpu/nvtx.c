/* NVTX ranges and marks. NVTX loads this through NVTX_INJECTION64_PATH. CUPTI could serve that too,
 * but which libcupti the job will have is not known at its launch, and NVTX needs no GPU. */
#include <errno.h>
#include <stdlib.h>
#include <wchar.h>

#include "collector/inject/emit.h"
#include "trace/format/rank_format_gpu.h"

#define LONGEST_NAME 256
#define STACKS 16     /* each domain has its own stack of pushed ranges, up to this many */
#define NO_DEPTH (-2) /* what a push or pop returns with no tool, so the job sees no change */

enum {
    EXPORT_TABLE_CALLBACKS = 1,
    MODULE_CORE = 1,
    MODULE_DOMAINS = 5,
    EXTENSION_PAYLOAD = 2
};
enum {
    MESSAGE_ASCII = 1,
    MESSAGE_WIDE = 2,
    MESSAGE_REGISTERED = 3 /* which we make a pointer to a copy of the text */
};

struct attributes {
    uint16_t version, size;
    uint32_t unused_4[7];
    int32_t message_type;
    const void *message;
};

struct callback_table {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *last_slot);
};

struct extension {
    uint16_t nvtx_version, size, id, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        void **slots;
    } * segments;
};

struct message {
    int type;
    const void *text;
};

static _Atomic int64_t last_range;
static THREAD_LOCAL uint16_t depths[STACKS];

static size_t narrow(char *out, const wchar_t *text)
{
    size_t length = 0;
    for (; length < LONGEST_NAME && text[length]; length++)
        out[length] = (char)((unsigned)text[length] < 0x80 ? text[length] : '?');
    return length;
}

static void emit_range(enum range_edge edge, int64_t id, struct message message)
{
    struct ring *ring = session_ring;
    if (emit_detail(ring) != DETAIL_FULL)
        return;
    char narrowed[LONGEST_NAME];
    const char *name = message.text;
    size_t length = 0;
    if (name && message.type == MESSAGE_WIDE) {
        length = narrow(narrowed, message.text);
        name = narrowed;
    } else if (name && (message.type == MESSAGE_ASCII || message.type == MESSAGE_REGISTERED)) {
        length = strnlen(name, LONGEST_NAME);
    }
    const int64_t fields[RANGE_FIELDS] = {
        [RANGE_EDGE] = edge, [RANGE_ID] = id, [RANGE_THREAD] = session_thread_id()};
    ring_write(ring, RECORD_RANGE, monotonic_ns(), fields, RANGE_FIELDS, name, length);
}

static struct message message_in(const struct attributes *attributes)
{
    return attributes && attributes->size >= sizeof *attributes
               ? (struct message){attributes->message_type, attributes->message}
               : (struct message){0};
}

static void mark(uintptr_t domain, struct message message)
{
    (void)domain;
    emit_range(RANGE_MARK, 0, message);
}

static uint64_t begin(uintptr_t domain, struct message message)
{
    (void)domain;
    int64_t id = atomic_fetch_add_explicit(&last_range, 1, memory_order_relaxed) + 1;
    emit_range(RANGE_BEGINS, id, message);
    return id;
}

static void end(uint64_t id)
{
    emit_range(RANGE_ENDS, (int64_t)(id & INT64_MAX), (struct message){0});
}

static void end_in_domain(uintptr_t domain, uint64_t id)
{
    (void)domain;
    end(id);
}

static int64_t place_in_stack(uintptr_t domain)
{
    return -(int64_t)(depths[domain % STACKS] * STACKS + domain % STACKS);
}

static int push(uintptr_t domain, struct message message)
{
    depths[domain % STACKS]++;
    emit_range(RANGE_BEGINS, place_in_stack(domain), message);
    return NO_DEPTH;
}

static int pop_in_domain(uintptr_t domain)
{
    if (depths[domain % STACKS]) {
        emit_range(RANGE_ENDS, place_in_stack(domain), (struct message){0});
        depths[domain % STACKS]--;
    }
    return NO_DEPTH;
}

static int pop(void)
{
    return pop_in_domain(0);
}

/* NVTX has each of these for every way of giving the name. */
#define FORMS(result, name)                                                                        \
    static result name##_ascii(const char *text)                                                   \
    {                                                                                              \
        return name(0, (struct message){MESSAGE_ASCII, text});                                     \
    }                                                                                              \
    static result name##_wide(const wchar_t *text)                                                 \
    {                                                                                              \
        return name(0, (struct message){MESSAGE_WIDE, text});                                      \
    }                                                                                              \
    static result name##_described(const struct attributes *attributes)                            \
    {                                                                                              \
        return name(0, message_in(attributes));                                                    \
    }                                                                                              \
    static result name##_in_domain(uintptr_t domain, const struct attributes *attributes)          \
    {                                                                                              \
        return name(domain, message_in(attributes));                                               \
    }
FORMS(void, mark)
FORMS(uint64_t, begin)
FORMS(int, push)

/* The handle is the number of the domain's stack. */
static uintptr_t create_domain(const char *name)
{
    return 1 + hash_bytes(HASH_SEED, name, name ? strlen(name) : 0) % (STACKS - 1);
}

/* NVTX has no way to release one. */
static char *register_ascii(uintptr_t domain, const char *text)
{
    (void)domain;
    int saved_errno = errno;
    char *copy = text ? strndup(text, LONGEST_NAME) : NULL;
    errno = saved_errno;
    return copy;
}

static char *register_wide(uintptr_t domain, const wchar_t *text)
{
    char narrowed[LONGEST_NAME + 1];
    narrowed[text ? narrow(narrowed, text) : 0] = 0;
    return register_ascii(domain, narrowed);
}

static void fill(const struct callback_table *table, int module, void *const *functions,
                 unsigned count)
{
    void ***slots = NULL;
    unsigned last_slot = 0;
    if (!table->get_slots(module, &slots, &last_slot))
        return;
    for (unsigned i = 1; slots && i < count && i <= last_slot; i++)
        if (functions[i] && slots[i])
            *slots[i] = functions[i];
}

/* Each library that uses NVTX calls this once. The places are NVTX's callback ids. */
EXPORT int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));
int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    static void *const core[] = {[1] = mark_described, mark_ascii, mark_wide, begin_described,
                                 begin_ascii,          begin_wide, end,       push_described,
                                 push_ascii,           push_wide,  pop};
    static void *const domains[] = {[1] = mark_in_domain, begin_in_domain, end_in_domain,
                                    push_in_domain,       pop_in_domain,   [10] = register_ascii,
                                    register_wide,        create_domain};
    const struct callback_table *table = get_table(EXPORT_TABLE_CALLBACKS);
    if (!table || !session_has_recorder())
        return 0;
    fill(table, MODULE_CORE, core, sizeof core / sizeof *core);
    fill(table, MODULE_DOMAINS, domains, sizeof domains / sizeof *domains);
    return 1;
}

/* Their names lie in payloads, by schemas that we do not read. */
static const struct message unnamed = {MESSAGE_ASCII, "range with a payload"};

static int push_with_payload(uintptr_t domain)
{
    return push(domain, unnamed);
}

static uint64_t begin_with_payload(uintptr_t domain)
{
    return begin(domain, unnamed);
}

/* NCCL ends some of its ranges by the payload extension's pop. */
EXPORT int InitializeInjectionNvtxExtension(const struct extension *extension);
int InitializeInjectionNvtxExtension(const struct extension *extension)
{
    static void *const functions[] = {
        [3] = push_with_payload, pop_in_domain, begin_with_payload, end_in_domain};
    const size_t count = sizeof functions / sizeof *functions;
    if (!session_has_recorder() || extension->id != EXTENSION_PAYLOAD ||
        extension->segment_count == 0 || extension->segments->slot_count < count)
        return 1; /* after a failure NVTX may unload us */
    for (size_t i = 0; i < count; i++)
        if (functions[i])
            extension->segments->slots[i] = functions[i];
    return 1;
}
