/* The constants that decide a finding or a verdict. Shares are of a step. */
#pragma once

#include "base/numbers.h"

/* The test of evidence. */

/* The share of healthy jobs in which chance may pass for a fault. It is divided among all ranks,
 * measures and stretches of steps that are looked at. */
#define FALSE_ALARM_RATE 0.01
/* Fewer steps show no noise, and fewer bursts no habit. */
#define MIN_REPEATS 3
/* Equal GPUs, and equal cores, differ by this much however steady each is. */
#define MIN_DEVICE_NOISE 0.004
#define MIN_HOST_NOISE 0.01
/* A short trace cannot bound noise that lasts as long as it does. A lasting difference far above
 * this is worth fixing whatever it is called. */
#define MAX_LASTING_NOISE 0.05
/* How long noise lasts is itself uncertain, so it is taken to last this many standard errors longer
 * than it seems to. In fewer steps that would assume the worst, and blind the test. */
#define CAUTION 1.5
#define MIN_STEPS_FOR_CAUTION 9
/* A burst lies this many standard deviations out, which normal noise does in 1 of 30,000 steps. */
#define BURST_SIGMAS 4
/* Where ranks are late by turns, one of them stands out only if its share is less likely than this.
 */
#define MAX_CHANCE_OF_TURNS 0.05
/* In a trace too short for any test, a rank that alone is this late, again and again, is named. */
#define PLAIN_EXCESS 0.2
/* The share of the steps in which a rank is late if it is so throughout. Records get lost, and a
 * peer's pause hides a step. */
#define NEARLY_ALWAYS 0.8
/* One pause is a rank's own if no peer has one this many times shorter. */
#define LONE_PAUSE_FACTOR 4

/* The yardstick. */

/* Runs of one job differ by about this much, so a smaller gain could not be confirmed. */
#define MIN_GAIN 0.02
/* A long run's gain is the sum of its windows', some of which lie below the mean. */
#define MIN_GAIN_IN_WINDOW (MIN_GAIN / 4)
/* A rank or link that the windows blame this many times less than the worst is not listed. */
#define MINOR_PART 4
/* For a rank that is not seen to be late among its own peers: one that a worse rank hides, or a
 * stage, since the first loads data and the last computes the loss. */
#define MIN_CLEAR_GAIN 0.035
/* A rank that waits runs slower, with cold caches or in waits that no trace shows. Where that may
 * be all, a hidden rank is named only from this gain on. */
#define MIN_GAIN_OF_WAITING_RANK 0.1
/* A kernel that waits in a collective holds SMs, which can cost the others up to this share. */
#define MAX_COST_OF_OVERLAP 0.5
/* Stages that differ by this share of their work are not the even ones of a pipeline's bubble. */
#define UNEVEN_STAGES 0.1
/* What the replay cannot know, as shares of the step and of the gain. ByteDance reports a median
 * error of 1.3% of a step for a replay of this kind. */
#define MODEL_ERROR_OF_STEP 0.005
#define MODEL_ERROR_OF_GAIN 0.05
/* With no edit, the replay must give back the judged time this closely to be believed. */
#define MAX_REPLAY_ERROR 0.05

/* Where the time goes. */

/* A place in the code is named if it holds this much of the excess, beyond its usual share. Two
 * equal causes must not hide each other. */
#define MIN_PLACE_SHARE (1.0 / 3)
/* What holds this much of a usual step is the training loop itself. */
#define WHOLE_LOOP_SHARE 0.98
/* With nothing to compare, fewer samples do not tell the busiest line from the next. */
#define MIN_PLACE_SAMPLES 8
/* With fewer, a place may have stood out unseen. */
#define SAMPLES_TO_SHOW_SPREAD 20
/* Workers that fetch for this share of their time limit their loader. They idle between epochs. */
#define SATURATED_WORKERS 0.7
/* Peers' workers that are this nearly as busy would limit the job next. */
#define EQUALLY_BUSY_WORKERS 0.9
/* A load on the machine explains an excess from the first share of it on, and is ruled out below
 * the second. */
#define EXPLAINING_SHARE 0.5
#define RULED_OUT_SHARE 0.2
/* Code that only the late side runs is the cause from this share on, however busy the machine. */
#define EXTRA_CODE_SHARE 0.75
/* Collections that the interpreter starts fall in many lines; a few may fall in one by chance. */
#define COLLECTING_LINE_SHARE 0.9
#define MIN_COLLECTIONS_AT_LINE 5
/* The recorder reads the counters at least this often. */
#define HOST_READING_GAP (400 * MILLISECOND)
/* Waits for I/O are sampled with each reading, so a shorter excess may hold none by chance. */
#define MIN_TIME_FOR_IO_WAIT (4 * HOST_READING_GAP)
/* A seek of a disk, or a round trip to a busy file server. */
#define SLOWEST_MAJOR_FAULT (10 * MILLISECOND)
/* With fewer, TCP is not what carries the job's data. */
#define MIN_TCP_SEGMENTS 1000
/* Shares of the segments. A busy host acknowledges late, and so has some sent again that were not
 * lost. */
#define HARMFUL_RETRANSMITS 0.01
#define HARMLESS_RETRANSMITS 0.001

/* Limits that scripts rely on, in `verdict`, `stall` and `slow_groups`. */

#define ROTATING_SHARE 0.05 /* of the time, in exposed waits */
#define TRANSFER_SHARE 0.20 /* of the time, in exposed transfers */
#define SHORTEST_STALL SECOND
#define STALL_STEPS 10        /* usual steps */
#define STALL_SHARE 0.05      /* of the judged time */
#define SLOW_GROUP_FACTOR 1.5 /* times its siblings' transfers */
#define SLOW_GROUP_SHARE 0.01 /* of the judged time, in what it takes beyond them */
