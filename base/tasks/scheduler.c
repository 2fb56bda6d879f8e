#include "base/tasks/scheduler.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/version.h"

#define LEADER 0
#define HEARTBEAT (250 * MILLISECOND)
#define BETWEEN_LOOKS (100 * MILLISECOND)
#define FILES_FOR_THE_REST 32
#define ADDRESSES_FOR_A_THREAD (256 << 20) /* its stack, its malloc arena, and a file's events */

struct header {
    int64_t news, length;
};

int crew_threads(const struct crew *crew)
{
    cpu_set_t cores[8];
    struct rlimit files, addresses;
    int64_t count = crew->threads ? crew->threads
                    : sched_getaffinity(0, sizeof cores, cores) == 0
                        ? CPU_COUNT_S(sizeof cores, cores)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    /* Each has a file open, and may look into another. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < INT32_MAX)
        count = min64(count, ((int64_t)files.rlim_cur - FILES_FOR_THE_REST) / 2);
    if (getrlimit(RLIMIT_AS, &addresses) == 0)
        count = min64(count, (int64_t)(addresses.rlim_cur / ADDRESSES_FOR_A_THREAD));
    return (int)max64(count, 1);
}

size_t crew_site(struct crew *crew, const int_vec *processes)
{
    return names_intern(&crew->sites, (struct text){(const char *)processes->items,
                                                    processes->count * sizeof(int)});
}

/* Borrowed. Every site's length is a multiple of an int's, which keeps them aligned. */
static int_vec processes_at(const struct crew *crew, size_t site)
{
    struct text bytes = names_get(&crew->sites, site);
    return (int_vec){(int *)bytes.bytes, .count = bytes.length / sizeof(int)};
}

size_t crew_common_site(struct crew *crew, size_t first, size_t second)
{
    if (first == second || first == NO_SITE)
        return first;
    int_vec ours = processes_at(crew, first), theirs = processes_at(crew, second), both = {0};
    VEC_EACH (process, ours)
        if (bsearch(process, theirs.items, theirs.count, sizeof(int), compare_int))
            VEC_PUSH(both, *process);
    size_t site = both.count ? crew_site(crew, &both) : NO_SITE;
    VEC_FREE(both);
    return site;
}

struct pack batch_add(struct batch *batch, size_t site, int64_t bytes)
{
    VEC_PUSH(batch->errands, (struct errand){.site = site, .bytes = bytes});
    return (struct pack){.out = &VEC_LAST(batch->errands).request};
}

void batch_free(struct batch *batch)
{
    VEC_EACH (errand, batch->errands)
        free(errand->request.items);
    VEC_FREE(batch->errands);
}

static bool send_message(const struct link *link, int to, enum relay_news news, struct text bytes,
                         int64_t patience)
{
    struct header header = {news, (int64_t)bytes.length};
    bool sent = link->send(to, &header, sizeof header, patience);
    for (int64_t at = 0; sent && at < header.length; at += LINK_LONGEST_MESSAGE)
        sent = link->send(to, bytes.bytes + at, min64(header.length - at, LINK_LONGEST_MESSAGE),
                          patience);
    return sent;
}

/* After a failure the link may still write to what it was given, so that is never freed. */
static bool receive_message(const struct link *link, int from, enum relay_news *news,
                            byte_vec *bytes, int64_t patience)
{
    static struct header header;
    if (!link->receive(from, &header, sizeof header, patience))
        return false;
    *news = header.news;
    *bytes = (byte_vec){xmalloc(header.length), header.length, header.length};
    for (int64_t at = 0; at < header.length; at += LINK_LONGEST_MESSAGE)
        if (!link->receive(from, bytes->items + at, min64(header.length - at, LINK_LONGEST_MESSAGE),
                           patience))
            return false;
    return true;
}

/* An empty name dismisses. */
static void pack_orders(struct pack *pack, char **version, char **kind, request_vec *requests)
{
    pack_string(pack, version);
    pack_string(pack, kind);
    PACK_VEC(pack, *requests);
    VEC_EACH (request, *requests)
        PACK_VEC(pack, *request);
}

static bool send_orders(const struct crew *crew, int to, const char *kind, request_vec *requests)
{
    byte_vec orders = {0};
    pack_orders(&(struct pack){.out = &orders}, &(char *){DDPTRACE_VERSION}, (char **)&kind,
                requests);
    bool sent = send_message(crew->link, to, RELAY_PARCEL, text_in(&orders), crew->patience);
    if (sent)
        VEC_FREE(orders);
    return sent;
}

static bool give_up_on(struct crew *crew, int process, struct error *error)
{
    crew->is_astray = true;
    return FAIL(error, "process %d of %d has given no sign of life for %s", process,
                crew_size(crew), format_duration(crew->patience).text);
}

/* Moves each request to the least loaded process that can take it. Returns that, by errand. */
static int *share_out(const struct crew *crew, struct batch *batch, request_vec *shares)
{
    int *owners = xcalloc(batch->errands.count, sizeof *owners);
    int64_t *loads = xcalloc(crew_size(crew), sizeof *loads);
    VEC_EACH (errand, batch->errands) {
        int_vec able = processes_at(crew, errand->site);
        int owner = able.items[0];
        VEC_EACH (process, able)
            owner = loads[*process] < loads[owner] ? *process : owner;
        loads[owner] += errand->bytes + 1;
        owners[errand - batch->errands.items] = owner;
        VEC_PUSH(shares[owner], errand->request);
    }
    free(loads);
    return owners;
}

static bool collect(struct crew *crew, const struct batch *batch, const int *owners,
                    struct relay *relay, struct error *error)
{
    int64_t bytes = 0;
    VEC_EACH (errand, batch->errands)
        bytes += errand->bytes;
    struct progress progress = progress_start(crew->link ? NULL : batch->verb, bytes);
    bool is_well = true;
    for (size_t errand = 0; is_well && errand < batch->errands.count;) {
        byte_vec parcel;
        enum relay_news news;
        if (owners[errand] == LEADER)
            news = relay_next(relay, &parcel, BETWEEN_LOOKS);
        else if (!receive_message(crew->link, owners[errand], &news, &parcel, crew->patience))
            return give_up_on(crew, owners[errand], error);
        if (news == RELAY_PARCEL)
            is_well = batch->receive(batch->receiver, errand,
                                     &(struct pack){.in = text_in(&parcel)}, error);
        errand += news == RELAY_ERRAND_DONE;
        VEC_FREE(parcel);
        progress_update(&progress);
    }
    progress_end(&progress);
    return is_well;
}

bool crew_run(struct crew *crew, struct batch *batch, struct error *error)
{
    request_vec *shares = xcalloc(crew_size(crew), sizeof *shares);
    int *owners = share_out(crew, batch, shares);
    bool is_well = true;
    for (int process = LEADER + 1; is_well && process < crew_size(crew); process++)
        if (shares[process].count &&
            !send_orders(crew, process, batch->kind->name, &shares[process]))
            is_well = give_up_on(crew, process, error);
    if (is_well) {
        struct relay *relay =
            relay_start(batch->kind, batch->context, &shares[LEADER], crew_threads(crew));
        is_well = collect(crew, batch, owners, relay, error);
        relay_stop(relay);
    }
    crew->is_astray |= !is_well;
    for (int process = 0; process < crew_size(crew); process++)
        requests_free(&shares[process]);
    free(shares);
    free(owners);
    VEC_FREE(batch->errands);
    return is_well;
}

static void serve_batch(const struct crew *crew, const struct errand_kind *kind,
                        const void *context, const request_vec *requests)
{
    struct relay *relay = relay_start(kind, context, requests, crew_threads(crew));
    for (size_t done = 0; done < requests->count;) {
        byte_vec parcel;
        enum relay_news news = relay_next(relay, &parcel, HEARTBEAT);
        send_message(crew->link, LEADER, news, text_in(&parcel), LINK_FOREVER);
        done += news == RELAY_ERRAND_DONE;
        VEC_FREE(parcel);
    }
    relay_stop(relay);
}

void crew_serve(struct crew *crew, const struct errand_kind *const *kinds, const void *context)
{
    for (bool is_dismissed = false; !is_dismissed;) {
        byte_vec orders = {0};
        enum relay_news news;
        char *version = NULL, *name = NULL;
        request_vec requests = {0};
        receive_message(crew->link, LEADER, &news, &orders, LINK_FOREVER);
        pack_orders(&(struct pack){.in = text_in(&orders)}, &version, &name, &requests);
        const struct errand_kind *const *kind = kinds;
        while (*kind && strcmp((*kind)->name, name) != 0)
            kind++;
        is_dismissed = !name[0];
        if (strcmp(version, DDPTRACE_VERSION) != 0 || !(*kind || is_dismissed)) {
            say("process %d is ddptrace %s, and cannot work for process 0, which is %s",
                crew->link->self, DDPTRACE_VERSION, version);
            crew->link->abort(1);
        } else if (*kind) {
            serve_batch(crew, *kind, context, &requests);
        }
        requests_free(&requests);
        free(name);
        free(version);
        VEC_FREE(orders);
    }
}

void crew_end(struct crew *crew, int status)
{
    const struct link *link = crew->link;
    names_free(&crew->sites);
    if (!link)
        return;
    for (int process = LEADER + 1; link->self == LEADER && process < link->size; process++)
        crew->is_astray = crew->is_astray || !send_orders(crew, process, "", &(request_vec){0});
    if (crew->is_astray)
        link->abort(status ? status : 1);
    link->close();
}
