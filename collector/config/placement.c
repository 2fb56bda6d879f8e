#include "collector/config/placement.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/numbers.h"
#include "base/text.h"

struct launcher {
    const char *only_with; /* a variable that must be set as well, or NULL */
    const char *rank, *size, *local_rank, *local_size;
    const char *unique_id; /* differs between any two runs */
    const char *ids[3];
};

/* Innermost first: torchrun may run under mpirun, and mpirun under Slurm. The recorder sees only
 * the variables that copy_environment in collector/inject/session.c sends, so list new ones there.
 */
static const struct launcher launchers[] = {
    {"TORCHELASTIC_RUN_ID",
     "RANK",
     "WORLD_SIZE",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     NULL,
     {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
    {NULL,
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_MCA_orte_precondition_transports",
     {"PMIX_NAMESPACE"}},
    /* MPICH's mpiexec. */
    {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", NULL, {NULL}},
    /* A batch script has SLURM_PROCID too, but no step. */
    {NULL,
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_LOCALID",
     NULL,
     "SLURM_JOB_ID",
     {"SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
    {NULL, "PMI_RANK", "PMI_SIZE", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", NULL, {"PMI_JOBID"}},
    {NULL, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", NULL, {"MASTER_PORT"}},
};

const char *environment_get(char *const *environment, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    for (; name && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment + length + 1 : NULL;
    return NULL;
}

static int count_in(char *const *environment, const char *name)
{
    const char *value = environment_get(environment, name);
    int64_t count = value ? text_to_int(text_of(value)) : -1;
    return count >= 0 && count <= MAX_RANKS ? (int)count : -1;
}

static bool is_present(char *const *environment, const struct launcher *launcher)
{
    int rank = count_in(environment, launcher->rank);
    return (!launcher->only_with || environment_get(environment, launcher->only_with)) &&
           rank >= 0 && rank < count_in(environment, launcher->size);
}

/* "gpu[03-07,11]-ib,cpu1" starts with "gpu03-ib". */
static void first_of_host_list(const char *list, char *host)
{
    size_t used = 0;
    bool in_brackets = false, skipping = false;
    for (; *list && (in_brackets || *list != ',') && used + 1 < HOST_SIZE; list++) {
        if (*list == '[' || *list == ']') {
            in_brackets = *list == '[';
            skipping = false;
        } else if (in_brackets && (*list == '-' || *list == ',')) {
            skipping = true;
        } else if (!skipping) {
            host[used++] = *list;
        }
    }
    host[used] = 0;
}

static struct placement placement_by(char *const *environment, const struct launcher *launcher)
{
    struct placement placement = {.rank = count_in(environment, launcher->rank),
                                  .world_size = count_in(environment, launcher->size),
                                  .local_rank = count_in(environment, launcher->local_rank)};
    placement.source = launcher == launchers                 ? PLACED_BY_TORCHRUN
                       : strcmp(launcher->rank, "RANK") == 0 ? PLACED_BY_HAND
                                                             : PLACED_BY_LAUNCHER;
    placement.one_host = placement.world_size == 1 ||
                         count_in(environment, launcher->local_size) == placement.world_size;
    const char *hosts = environment_get(environment, "SLURM_STEP_NODELIST");
    if (strcmp(launcher->rank, "SLURM_PROCID") == 0 && hosts) {
        first_of_host_list(hosts, placement.first_host);
        placement.one_host |= strcmp(hosts, placement.first_host) == 0;
    }
    if (placement.local_rank < 0 && placement.one_host)
        placement.local_rank = placement.rank;
    return placement;
}

struct placement placement_find(char *const *environment)
{
    /* A launcher that started just one task may only be what gave us a shell. */
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (is_present(environment, &launchers[i]) &&
            (i == 0 || count_in(environment, launchers[i].size) > 1))
            return placement_by(environment, &launchers[i]);
    return (struct placement){.world_size = 1, .one_host = true};
}

/* Hydra, MPICH's launcher, gives its job no name. On one host, the process that started the ranks
 * will do: it is at the other end of a socket that they inherit. */
static pid_t hydra_proxy(char *const *environment, const struct launcher *launcher, int world_size)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (strcmp(launcher->rank, "PMI_RANK") != 0 ||
        count_in(environment, launcher->local_size) != world_size ||
        getsockopt(count_in(environment, "PMI_FD"), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return 0;
    return peer.pid;
}

struct job_key job_key_with(struct job_key key, const char *addition)
{
    uint64_t hash = hash_bytes(HASH_SEED + key.number, addition, strlen(addition) + 1);
    key.number = (uint32_t)(hash >> 32 ^ hash);
    snprintf(key.name, sizeof key.name, "%08x", key.number);
    return key;
}

struct job_key job_key_apart(struct job_key key)
{
    return job_key_with(key, "assumed");
}

struct job_key job_key_find(char *const *environment, int world_size, int own_port)
{
    /* The job is that of the launcher which started all its ranks. */
    const struct launcher *launcher = launchers;
    while (
        launcher < launchers + COUNT_OF(launchers) - 1 &&
        !(is_present(environment, launcher) && count_in(environment, launcher->size) == world_size))
        launcher++;

    const char *unique_id = environment_get(environment, launcher->unique_id);
    pid_t proxy = hydra_proxy(environment, launcher, world_size);
    /* The prime keeps neighbouring pids and world sizes from giving one number. */
    struct job_key key = {.number = (uint32_t)world_size + (uint32_t)proxy * 7919,
                          .distinct = unique_id || proxy,
                          .unique = unique_id != NULL};
    key = job_key_with(key, unique_id ? unique_id : "");
    for (size_t i = 0; i < COUNT_OF(launcher->ids); i++) {
        const char *id = environment_get(environment, launcher->ids[i]);
        bool made_up = id && strcmp(launcher->ids[i], "MASTER_PORT") == 0 &&
                       text_to_int(text_of(id)) == own_port;
        if (id && !made_up) {
            key = job_key_with(key, id);
            key.distinct = true;
        }
    }
    return key;
}
