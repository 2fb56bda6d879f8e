#include "watch/folder.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "trace/ddpt/part_names.h"
#include "trace/load/readers.h"
#include "trace/load/runs.h"

#define FORSAKEN_AFTER (3600 * SECOND)
#define MAX_DEPTH 3 /* of subfolders, as for one that holds each host's copy */

/* The place in `recordings` of the one that the file is a part of. A new one gets the next. */
static size_t place_of(struct folder *folder, const char *path)
{
    int64_t part;
    char *stem = part_names_split(path, &part);
    size_t place = names_intern(&folder->stems, text_of(stem));
    free(stem);
    return place;
}

static void note_file(struct folder *folder, const char *path, int64_t now)
{
    if (place_of(folder, path) < folder->recordings.count)
        return;
    struct recording *recording = xcalloc(1, sizeof *recording);
    recording->path = xstrdup(path);
    recording->follower = rank_follower_open(path, &folder->needs, folder->recent);
    recording->grew_at = now;
    VEC_PUSH(folder->recordings, recording);
}

static bool is_folder(const struct dirent *entry, const char *path)
{
    struct stat status;
    return entry->d_type == DT_DIR || ((entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK) &&
                                       stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

/* Hidden files are unfinished copies, the recorder's or rsync's. */
static int list_files(struct folder *folder, const char *parent, int depth, int64_t now)
{
    DIR *listing = opendir(parent);
    if (!listing)
        return errno;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        char *path = xformat("%s%s%s", parent, string_ends(parent, "/") ? "" : "/", entry->d_name);
        if (string_ends(path, RANK_FILE_SUFFIX))
            note_file(folder, path, now);
        else if (depth < MAX_DEPTH && is_folder(entry, path))
            list_files(folder, path, depth + 1, now);
        free(path);
    }
    closedir(listing);
    return 0;
}

/* Returns whether that may change which run it belongs to. */
static bool take_identity(struct recording *recording, const struct file_identity *fresh)
{
    struct file_identity *old = &recording->identity;
    bool is_same = old->job && old->created == fresh->created && old->rank == fresh->rank &&
                   old->world_size == fresh->world_size && strcmp(old->job, fresh->job) == 0;
    if (is_same && old->hub == fresh->hub && old->is_starting == fresh->is_starting &&
        old->rank_is_assumed == fresh->rank_is_assumed) {
        old->end = fresh->end;
        return false;
    }
    file_identity_free(old);
    *old = *fresh;
    old->job = xstrdup(fresh->job);
    old->launcher = xstrdup(fresh->launcher);
    recording->is_member &= is_same;
    return true;
}

static int64_t age_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0
               ? max64(clock_now_ns(CLOCK_REALTIME) / SECOND - status.st_mtime - 1, 0) * SECOND
               : 0;
}

static bool poll_recording(const struct folder *folder, struct recording *recording, int64_t now,
                           string_vec *warnings)
{
    enum follow_result result = rank_follower_poll(recording->follower, warnings);
    bool has_just_gone = result == FOLLOW_GONE && !recording->is_gone;
    recording->is_gone = result == FOLLOW_GONE;
    const struct file_identity *identity = rank_follower_identity(recording->follower);
    if (result != FOLLOW_GREW || !identity)
        return has_just_gone;
    const char *path = rank_follower_path(recording->follower);
    if (strcmp(path, recording->path) != 0) {
        free(recording->path);
        recording->path = xstrdup(path);
    }
    recording->grew_at = folder->was_polled ? now : now - age_of(path);
    recording->is_dead = false;
    return take_identity(recording, identity);
}

static void recording_free(struct recording *recording)
{
    if (recording->follower)
        rank_follower_close(recording->follower);
    file_identity_free(&recording->identity);
    free(recording->path);
    free(recording);
}

/* A rank of the run keeps its place when its file is deleted, as its recorder makes another. A file
 * from before the rank joined has moved to a new name. */
static bool is_lost(const struct recording *recording)
{
    return recording->is_gone && (!recording->is_member || recording->identity.is_starting ||
                                  recording->identity.rank_is_assumed);
}

