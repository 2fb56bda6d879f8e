#include "collector/recorder/host_counters.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "base/cgroups.h"
#include "base/numbers.h"
#include "base/text.h"

#define READ_INTERVAL (150 * MILLISECOND)
/* A port's counter is a query to the adapter's firmware, which can take a millisecond. */
#define RARE_INTERVAL (5 * SECOND)
#define MAJOR_FAULTS_AFTER_STATE 9 /* fields 3 and 12 in proc_pid_stat(5) */

struct small_file {
    char text[8192];
};

static bool read_small(const char *path, struct small_file *file)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? -1 : read(descriptor, file->text, sizeof file->text - 1);
    if (descriptor >= 0)
        close(descriptor);
    file->text[max64(size, 0)] = 0;
    return size > 0;
}

static const char *skip_words(const char *text, size_t count)
{
    for (; count; count--) {
        text += strcspn(text, " \n");
        text += *text == ' ';
    }
    return text;
}

static int64_t number_at(const char *text)
{
    return *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
}

static int64_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? number_at(at + strlen(key)) : -1;
}

/* The quota may be on any cgroup above the rank's own, as on a pod's or a Slurm job's. */
static void find_cgroups(struct host_counters *counters)
{
    cgroup_vec cgroups = cgroups_of(counters->root, counters->pid, "cpu");
    string_vec_cut(&counters->cpu_stats, 0);
    VEC_EACH (cgroup, cgroups) {
        char *stat = xformat("%s/cpu.stat", cgroup->folder);
        if (access(stat, R_OK) == 0)
            VEC_PUSH(counters->cpu_stats, stat);
        else
            free(stat);
    }
    cgroups_free(&cgroups);
}

static void find_ports(struct host_counters *counters, const char *root)
{
    glob_t found = {0};
    char *pattern = xformat("%s/sys/class/infiniband/*/ports/*/counters/"
                            "{symbol_error,port_rcv_errors,link_downed,port_xmit_discards}",
                            root);
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            VEC_PUSH(counters->link_errors, xstrdup(found.gl_pathv[i]));
    globfree(&found);
    free(pattern);
}

void host_counters_open(struct host_counters *counters, const char *root, pid_t pid)
{
    *counters =
        (struct host_counters){root, xformat("%s/proc/%d/io", root, pid),
                               xformat("%s/proc/%d/net/snmp", root, pid), pid, .last_thread = pid};
    find_ports(counters, root);
}

static bool read_of_thread(const struct host_counters *counters, pid_t thread, const char *name,
                           struct small_file *file)
{
    char *path = xformat("%s/proc/%d/task/%d/%s", counters->root, counters->pid, thread, name);
    bool is_read = read_small(path, file);
    free(path);
    return is_read;
}

static void set_of_thread(struct host_counters *counters, pid_t thread, int field, int64_t count)
{
    if (thread != counters->last_thread && count >= 0)
        counters->offsets[field] = max64(counters->values[field], 0) - count;
    counters->values[field] = count < 0 ? -1 : count + counters->offsets[field];
}

static void read_scheduler(struct host_counters *counters, pid_t thread)
{
    struct small_file file;
    read_of_thread(counters, thread, "schedstat", &file);
    /* A kernel that keeps no such figures gives zeroes. */
    int64_t running = number_at(file.text), delay = number_at(skip_words(file.text, 1));
    set_of_thread(counters, thread, HOST_RUNNING, running > 0 ? running / MICROSECOND : -1);
    set_of_thread(counters, thread, HOST_RUN_DELAY,
                  running > 0 && delay >= 0 ? delay / MICROSECOND : -1);

    counters->values[HOST_THROTTLED] = -1;
    VEC_EACH (path, counters->cpu_stats) {
        read_small(*path, &file);
        int64_t in_version_1 = number_after(file.text, "\nthrottled_time ");
        int64_t throttled = in_version_1 >= 0 ? in_version_1 / MICROSECOND
                                              : number_after(file.text, "\nthrottled_usec ");
        counters->values[HOST_THROTTLED] = max64(counters->values[HOST_THROTTLED], throttled);
    }
}

static void read_io(struct host_counters *counters)
{
    struct small_file file;
    read_small(counters->io, &file);
    int64_t in = number_after(file.text, "rchar: "), out = number_after(file.text, "wchar: ");
    counters->values[HOST_IO_BYTES] = in < 0 || out < 0 ? -1 : in + out;
}

/* The file has a line of names, and then one of values. */
static int64_t tcp_counter(const char *snmp, const char *wanted)
{
    const char *name = strstr(snmp, "\nTcp: "), *value = name ? strstr(name + 1, "\nTcp: ") : NULL;
    if (!value)
        return -1;
    for (name++, value++; *name != '\n'; name = skip_words(name, 1), value = skip_words(value, 1))
        if (text_is((struct text){name, strcspn(name, " \n")}, wanted))
            return number_at(value);
    return -1;
}

static void read_network(struct host_counters *counters)
{
    struct small_file file;
    read_small(counters->snmp, &file);
    counters->values[HOST_TCP_SEGMENTS] = tcp_counter(file.text, "OutSegs");
    counters->values[HOST_TCP_RETRANSMITS] = tcp_counter(file.text, "RetransSegs");
    int64_t errors = -1;
    VEC_EACH (path, counters->link_errors)
        if (read_small(*path, &file) && number_at(file.text) >= 0)
            errors = max64(errors, 0) + min64(number_at(file.text), UINT32_MAX);
    counters->values[HOST_LINK_ERRORS] = errors;
}

bool host_counters_read(struct host_counters *counters, int64_t now, struct record *record)
{
    struct small_file stat;
    if (now - counters->last_read < READ_INTERVAL)
        return false;
    pid_t thread = counters->training_thread;
    if (!thread || !read_of_thread(counters, thread, "stat", &stat)) {
        thread = counters->pid;
        if (!read_of_thread(counters, thread, "stat", &stat))
            return false;
    }
    const char *name_end = strrchr(stat.text, ')');
    const char *state = skip_words(name_end ? name_end : "", 1);
    /* The kernel's own count of I/O delays is off by default, and leaves out file servers. */
    if (*state == 'D' && counters->last_read)
        counters->values[HOST_IO_WAIT] += (now - counters->last_read) / MICROSECOND;
    set_of_thread(counters, thread, HOST_MAJOR_FAULTS,
                  number_at(skip_words(state, MAJOR_FAULTS_AFTER_STATE)));
    counters->last_read = now;
    if (now - counters->last_rare_read >= RARE_INTERVAL) {
        find_cgroups(counters); /* a wrapper may move the rank after it has started */
        read_network(counters);
        counters->last_rare_read = now;
    }
    read_scheduler(counters, thread);
    counters->last_thread = thread;
    read_io(counters);
    *record = (struct record){RECORD_HOST, now, .field_count = HOST_FIELDS};
    memcpy(record->fields, counters->values, sizeof counters->values);
    return true;
}

void host_counters_close(struct host_counters *counters)
{
    free(counters->io);
    free(counters->snmp);
    string_vec_free(&counters->cpu_stats);
    string_vec_free(&counters->link_errors);
}
