/* The series of a summary: its lists that grow with the run, such as calls, steps and kernels. A
 * long file is summarized in pieces, so that no process holds all of them. */
#pragma once

#include "base/intervals.h"

struct rank_summary;

/* The most that the series of all ranks take in a run that is analysed whole, or in one window of
 * a longer one. DDPTRACE_WINDOW_KB sets it. */
size_t series_window_size(void);

/* A reader sends a piece once the series that it holds take this much. */
size_t series_piece_size(void);

/* Takes a piece's series, and leaves them empty. */
struct piece_sink {
    void (*take)(void *context, const struct rank_summary *summary, struct rank_summary *piece);
    void *context;
};

/* The bytes that they take. */
size_t series_size(const struct rank_summary *summary);

/* Hands the series of `piece`, which may be `summary` itself, to the sink in the summary's needs.
 * They must be as summary_finish leaves them, with the final times, and with the groups, names and
 * frames of `summary`. Each item is in one piece only. Pieces come roughly in order of time, and
 * may overlap. What is left in `summary` when it is done counts as the last. */
void series_send(struct rank_summary *summary, struct rank_summary *piece);

/* Moves the series of `piece` to the ends of those of `summary`. Call series_sort afterwards. */
void series_move(struct rank_summary *summary, struct rank_summary *piece);

/* Adds copies of the items that overlap `span`; a call with no end counts by its start.
 * Call series_sort afterwards. */
void series_copy(struct rank_summary *summary, const struct rank_summary *piece,
                 struct interval span);

/* Puts each in its order, and joins intervals that touch. */
void series_sort(struct rank_summary *summary);

/* From the first start to the last end; INT64_MAX to INT64_MIN if they are empty. */
struct interval series_span(const struct rank_summary *summary);

/* Removes the items that were issued, or began, by then. */
void series_drop_until(struct rank_summary *summary, int64_t time);

/* Where the groups, names and frames of a rank's later file are in the rank's summary. All zeroes
 * leaves them as they are. */
struct series_ids {
    index_vec groups, names;
    uint32_t frames_before;
};

void series_renumber(struct rank_summary *piece, const struct series_ids *ids);
void series_ids_free(struct series_ids *ids);

/* Empties them, in a shallow copy of the summary that owns them. */
void series_forget(struct rank_summary *summary);
void series_free(struct rank_summary *summary);
