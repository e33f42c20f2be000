/* One rank's *time line*: what it did in each slot of a step. Slots merge in pairs whenever the
 * step outgrows them, so a step of any length takes the same memory. */
#pragma once

#include <pleat/timeline.h>
#include <stdbool.h>

#include "base/error.h"

enum { TIMELINE_SLOTS = 512 };

/* {0} is empty. Times count from the start of the step. */
typedef struct {
    double seconds;      /* up to the end of the last activity */
    double slot_seconds; /* a power of two */
    float spent[TIMELINE_SLOTS][PLEAT_ACTIVITIES];
} timeline;

/* The activity took this share of the time from `from` to `to`. */
void timeline_add(timeline *line, pleat_activity activity, double from, double to, double share);

/* Merges slots until they are at least so long. */
void timeline_widen(timeline *line, double slot_seconds);

/* The public form, in one block. The caller fills in whose the rows are. */
pleat_status timeline_publish(timeline *lines, int64_t count, pleat_timeline **made,
                              pleat_timeline_row **rows, pleat_error *error);

/* A time line in the making, from the clock and a rank's running totals of traffic. */
typedef struct step_recorder {
    timeline line;
    const pleat_traffic *traffic; /* NULL between steps */
    pleat_traffic entered;        /* as much of it as the line has */
    pleat_activity doing;         /* whenever it is not sending or waiting */
    double began, marked, sending_since;
    int sends; /* on their way */
} step_recorder;

/* All of these take NULL, and do nothing outside a step. */
void recorder_begin(step_recorder *r, const pleat_traffic *traffic);
void recorder_end(step_recorder *r);

/* Enters the time since the last mark, and the traffic's growth as spread evenly over it. */
void recorder_mark(step_recorder *r);
void recorder_switch(step_recorder *r, pleat_activity doing);

/* A message of this rank's has set out (1), or is through (-1). */
void recorder_count_send(step_recorder *r, int change);
