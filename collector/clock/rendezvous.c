#include "collector/clock/rendezvous.h"

#include <arpa/inet.h>
#include <cJSON.h>
#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"

static bool read_small_file(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    text[length > 0 ? length : 0] = 0;
    if (file >= 0)
        close(file);
    return length > 0;
}

struct host_identity host_identity_here(void)
{
    struct host_identity here = {0};
    read_small_file("/proc/sys/kernel/random/boot_id", here.boot, sizeof here.boot);
    if (readlink("/proc/self/ns/net", here.network, sizeof here.network - 1) < 0)
        here.network[0] = 0;
    return here;
}

bool same_kernel(const struct host_identity *a, const struct host_identity *b)
{
    return a->boot[0] && strcmp(a->boot, b->boot) == 0;
}

bool same_network(const struct host_identity *a, const struct host_identity *b)
{
    return same_kernel(a, b) && strcmp(a->network, b->network) == 0;
}

uint64_t random_bits(void)
{
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, 0) == sizeof bits)
        return bits;
    bits = (uint64_t)clock_now_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    return hash_bytes(HASH_SEED, &bits, sizeof bits);
}

static void add_addresses(struct rendezvous *hub, const struct ifaddrs *entry, int family)
{
    for (; entry && hub->address_count < MAX_ADDRESSES; entry = entry->ifa_next) {
        if (!entry->ifa_addr || entry->ifa_addr->sa_family != family ||
            entry->ifa_flags & IFF_LOOPBACK || !(entry->ifa_flags & IFF_RUNNING))
            continue;
        const void *any = entry->ifa_addr;
        const struct sockaddr_in *v4 = any;
        const struct sockaddr_in6 *v6 = any;
        if (family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
            inet_ntop(family, family == AF_INET ? (const void *)&v4->sin_addr : &v6->sin6_addr,
                      hub->addresses[hub->address_count++], INET6_ADDRSTRLEN);
    }
}

struct rendezvous rendezvous_here(void)
{
    struct rendezvous hub = {.hub = (int)(random_bits() >> 33 | 1), .where = host_identity_here()};
    snprintf(hub.token, sizeof hub.token, "%016" PRIx64 "%016" PRIx64, random_bits(),
             random_bits());
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) == 0) {
        add_addresses(&hub, interfaces, AF_INET);
        add_addresses(&hub, interfaces, AF_INET6);
        freeifaddrs(interfaces);
    }
    return hub;
}

static char *path_for(const char *folder, const struct job_key *key)
{
    return xformat("%s/.ddptrace-hub-%s", folder, key->name);
}

static char *to_json(const struct rendezvous *hub)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "token", hub->token);
    cJSON_AddNumberToObject(json, "hub", hub->hub);
    cJSON_AddNumberToObject(json, "probe_port", hub->probe_port);
    cJSON_AddNumberToObject(json, "master_port", hub->master_port);
    cJSON_AddStringToObject(json, "boot", hub->where.boot);
    cJSON_AddStringToObject(json, "network", hub->where.network);
    cJSON *addresses = cJSON_AddArrayToObject(json, "addresses");
    for (int i = 0; i < hub->address_count; i++)
        cJSON_AddItemToArray(addresses, cJSON_CreateString(hub->addresses[i]));
    char *text = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    return text;
}

bool rendezvous_publish(const char *folder, const struct job_key *key, const struct rendezvous *hub)
{
    char *path = path_for(folder, key), *draft = xformat("%s.%d", path, hub->hub);
    char *text = to_json(hub);
    int file = text ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    bool written = file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text);
    written = file >= 0 && close(file) == 0 && written && rename(draft, path) == 0;
    if (!written)
        unlink(draft);
    cJSON_free(text);
    free(draft);
    free(path);
    return written;
}

static bool copy_string(const cJSON *item, char *out, size_t size)
{
    return cJSON_IsString(item) && (size_t)snprintf(out, size, "%s", item->valuestring) < size;
}

static bool copy_number(const cJSON *item, int *out, int most)
{
    *out = cJSON_IsNumber(item) ? item->valueint : -1;
    return *out >= 0 && *out <= most;
}

static bool from_json(const cJSON *json, struct rendezvous *hub)
{
    const cJSON *addresses = cJSON_GetObjectItem(json, "addresses");
    for (const cJSON *item = addresses ? addresses->child : NULL;
         item && hub->address_count < MAX_ADDRESSES; item = item->next)
        hub->address_count +=
            copy_string(item, hub->addresses[hub->address_count], INET6_ADDRSTRLEN);
    return copy_string(cJSON_GetObjectItem(json, "token"), hub->token, TOKEN_SIZE) &&
           copy_string(cJSON_GetObjectItem(json, "boot"), hub->where.boot, ID_SIZE) &&
           copy_string(cJSON_GetObjectItem(json, "network"), hub->where.network, ID_SIZE) &&
           copy_number(cJSON_GetObjectItem(json, "hub"), &hub->hub, INT32_MAX) &&
           copy_number(cJSON_GetObjectItem(json, "probe_port"), &hub->probe_port, UINT16_MAX) &&
           copy_number(cJSON_GetObjectItem(json, "master_port"), &hub->master_port, UINT16_MAX);
}

bool rendezvous_parse(const char *text, struct rendezvous *hub)
{
    cJSON *json = cJSON_Parse(text);
    *hub = (struct rendezvous){0};
    bool found = from_json(json, hub);
    cJSON_Delete(json);
    return found;
}

bool rendezvous_read(const char *folder, const struct job_key *key, struct rendezvous *hub)
{
    /* NFS remembers that a name was absent until its folder is opened again. */
    DIR *listing = opendir(folder);
    if (listing)
        closedir(listing);
    char text[4096], *path = path_for(folder, key);
    read_small_file(path, text, sizeof text);
    free(path);
    return rendezvous_parse(text, hub);
}

void rendezvous_withdraw(const char *folder, const struct job_key *key,
                         const struct rendezvous *hub)
{
    struct rendezvous published;
    char *path = path_for(folder, key);
    if (rendezvous_read(folder, key, &published) && published.hub == hub->hub)
        unlink(path);
    free(path);
}