static void drop_lost(struct folder *folder)
{
    recording_list kept = {0};
    names_free(&folder->stems);
    folder->stems = (struct names){0};
    VEC_EACH (recording, folder->recordings) {
        if (is_lost(*recording)) {
            recording_free(*recording);
            continue;
        }
        place_of(folder, (*recording)->path);
        VEC_PUSH(kept, *recording);
    }
    VEC_FREE(folder->recordings);
    folder->recordings = kept;
}

int folder_reader(void)
{
    int row = 0;
    while (!reader_at(row)->recognizes(text_of(RANK_FILE_MAGIC)))
        row++;
    return row;
}

static void sort_into_runs(const struct folder *folder, run_vec *runs)
{
    identified_file_vec files = {0};
    VEC_EACH (recording, folder->recordings) {
        struct file_identity copy = (*recording)->identity;
        if (!copy.job)
            continue;
        copy.job = xstrdup(copy.job);
        copy.launcher = xstrdup(copy.launcher);
        VEC_PUSH(files, (struct identified_file){
                            (*recording)->path, .kind = {folder_reader(), .match = FILE_RECOGNIZED},
                            .identity = copy});
    }
    runs_find(&files, runs, NULL);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE((*(struct recording *const *)a)->identity.rank,
                   (*(struct recording *const *)b)->identity.rank);
}

static void find_members(struct folder *folder, const struct run *run, string_vec *warnings)
{
    VEC_EACH (source, run->sources) {
        struct recording *member = folder->recordings.items[place_of(folder, source->path)];
        if (!member->follower) {
            member->follower = rank_follower_open(member->path, &folder->needs, folder->recent);
            rank_follower_poll(member->follower, warnings);
        }
        /* While it was set aside, its file may have gone, or have been replaced. */
        const struct file_identity *identity = rank_follower_identity(member->follower);
        if (identity && identity->rank == member->identity.rank &&
            identity->world_size == run->world_size)
            VEC_PUSH(folder->members, member);
    }
    VEC_SORT(folder->members, by_rank);
}

bool folder_choose_run(struct folder *folder, string_vec *warnings)
{
    run_vec runs = {0};
    drop_lost(folder);
    sort_into_runs(folder, &runs);
    folder->members.count = 0;
    if (runs.count && folder->recordings.count)
        find_members(folder, &VEC_LAST(runs), warnings);
    bool goes_on = false;
    VEC_EACH (member, folder->members)
        goes_on |= (*member)->is_member;
    VEC_EACH (recording, folder->recordings)
        (*recording)->is_member = false;
    VEC_EACH (member, folder->members) {
        (*member)->is_member = true;
        if (!goes_on)
            (*member)->cut = (*member)->long_cut = (*member)->counted = (*member)->progress = 0;
    }
    bool is_other = !goes_on && (folder->run || folder->members.count);
    if (is_other) {
        free(folder->run);
        folder->run = folder->members.count ? xstrdup(VEC_LAST(runs).name) : NULL;
        folder->world_size = folder->members.count ? VEC_LAST(runs).world_size : 0;
    }
    runs_free(&runs);
    return is_other;
}

/* Only its identity is needed, unless it turns out to be of the newest run after all. */
static void set_aside(struct recording *recording, int64_t now, int64_t recent)
{
    int64_t age = now - recording->grew_at;
    if (age > (rank_follower_has_ended(recording->follower) ? recent : FORSAKEN_AFTER)) {
        rank_follower_close(recording->follower);
        recording->follower = NULL;
    } else {
        rank_follower_forget(recording->follower, recording_time(recording) - recent);
    }
}

bool folder_poll(struct folder *folder, int64_t now, string_vec *warnings)
{
    folder->list_errno = list_files(folder, folder->path, 0, now);
    bool may_differ = false;
    VEC_EACH (each, folder->recordings) {
        struct recording *recording = *each;
        if (!recording->follower)
            continue;
        may_differ |= poll_recording(folder, recording, now, warnings);
        /* Also so that a folder of many old runs is never in memory at once. */
        if (!recording->is_member && recording->identity.job)
            set_aside(recording, now, folder->recent);
    }
    folder->was_polled = true;
    return may_differ;
}

void folder_free(struct folder *folder)
{
    VEC_EACH (recording, folder->recordings)
        recording_free(*recording);
    VEC_FREE(folder->recordings);
    VEC_FREE(folder->members);
    names_free(&folder->stems);
    free(folder->run);
}
