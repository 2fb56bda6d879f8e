#include "collector/clock/master.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"

/* Below the range from which Linux gives out ports by itself. */
#define FIRST_PORT 20000
#define PORT_COUNT 12000

/* How long to wait for rank 0 when only a port that it found taken could change the answer. */
#define BRIEF_WAIT (2 * SECOND)

static const char *given_address(const struct launch *launch)
{
    return launch->master_address ? launch->master_address
                                  : environment_get(environ, "MASTER_ADDR");
}

static bool port_is_given(const struct launch *launch)
{
    return launch->master_port || environment_get(environ, "MASTER_PORT");
}

/* Two jobs with one key would derive one port, and their ranks could join each other. Then only
 * rank 0 can choose, unless an address was given to do without the shared folder. */
static bool port_is_random(const struct launch *launch, const struct placement *placement)
{
    return placement->world_size == 1 ||
           (!given_address(launch) && !placement->first_host[0] &&
            !job_key_find(environ, placement->world_size, 0).distinct);
}

static void set_address(struct master *master, const char *address)
{
    snprintf(master->address, sizeof master->address, "%s", address);
}

struct master master_from_launcher(const struct launch *launch, const struct placement *placement)
{
    uint64_t seed = port_is_random(launch, placement)
                        ? random_bits()
                        : job_key_find(environ, placement->world_size, 0).number;
    struct master master = {.port = launch->master_port ? launch->master_port
                                                        : FIRST_PORT + (int)(seed % PORT_COUNT)};
    set_address(&master, given_address(launch) ? given_address(launch)
                         : placement->one_host ? "127.0.0.1"
                                               : placement->first_host);
    return master;
}

static bool is_free(int port)
{
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    int tcp = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    setsockopt(tcp, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    bool bound = tcp < 0 || bind(tcp, (struct sockaddr *)&any, sizeof any) == 0;
    close(tcp);
    return bound;
}

static void lead(const struct launch *launch, const struct placement *placement,
                 struct clock_sync *sync, struct master *master)
{
    for (int tries = 0; !port_is_given(launch) && tries < 100 && !is_free(master->port); tries++)
        master->port++;
    if (placement->world_size == 1)
        return;
    struct job_key key = job_key_find(environ, placement->world_size, 0);
    struct rendezvous own = clock_sync_lead(sync, &key, master->port);
    if (!master->address[0] && own.address_count)
        set_address(master, own.addresses[0]);
}

static void follow(const struct launch *launch, const struct placement *placement,
                   struct clock_sync *sync, struct master *master)
{
    struct job_key key = job_key_find(environ, placement->world_size, 0);
    clock_sync_follow(sync, &key, false);
    if (!launch->config.set_environment || (given_address(launch) && port_is_given(launch)))
        return;

    int64_t timeout = launch->config.rendezvous_timeout_s * SECOND;
    bool needs_port = !port_is_given(launch) && port_is_random(launch, placement);
    int64_t deadline =
        monotonic_ns() + (master->address[0] && !needs_port ? min64(timeout, BRIEF_WAIT) : timeout);
    struct probe_target target;
    bool found;
    /* Unless the key is this run's alone, only an answer proves that the file is not stale. */
    while (!((found = clock_sync_look(sync, &target)) && (key.unique || target.address[0])) &&
           monotonic_ns() < deadline)
        poll(NULL, 0, 5);
    if (!found && needs_port)
        master->address[0] = 0;
    if (!found)
        return;

    struct host_identity here = host_identity_here();
    bool beside_hub = same_network(&here, &target.hub.where);
    if (!port_is_given(launch) && target.hub.master_port)
        master->port = target.hub.master_port;
    if (given_address(launch) || (placement->one_host ? beside_hub : master->address[0]))
        return;
    if (target.address[0] && !beside_hub)
        set_address(master, target.address);
    else if (target.hub.address_count)
        set_address(master, target.hub.addresses[0]);
}

struct master master_agree(const struct launch *launch, const struct placement *placement,
                           struct clock_sync *sync)
{
    struct master master = master_from_launcher(launch, placement);
    if (placement->rank == 0)
        lead(launch, placement, sync, &master);
    else
        follow(launch, placement, sync, &master);
    return master;
}
