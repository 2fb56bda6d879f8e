#include "cli/sharding.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "collector/config/installation.h"

#define DEFAULT_TIMEOUT_SECONDS 120

static int64_t number_in(const char *variable)
{
    const char *value = getenv(variable);
    return value ? text_to_int(text_of(value)) : UNKNOWN;
}

int64_t sharding_timeout(void)
{
    int64_t seconds = number_in("DDPTRACE_MPI_TIMEOUT");
    return (seconds > 0 ? min64(seconds, INT32_MAX) : DEFAULT_TIMEOUT_SECONDS) * SECOND;
}

static int64_t launched_processes(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (number_in(variables[i]) > 0)
            return number_in(variables[i]);
    return 1;
}

/* Whether the launcher started this very command. Its variables do not show that: a job script
 * inherits them, and a shell may exec its last command. Only Open MPI says what it started. */
static bool launcher_started(const char *command)
{
    static const char *const wrappers[] = {"env", "nice", "taskset", "numactl", "time", "timeout"};
    const char *program = getenv("OMPI_COMMAND"), *arguments = getenv("OMPI_ARGV");
    if (!program || !arguments)
        return false;
    bool is_wrapped = false;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        is_wrapped |= strcmp(basename(program), wrappers[i]) == 0;
    char *words = xstrdup(arguments), *rest = words, *word = strsep(&rest, " ");
    while (word && is_wrapped && !string_ends(program, "sh") &&
           strcmp(basename(program), program_invocation_short_name) != 0) {
        program = word;
        word = strsep(&rest, " ");
    }
    bool started = word && strcmp(basename(program), program_invocation_short_name) == 0 &&
                   strcmp(word, command) == 0;
    free(words);
    return started;
}

static void give_up(int signal_number)
{
    static const char message[] = "ddptrace: gave up waiting for the other MPI processes; if this "
                                  "one was meant to work alone, give --no-mpi\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(1);
}

void sharding_expect_end(void)
{
    signal(SIGALRM, give_up);
    alarm((unsigned)(sharding_timeout() / SECOND));
}

static bool advise_building(const char *problem, struct error *error)
{
    char *command = installation_link_command();
    error_set(error,
              "cannot share the work; give --no-mpi to one process, or build the link with the "
              "launcher's MPI: %s (%s)",
              command, problem);
    free(command);
    return false;
}

bool sharding_join(const char *command, enum sharding choice, struct link *link,
                   struct error *error)
{
    int64_t processes = launched_processes();
    *link = (struct link){0};
    if (processes == 1 || choice == SHARD_NEVER ||
        (choice == SHARD_IF_LAUNCHED && !launcher_started(command)))
        return true;
    char *path = installation_path(LIBRARY_FOLDER "/" LINK_LIBRARY);
    /* Open MPI's own plugins look for its symbols. */
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    link_opener *open_link = library ? (link_opener *)dlsym(library, LINK_OPENER) : NULL;
    free(path);
    if (!open_link)
        return advise_building(dlerror(), error);
    sharding_expect_end();
    bool opened = open_link(link);
    alarm(0);
    return (opened && link->size == processes) ||
           advise_building("it was built with another MPI", error);
}
