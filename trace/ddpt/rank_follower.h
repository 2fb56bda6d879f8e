/* Follows one rank's recording as it grows, through all its parts. Between calls it holds no open
 * file. Followers share nothing, so each may run on its own thread. Times are the rank's own. */
#pragma once

#include "base/process.h"
#include "trace/reader.h"

struct rank_follower;

/* `path` is any part of the recording; it may still be empty. Of what is there at the first poll,
 * only about the last `recent` is read, or as far back as the rank's last progress; 0 reads all. */
struct rank_follower *rank_follower_open(const char *path, const struct summary_needs *needs,
                                         int64_t recent);
void rank_follower_close(struct rank_follower *follower);

enum follow_result {
    FOLLOW_SAME,     /* no whole chunk is new */
    FOLLOW_GREW,     /* also if it was replaced, so the identity may be another */
    FOLLOW_GONE,     /* deleted, or renamed as its rank joined; what was read stays */
    FOLLOW_UNUSABLE, /* it is no rank file, or cannot be read; a later poll tries again */
};

/* Reads what is new. Each warning, of damage or from the recorder, is given once. */
enum follow_result rank_follower_poll(struct rank_follower *follower, string_vec *warnings);

/* NULL until it has been read. Valid until the next poll, which keeps `end` and `hub` current. */
const struct file_identity *rank_follower_identity(const struct rank_follower *follower);

/* Of the part that is being read. */
const char *rank_follower_path(const struct rank_follower *follower);

/* The rest need an identity. */

/* Of the last record. */
int64_t rank_follower_time(const struct rank_follower *follower);

/* Unless it reads all, it keeps only the last tens of thousands of calls. This is the time before
 * which it has dropped any; or 0. */
int64_t rank_follower_start(const struct rank_follower *follower);

/* Of the records that the recorder has lost so far. Each snapshot tells of them too. */
void rank_follower_warn_of_losses(const struct rank_follower *follower, string_vec *warnings);

/* Whether the recorder has closed the recording. */
bool rank_follower_has_ended(const struct rank_follower *follower);

/* Asks /proc. */
enum process_liveness rank_follower_liveness(const struct rank_follower *follower);

/* Fills `summary` as the reader would if the file ended here, with what ends before `since` left
 * out; 0 leaves out nothing. Counts, in it and in the warnings, are of all that has been read.
 * The caller frees it, and may change it. */
void rank_follower_snapshot(struct rank_follower *follower, int64_t since,
                            struct rank_summary *summary, string_vec *warnings);

/* No later snapshot will want what ends before `time`. Calls that are still open stay. */
void rank_follower_forget(struct rank_follower *follower, int64_t time);
