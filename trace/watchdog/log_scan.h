/* Goes through a log for known phrases. They are found anywhere in a line, since every launcher and
 * collector adds a prefix of its own, and the lines of several ranks run into each other. */
#pragma once

#include "trace/text/log_lines.h"
#include "trace/watchdog/log_facts.h"
#include "trace/watchdog/pattern.h"

/* Lines that belong together, from one label. */
struct open_block {
    enum {
        BLOCK_NONE,
        BLOCK_TRACEBACK,
        BLOCK_AFTER_TRACEBACK, /* if its writer goes on, the exception was caught */
        BLOCK_CALL_STACK,
    } kind;
    struct log_fact fact;
    size_t column; /* how long the prefix of its lines is, after their labels */
    size_t strays; /* lines that were not of it */
    size_t number; /* of its fact, counting the dropped ones */
    VEC(struct frame) frames;
    struct log_fact exit; /* the entry of torchrun's summary that is being read */
};

struct log_scan {
    struct log_file *file;
    struct log_lines lines;
    int task_of_file; /* by its name, or -1 */

    struct text line, body; /* the body follows the labels */
    struct text rest;       /* after the phrase */
    const char *phrase;     /* where that begins */
    struct log_fact labels; /* `rank`, `task` and `local` */
    bool has_labels, has_opened_block;
    struct log_fact heading; /* what the start of a message has said of its writer */
    struct interval stamp;   /* the line's time, and the start of a wait that it tells of */

    struct names frame_keys, block_keys, reports;
    VEC(struct open_block) blocks;
    size_t open_blocks;
    size_t untimed; /* the first fact that still waits for a line with a time */
    size_t dropped, listed, cut_lines, first_cut_line;
    int highest_rank, largest_size; /* since the last failure */
    int highest_task;
    bool has_failure, line_is_open;
};

struct phrase {
    const char *pattern; /* its first four bytes are literal */
    void (*take)(struct log_scan *scan, const struct captures *found);
};

/* Each ends with a row of zeroes. */
extern const struct phrase torch_phrases[], launcher_phrases[], traceback_phrases[];

/* Free the file even after a failure. */
bool log_scan_file(const char *path, struct log_file *file, string_vec *warnings,
                   struct error *error);
bool log_scan_finds_failure(const char *path);

/* For the phrases. */

/* A fact by the line's writer, with what its heading has said. That is then forgotten. */
struct log_fact log_scan_begin(struct log_scan *scan, enum fact_kind kind);
void log_scan_add(struct log_scan *scan, struct log_fact fact);
/* Adds the fact for each rank of a list such as "0-3, 8", which goes in `*field` of it. */
void log_scan_add_each(struct log_scan *scan, struct text list, struct log_fact *fact, int *field);
uint32_t log_scan_name(struct log_scan *scan, struct text name);
void log_scan_set_time(struct log_scan *scan, const int64_t month_day_and_time[5]);
void log_scan_note_rank(struct log_scan *scan, int rank);
void log_scan_note_cut(struct log_scan *scan);
/* That of the line's rank if it has one, or else of its other labels. Valid until the next call. */
struct open_block *log_scan_block(struct log_scan *scan, bool with_rank);

/* Gives the line to the block that its writer has open. In traceback_lines.c. */
void log_scan_continue_block(struct log_scan *scan);
void log_scan_close_block(struct log_scan *scan, struct open_block *block);

static inline int rank_or_none(int64_t number)
{
    return number >= 0 && number < MAX_LOG_RANKS ? (int)number : -1;
}

static inline int64_t from_milliseconds(int64_t count)
{
    return count >= 0 && count < 100 * 86400 * INT64_C(1000) ? count * MILLISECOND : UNKNOWN;
}
