/* The first record of a rank file: which rank of which job, and where it ran. */
#pragma once

#include "trace/format/rank_format.h"
#include "trace/reader.h"

struct rank_identity {
    int rank, world_size;
    bool rank_is_assumed;  /* taken from the launcher, so the process may be only a helper */
    bool is_starting;      /* the process has told no rank yet */
    int pid;               /* 0 if unknown */
    char *job;             /* equal for all ranks of a run */
    bool job_is_unique;    /* false if another run may have the same `job` */
    char *launcher;        /* equal for ranks that one `ddptrace record` served */
    char *host, *affinity; /* may be NULL */
    char *process;         /* as process_unique_id gives it; may be NULL */
};

bool rank_identity_parse(const struct record *record, struct rank_identity *identity);
void rank_identity_free(struct rank_identity *identity);

/* By that record alone, so with no hub and no end. */
bool rank_identity_of_file(const struct record *record, struct file_identity *file);

/* Reads only the start and the end of the file. */
bool rank_identity_read(const char *path, struct file_identity *file, struct error *error);
