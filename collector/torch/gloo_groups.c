#include "collector/torch/gloo_groups.h"

#include <pthread.h>
#include <stdlib.h>

#include "collector/inject/handle_table.h"
#include "collector/inject/hook.h"

/* A process group has one context for each network interface that it uses. */
#define CONTEXTS_PER_GROUP 32

struct context {
    int rank, size;
    _Atomic bool defined;
    struct group_handle handle;
};

static struct handle_table table;
static struct context contexts[HANDLE_SLOTS];
static pthread_mutex_t define_lock = PTHREAD_MUTEX_INITIALIZER;

/* A context's transport is made right after it, on the same thread. */
static struct handle_table transports;
static const void *owners[HANDLE_SLOTS];
static THREAD_LOCAL const void *newest_context;

static THREAD_LOCAL int unnamed[CONTEXTS_PER_GROUP];
static THREAD_LOCAL int unnamed_count;

static int remember(const void *address, int rank, int size)
{
    handle_table_remove(&table, (uintptr_t)address);
    int slot = handle_table_add(&table, (uintptr_t)address);
    if (slot != NO_SLOT)
        contexts[slot] = (struct context){.rank = rank, .size = size};
    return slot;
}

/* The context's layout has changed between versions, but its constructor has not. */
EXPORT void construct_context(void *self, int rank, int size,
                              int base) __asm__("_ZN4gloo7ContextC2Eiii");
void construct_context(void *self, int rank, int size, int base)
{
    static struct hook hook = {.symbol = "_ZN4gloo7ContextC2Eiii"};
    void (*construct)(void *, int, int, int) = hook_target(&hook, __builtin_return_address(0));
    construct(self, rank, size, base);
    newest_context = self;
    int slot = remember(self, rank, size);
    if (slot != NO_SLOT && unnamed_count < CONTEXTS_PER_GROUP)
        unnamed[unnamed_count++] = slot;
}

EXPORT void destroy_context(void *self) __asm__("_ZN4gloo7ContextD2Ev");
void destroy_context(void *self)
{
    static struct hook hook = {.symbol = "_ZN4gloo7ContextD2Ev"};
    void (*destroy)(void *) = hook_target(&hook, __builtin_return_address(0));
    handle_table_remove(&table, (uintptr_t)self);
    destroy(self);
}

EXPORT void construct_transport(void *self, int rank,
                                int size) __asm__("_ZN4gloo9transport7ContextC2Eii");
void construct_transport(void *self, int rank, int size)
{
    static struct hook hook = {.symbol = "_ZN4gloo9transport7ContextC2Eii"};
    void (*construct)(void *, int, int) = hook_target(&hook, __builtin_return_address(0));
    construct(self, rank, size);
    handle_table_remove(&transports, (uintptr_t)self);
    int slot = newest_context ? handle_table_add(&transports, (uintptr_t)self) : NO_SLOT;
    if (slot != NO_SLOT)
        owners[slot] = newest_context;
    newest_context = NULL;
}

EXPORT void destroy_transport(void *self) __asm__("_ZN4gloo9transport7ContextD2Ev");
void destroy_transport(void *self)
{
    static struct hook hook = {.symbol = "_ZN4gloo9transport7ContextD2Ev"};
    void (*destroy)(void *) = hook_target(&hook, __builtin_return_address(0));
    handle_table_remove(&transports, (uintptr_t)self);
    destroy(self);
}

void gloo_groups_begin(void)
{
    unnamed_count = 0;
}

void gloo_groups_name(const int *members, int size)
{
    for (int i = 0; i < unnamed_count; i++) {
        struct context *context = &contexts[unnamed[i]];
        if (context->size == size && !context->defined) {
            context->handle = emit_group(BACKEND_GLOO, members, size);
            context->defined = true;
        }
    }
    unnamed_count = 0;
}

/* Without the Python hook, as under `python -I`, the first group in use is taken for the job. */
static void define_unnamed(struct context *context)
{
    pthread_mutex_lock(&define_lock);
    if (!context->defined) {
        if (!session_ring && (context->size > 0 ? session_join(context->rank, context->size)
                                                : session_join_as_launched()))
            emit_note("PyTorch's Python hooks did not run, so there are no steps or phases.");
        context->handle = emit_group(BACKEND_GLOO, NULL, context->size);
        context->defined = true;
    }
    pthread_mutex_unlock(&define_lock);
}

struct gloo_group gloo_group_of(const void *address)
{
    int slot = handle_table_find(&table, (uintptr_t)address);
    if (slot == NO_SLOT)
        slot = remember(address, -1, 0);
    if (slot == NO_SLOT)
        return (struct gloo_group){0};
    struct context *context = &contexts[slot];
    if (!context->defined)
        define_unnamed(context);
    return (struct gloo_group){context->handle, context->size};
}

struct group_handle gloo_group_of_transport(const void *address)
{
    int slot = handle_table_find(&transports, (uintptr_t)address);
    return slot == NO_SLOT ? (struct group_handle){0} : gloo_group_of(owners[slot]).handle;
}

struct group_handle gloo_group_of_exchanges(void)
{
    /* Threads that come at once may each make one, which does no harm. */
    static _Atomic int64_t id, session;
    if (session != session_number()) {
        struct group_handle group = emit_group(BACKEND_GLOO, NULL, 0);
        id = group.id;
        session = group.session;
    }
    return (struct group_handle){id, session};
}
