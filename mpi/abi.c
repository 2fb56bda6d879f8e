#include "mpi/abi.h"

#include <dlfcn.h>

/* Fixed by the ABI that MPICH shares with Intel MPI, MVAPICH and Cray MPICH. */
#define MPICH_COMM_WORLD 0x44000000
#define MPICH_COMM_NULL 0x04000000
#define MPICH_DATATYPE_NULL 0x0c000000
#define MPICH_BYTE 0x4c00010d
#define MPICH_REQUEST_NULL 0x2c000000

#define ERROR_OTHER 15
#define MAX_HIDDEN_HOOKS 256

struct mpi_library mpi;

static struct hidden_hook hidden_hooks[MAX_HIDDEN_HOOKS];
static size_t hidden_hook_count;

void mpi_list_hidden_hook(struct hidden_hook hook)
{
    if (hidden_hook_count < MAX_HIDDEN_HOOKS)
        hidden_hooks[hidden_hook_count++] = hook;
}

int mpi_forward(const struct mpi_call *call)
{
    /* A program that only probes for MPI, with a weak symbol, can get here with none loaded. */
    if (!call->target)
        return ERROR_OTHER;
    /* The caller cleans up the stack, so arguments beyond the function's own are ignored. */
    int (*target)(word, word, word, word, word, word, word, word, word, word, word, word) =
        call->target;
    const word *a = call->arguments;
    return target(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

static bool defines(const char *symbol)
{
    return object_holds(&mpi.object, object_symbol(&mpi.object, symbol));
}

/* A program that names one of Open MPI's objects gets a copy of it, and the library uses that. */
static word open_mpi_object(const char *symbol)
{
    void *copy = dlsym(RTLD_DEFAULT, symbol);
    return (word)(copy ? copy : object_symbol(&mpi.object, symbol));
}

static bool find_constants(void)
{
    if (defines("ompi_mpi_comm_world")) {
        mpi.comm_world = open_mpi_object("ompi_mpi_comm_world");
        mpi.comm_null = open_mpi_object("ompi_mpi_comm_null");
        mpi.type_null = open_mpi_object("ompi_mpi_datatype_null");
        mpi.type_byte = open_mpi_object("ompi_mpi_byte");
        mpi.request_null = open_mpi_object("ompi_request_null");
        mpi.request_empty = open_mpi_object("ompi_request_empty");
        mpi.any_source = -1;
        mpi.proc_null = -2;
        mpi.status_size = 6;
        return true;
    }
    /* MPICH's build for the MPI 5 standard ABI has other handles, and another name. */
    mpi.int_handles = defines("MPIR_Dup_fn") && !strstr(mpi.object.name, "_abi");
    mpi.comm_world = MPICH_COMM_WORLD;
    mpi.comm_null = MPICH_COMM_NULL;
    mpi.type_null = MPICH_DATATYPE_NULL;
    mpi.type_byte = MPICH_BYTE;
    mpi.request_null = MPICH_REQUEST_NULL;
    mpi.status_ignore = 1;
    mpi.any_source = -2;
    mpi.proc_null = -1;
    mpi.status_size = 5;
    mpi.status_source = 2;
    return mpi.int_handles;
}

#define FIND(member, symbol) ((mpi.member = object_symbol(&mpi.object, symbol)) != NULL)

bool mpi_library_adopt(const void *init)
{
    mpi.object = object_at(init);
    bool known =
        find_constants() && FIND(comm_rank, "PMPI_Comm_rank") &&
        FIND(comm_size, "PMPI_Comm_size") && FIND(comm_test_inter, "PMPI_Comm_test_inter") &&
        FIND(comm_group, "PMPI_Comm_group") && FIND(comm_remote_group, "PMPI_Comm_remote_group") &&
        FIND(group_size, "PMPI_Group_size") && FIND(group_free, "PMPI_Group_free") &&
        FIND(group_translate_ranks, "PMPI_Group_translate_ranks") &&
        FIND(type_size, "PMPI_Type_size_x") && FIND(get_elements, "PMPI_Get_elements_x") &&
        FIND(test_cancelled, "PMPI_Test_cancelled");
    dlerror();
    if (known)
        rebind(hidden_hooks, hidden_hook_count, "MPI_", &mpi.object);
    return known;
}
