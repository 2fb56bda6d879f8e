/* Finds the recordings in a folder by listing it, follows them, and picks the newest run. */
#pragma once

#include "base/names.h"
#include "trace/ddpt/rank_follower.h"

/* One rank's row of files. Times are the rank's own, but for `grew_at`. */
struct recording {
    char *path;
    struct rank_follower *follower; /* NULL while it has ended and is of an older run */
    struct file_identity identity;  /* `job` is NULL until it has been read */
    int64_t grew_at;                /* on the watcher's clock */
    bool is_gone, is_member;

    /* Where the watcher stands in it. Zeroes before the first look. */
    int64_t cut, long_cut; /* the starts of the next short and long windows */
    int64_t counted;       /* waits are in the totals up to here */
    int64_t progress;      /* the last that a look has seen */
    bool is_dead;          /* with no end record */
};
typedef VEC(struct recording *) recording_list;

struct folder {
    const char *path;
    struct summary_needs needs;
    int64_t recent; /* how much is read of what a file already holds */

    recording_list recordings;
    struct names stems; /* of their paths, in the same order */
    bool was_polled;
    int list_errno; /* of the last listing */

    char *run; /* NULL if there is none yet */
    int world_size;
    recording_list members; /* of that run, by rank */
};

/* Reads what is new. Returns whether the files may now make other runs. */
bool folder_poll(struct folder *folder, int64_t now, string_vec *warnings);

/* Call it after such a poll. Returns whether the newest run is another than before. */
bool folder_choose_run(struct folder *folder, string_vec *warnings);

void folder_free(struct folder *folder);

/* The row of the reader of rank files. */
int folder_reader(void);

static inline int64_t recording_time(const struct recording *recording)
{
    return rank_follower_time(recording->follower);
}

static inline bool recording_is_over(const struct recording *recording)
{
    return recording->is_dead || rank_follower_has_ended(recording->follower);
}
