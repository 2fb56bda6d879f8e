/* Appends records to a rank's file. A write that fails costs its records, which are counted. */
#pragma once

#include <sys/types.h>

#include "collector/recorder/carried_state.h"
#include "collector/recorder/kept_definitions.h"
#include "collector/recorder/step_history.h"

struct disk_limit {
    int64_t bytes;
    bool drops_oldest; /* by writing parts, each a whole rank file, and deleting the first */
};

struct part {
    char *path;
    off_t size;
};

struct rank_writer {
    char *path; /* of the part being written */
    int file;
    off_t size, reserved;
    off_t last_definitions; /* where their last chunk after the head starts; or 0 */
    struct disk_limit limit;
    struct chunk_builder definitions, events;
    octet_vec packed;
    int64_t unreported[LOSS_REASON_COUNT]; /* lost, and not yet said so in the file */
    int64_t lost[LOSS_REASON_COUNT];
    int write_errno;    /* of the last failure */
    char *deleted_path; /* of a part that was gone when the next began; until the owner takes it */

    /* What each part starts with. */
    struct record identity;
    struct kept_definitions kept;
    struct carried_state carried;
    struct step_history history;

    char *stem;
    off_t head_size;
    int64_t next_part_attempt;   /* after one that failed */
    VEC(struct part) full_parts; /* oldest first */
};

/* Creates "<stem>.ddpt", or "<stem>-2.ddpt" and so on if that exists, and the folder if that is
 * gone. Sets errno on failure. */
bool rank_writer_open(struct rank_writer *writer, const char *stem, struct disk_limit limit,
                      const struct record *identity);

/* Moves what is written to a new file, under another identity. If it fails, nothing has changed. */
bool rank_writer_relabel(struct rank_writer *writer, const char *stem, const char *identity);

void rank_writer_add(struct rank_writer *writer, const struct record *record);
void rank_writer_lose(struct rank_writer *writer, enum loss_reason reason, int64_t count);
void rank_writer_flush(struct rank_writer *writer, int64_t now);

/* Goes on in a new file, which opens by itself. If that cannot be written, in the old one. */
bool rank_writer_start_part(struct rank_writer *writer, int64_t now);

/* Does so if the part being written has lost its name. False if it is still without one. */
bool rank_writer_replace_deleted(struct rank_writer *writer, int64_t now);

/* Writes `last`, and the count of losses, into room that was kept for them. Keeps `path`, which
 * the caller frees, and the counts. */
void rank_writer_close(struct rank_writer *writer, const struct record *last);

/* Deletes all that was written. */
void rank_writer_discard(struct rank_writer *writer);
