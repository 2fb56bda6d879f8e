/* The constants that decide what `watch` tells, and when. docs/watch.md gives the method. */
#pragma once

#include "analysis/steps/thresholds.h"

/* Windows. Each holds steps that no earlier one has judged. */

/* Enough for the test of evidence to allow for noise that lasts. */
#define WINDOW_STEPS 12
/* While a large finding waits to be confirmed, or steps have become longer. */
#define HURRIED_STEPS 5
/* Steps that have become so many times longer are beyond any noise, and MIN_REPEATS of them do. */
#define CRAWL_FACTOR 3
/* Faster steps resemble their neighbours too much. */
#define SHORTEST_WINDOW (500 * MILLISECOND)
/* Stands in for steps where none can be inferred. */
#define WINDOW_COLLECTIVES 24
/* So many short windows are judged again as one, which shows small and rare faults. */
#define WINDOWS_IN_LONG 8

/* Confirming. One window in a hundred finds something by chance, and a day has up to 86,400. A
 * finding gets a point for each share of POINT_SHARE that it surely costs in a window, from 1 to
 * MOST_POINTS, and loses some where it is absent. So the largest take two windows in a row. */

#define POINT_SHARE 0.05
#define MOST_POINTS 3
#define POINTS_TO_CONFIRM 6
#define POINTS_LOST 2
/* A finding of the whole job is confirmed from this share on, and then stays down to MIN_GAIN.
 * Without the gap, one that is near MIN_GAIN would come and go. */
#define MIN_JOB_SHARE 0.05
/* Every job has jitter and pauses. They are news from this share on. */
#define MIN_NOISE_SHARE 0.1
/* It is cleared after so many short, or long, windows without it. */
#define SHORT_MISSES 8
#define LONG_MISSES 5
/* Each time that it comes back, those double, at most so often. */
#define MOST_DOUBLINGS 3
/* A slow rank becomes a stall, or the reverse, after so many long windows that say so. The one in
 * which it turns slow, or recovers, takes it for a stall. */
#define WINDOWS_TO_CHANGE_KIND 3
/* The verdict changes after so many windows that agree. */
#define VERDICT_WINDOWS 3

/* A slowdown: so many windows in a row are slower than the older half of the history by this share,
 * and by BURST_SIGMAS of its noise. */
#define SLOWDOWN_WINDOWS 8
#define SLOWDOWN_SHARE 0.1

/* Files. A recorder writes at least once a second. */

/* Beyond a slow copy or a busy file server. */
#define SILENT_AFTER (15 * SECOND)
/* Beyond NFS's attribute cache of 60 s. The other ranks are then judged without it. */
#define LEFT_OUT_AFTER (90 * SECOND)
/* A rank on another machine is then taken to be dead. */
#define DEAD_AFTER (600 * SECOND)

/* The most of one core that goes to judging steps, and again to looking at a wait. */
#define CPU_SHARE (1.0 / 3)
