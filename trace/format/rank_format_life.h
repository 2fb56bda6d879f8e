/* The fields of the records of how a rank joins others, and how it fails. The rules of
 * rank_format.h hold. */
#pragma once

#include "trace/format/rank_format.h"

enum setup_kind {
    SETUP_NONE,
    SETUP_JOIN, /* init_process_group or MPI_Init */
    SETUP_GROUP /* making a process group or communicator */
};

/* The entry of a call that brings ranks together. Its text is the members, as "0-3,8"; empty if
 * they are all ranks of the job, or unknown. */
enum {
    SETUP_CALL, /* unique in the file; ties the end to the entry */
    SETUP_KIND,
    SETUP_KEY,  /* a rank's nth call with one key meets the nth of the other members */
    SETUP_SIZE, /* how many must take part; 0 if unknown */
    SETUP_FIELDS,
    /* The recorder adds that n, from 1, since it may drop old calls. 0 if it did not count. */
    SETUP_ORDINAL = SETUP_FIELDS,
    COUNTED_SETUP_FIELDS
};
enum {
    SETUP_END_CALL,
    SETUP_END_FAILED,
    SETUP_END_FIELDS
};

/* RECORD_EXCEPTION has only text, in pieces that each end in a zero byte: the type, the message,
 * and then the file, function and line of each frame, outermost first. */
#define LONGEST_EXCEPTION 24000
