/* The job's MPI library, found at run time. Nothing here is compiled against mpi.h: Open MPI's
 * handles are pointers and MPICH's are ints, and on 64-bit Linux either travels in one machine
 * word. So the hooks pass words on untouched, which is harmless with any MPI, and look into them
 * only for the two families that they know. */
#pragma once

#include "collector/inject/emit.h"
#include "collector/inject/rebind.h"

typedef uintptr_t word;

#define MPI_OK 0
#define MAX_ARGUMENTS 12

struct mpi_library {
    _Atomic bool ready; /* MPI_Init has succeeded in a library that we know */
    struct loaded_object object;
    bool int_handles;
    word comm_world, comm_null, type_null, type_byte, request_null, request_empty;
    word status_ignore; /* for one status or several */
    int any_source, proc_null;
    size_t status_size, status_source; /* MPI_TAG follows MPI_SOURCE; both in ints */
    int (*comm_rank)(word, int *), (*comm_size)(word, int *), (*comm_test_inter)(word, int *);
    int (*comm_group)(word, word *), (*comm_remote_group)(word, word *);
    int (*group_size)(word, int *), (*group_free)(word *);
    int (*group_translate_ranks)(word, int, const int *, word, int *);
    int (*type_size)(word, int64_t *);
    int (*get_elements)(const int *, word, int64_t *), (*test_cancelled)(const int *, int *);
};

extern struct mpi_library mpi;

/* Call after `init` has succeeded. False if it is not part of an MPI that we know. */
bool mpi_library_adopt(const void *init);

/* A handle that was passed by value, without whatever shared its register. */
static inline word mpi_handle(word argument)
{
    return mpi.int_handles ? (uint32_t)argument : argument;
}

static inline const void *mpi_pointer(word argument)
{
    return (const void *)argument; // NOLINT(performance-no-int-to-ptr)
}

/* The handle at `index` of an array that was passed by address. */
static inline word mpi_handle_at(word array, int index)
{
    return mpi.int_handles ? ((const uint32_t *)mpi_pointer(array))[index]
                           : ((const word *)mpi_pointer(array))[index];
}

/* Room for an MPI_Status of either family. */
struct mpi_status {
    _Alignas(8) int fields[6];
};

/* Whether the handle is one that the library gives to all that is done before its call returns. */
static inline bool mpi_request_is_done(word request)
{
    const word mpich_builtin = 1; /* the top two bits tell where a handle's object lives */
    return request == mpi.request_null ||
           (mpi.int_handles ? request >> 30 == mpich_builtin : request == mpi.request_empty);
}

/* One call on its way through a hook. */
struct mpi_call {
    void *target;
    const void *caller;
    int argument_count;
    word arguments[MAX_ARGUMENTS];
};

/* Makes the call. */
int mpi_forward(const struct mpi_call *call);

/* Whether the program itself is calling the library that we know: not the library calling itself,
 * and not a call to another tool, which will come through here again. */
static inline bool mpi_is_observed(const struct mpi_call *call)
{
    return mpi.ready && object_holds(&mpi.object, call->target) &&
           !object_holds(&mpi.object, call->caller) && !is_own_code(call->caller);
}

#define MPI_LIST_1(f) f(0)
#define MPI_LIST_2(f) MPI_LIST_1(f), f(1)
#define MPI_LIST_3(f) MPI_LIST_2(f), f(2)
#define MPI_LIST_4(f) MPI_LIST_3(f), f(3)
#define MPI_LIST_5(f) MPI_LIST_4(f), f(4)
#define MPI_LIST_6(f) MPI_LIST_5(f), f(5)
#define MPI_LIST_7(f) MPI_LIST_6(f), f(6)
#define MPI_LIST_8(f) MPI_LIST_7(f), f(7)
#define MPI_LIST_9(f) MPI_LIST_8(f), f(8)
#define MPI_LIST_10(f) MPI_LIST_9(f), f(9)
#define MPI_LIST_11(f) MPI_LIST_10(f), f(10)
#define MPI_LIST_12(f) MPI_LIST_11(f), f(11)
#define MPI_PARAMETER(i) word a##i
#define MPI_ARGUMENT(i) a##i

#define MPI_HOOK_BODY(name, count, handler, detail)                                                \
    {                                                                                              \
        static struct hook hook = {.symbol = #name};                                               \
        const void *caller = __builtin_return_address(0);                                          \
        struct mpi_call call = {                                                                   \
            hook_target(&hook, caller), caller, count, {MPI_LIST_##count(MPI_ARGUMENT)}};          \
        return handler(&call, detail);                                                             \
    }

#define MPI_EXPORTED_HOOK(name, count, handler, detail)                                            \
    EXPORT int name(MPI_LIST_##count(MPI_PARAMETER)) MPI_HOOK_BODY(name, count, handler, detail)

#define MPI_HIDDEN_HOOK(name, count, handler, detail)                                              \
    static int hidden_##name(MPI_LIST_##count(MPI_PARAMETER))                                      \
        MPI_HOOK_BODY(name, count, handler, detail)                                                \
            __attribute__((constructor)) static void list_##name(void)                             \
    {                                                                                              \
        mpi_list_hidden_hook((struct hidden_hook){#name, hidden_##name});                          \
    }

/* For mpi_library_adopt to put in place. */
void mpi_list_hidden_hook(struct hidden_hook hook);

/* Defines MPI_<name>, which takes `count` arguments and returns handler(call, detail). Fortran
 * bindings and other tools go straight to PMPI_<name>, so that is defined too. */
#define MPI_HOOK(name, count, handler, detail)                                                     \
    MPI_EXPORTED_HOOK(MPI_##name, count, handler, detail)                                          \
    MPI_EXPORTED_HOOK(PMPI_##name, count, handler, detail)

/* The same for what MPI 4 added, which the job's library may lack. */
#define MPI4_HOOK(name, count, handler, detail)                                                    \
    MPI_HIDDEN_HOOK(MPI_##name, count, handler, detail)                                            \
    MPI_HIDDEN_HOOK(PMPI_##name, count, handler, detail)
