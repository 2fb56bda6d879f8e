#include "collector/launcher/environment.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "collector/channel.h"
#include "collector/config/installation.h"

#define LONGEST_PLUGIN_PATH 254 /* NCCL cuts longer ones */

static void set_number(const char *name, int value, bool overwrite)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", value);
    if (value >= 0 && (overwrite || !environment_get(environ, name)))
        setenv(name, digits, true);
}

/* These would hand our variables to every rank unchanged. */
static bool is_launcher(const char *program)
{
    struct text name = text_of(basename(program));
    return text_starts(name, "mpirun") || text_starts(name, "mpiexec") || text_is(name, "srun");
}

/* Lets the Python hook take the ranks back from a script that starts its own. */
static void mark_as_made_up(const struct launch *launch)
{
    static const char *const names[] = {"RANK", "WORLD_SIZE", "LOCAL_RANK"};
    char list[sizeof "RANK WORLD_SIZE LOCAL_RANK MASTER_ADDR"];
    int used = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!environment_get(environ, names[i]))
            used += snprintf(list + used, sizeof list - used, "%s ", names[i]);
    if (used && !launch->master_address && !environment_get(environ, "MASTER_ADDR"))
        snprintf(list + used, sizeof list - used, "MASTER_ADDR");
    if (used)
        setenv("DDPTRACE_ALONE", list, true);
}

void environment_add_ranks(const struct launch *launch, const struct placement *placement,
                           const struct master *master)
{
    if (is_launcher(launch->command[0]))
        return;
    if (placement->world_size == 1)
        mark_as_made_up(launch);
    set_number("RANK", placement->rank, false);
    set_number("WORLD_SIZE", placement->world_size, false);
    set_number("LOCAL_RANK", placement->local_rank, false);
    set_number("MASTER_PORT", master->port, launch->master_port != 0);
    if (master->address[0])
        setenv("MASTER_ADDR", master->address, true);
    else
        say("rank %d: MASTER_ADDR stays unset, as rank 0's address did not come through %s. If the "
            "job needs it, use a shared folder, or --master-addr and --master-port",
            placement->rank, launch->folder);
}

static void add_to_list(const char *name, const char *entry, bool first)
{
    const char *old = environment_get(environ, name);
    char *list = old ? xformat("%s:%s", first ? entry : old, first ? old : entry) : xstrdup(entry);
    setenv(name, list, true);
    free(list);
}

/* Each variable names one library, so another tool's stays. The job says so in its notes. */
static void add_gpu_sources(const struct record_config *config, const char *library)
{
    if (config->cupti && !foreign_setting("CUDA_INJECTION64_PATH"))
        setenv("CUDA_INJECTION64_PATH", library, true);
    if (config->plan.inside == DETAIL_FULL && !foreign_setting("NVTX_INJECTION64_PATH"))
        setenv("NVTX_INJECTION64_PATH", library, true);
    char *other_plugin = foreign_nccl_plugin();
    /* The bare name does too, as the library is preloaded. */
    if (config->nccl_plugin && !other_plugin)
        setenv("NCCL_PROFILER_PLUGIN",
               strlen(library) > LONGEST_PLUGIN_PATH ? LIBRARY_NAME : library, true);
    free(other_plugin);
    if (!config->nccl_plugin)
        setenv(HOOKS_ONLY_VARIABLE, "1", true);
    if (config->channel_timing)
        setenv(CHANNEL_TIMING_VARIABLE, "1", true);
    /* On that path the GPU counts a broadcast and the host does not, which shifts all later times.
     */
    if (config->channel_timing && config->nccl_plugin)
        setenv("NCCL_ALLGATHERV_ENABLE", "0", false);
    if (config->cupti_library[0])
        setenv(CUPTI_LIBRARY_VARIABLE, config->cupti_library, true);
    set_number(STALL_FLUSH_VARIABLE, (int)config->stall_flush_s, true);
}

void environment_add_collector(const struct record_config *config, const char *channel)
{
    char *folder = installation_path(LIBRARY_FOLDER),
         *library = xformat("%s/" LIBRARY_NAME, folder);
    char *python = installation_path("share/ddptrace/python");
    if (access(library, R_OK) != 0 || strchr(library, ':')) {
        say("cannot preload %s: it is missing, or has a colon in its path", library);
    } else {
        /* LD_PRELOAD cannot hold a space. Ours goes last, since others may need to be first. */
        bool has_space = strchr(library, ' ');
        if (has_space)
            add_to_list("LD_LIBRARY_PATH", folder, false);
        add_to_list("LD_PRELOAD", has_space ? LIBRARY_NAME : library, false);
        add_to_list("PYTHONPATH", python, true);
        setenv(CHANNEL_VARIABLE, channel, true);
        if (config->stack_hz)
            setenv(LET_READ_VARIABLE, "1", true);
        add_gpu_sources(config, library);
    }
    free(python);
    free(library);
    free(folder);
}
