/* What each rank does in the course of one training step. */
#ifndef PLEAT_TIMELINE_H
#define PLEAT_TIMELINE_H

#include <pleat/core.h>

/* At any moment a rank does one of the first six, of which the first four are computing. */
typedef enum pleat_activity {
    PLEAT_ACTIVITY_FORWARD = 0,
    PLEAT_ACTIVITY_BACKWARD = 1,
    PLEAT_ACTIVITY_WEIGHTS = 2,   /* weight gradients that a pipeline has put off */
    PLEAT_ACTIVITY_OTHER = 3,     /* taking the batch, and the update */
    PLEAT_ACTIVITY_SENDING = 4,   /* packing and moving messages, in either direction */
    PLEAT_ACTIVITY_WAITING = 5,   /* with nothing to do until a message is through */
    PLEAT_ACTIVITY_IN_FLIGHT = 6, /* beside any of those: a message of its own is on its way */
    PLEAT_ACTIVITIES = 7
} pleat_activity;

typedef struct pleat_timeline_row {
    int64_t rank;
    int64_t ranks; /* that the row stands for: 1 if it is measured, and a stage's if planned */
    double seconds[PLEAT_ACTIVITIES];
    const float *shares; /* [slot][activity], each from 0 to 1 */
} pleat_timeline_row;

/* The step is cut into a few hundred equal *slots*. Later releases may add fields at the end. */
typedef struct pleat_timeline {
    double seconds; /* of the step */
    int64_t slots;
    double slot_seconds;
    int64_t row_count;
    const pleat_timeline_row *rows;
} pleat_timeline;

/* Of more ranks than this, the rows are evenly spaced ones. */
#define PLEAT_TIMELINE_MAX_ROWS 256

/* The latest training step that had a full batch, on a context of several ranks. With GPUs it shows
 * the hosts, which only queue the work. Collective, and all ranks get the same. Free it with
 * pleat_free. */
PLEAT_API pleat_status pleat_context_timeline(pleat_context *context, pleat_timeline **timeline,
                                              pleat_error *error);

#endif
