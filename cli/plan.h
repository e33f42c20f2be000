/* What the files of `pleat plan` share. */
#pragma once

#include "timeline.h"

/* The ways to split that are shown side by side; WAY_CHOSEN is --parallel's, or the fastest. */
enum { WAY_DATA, WAY_FILTER, WAY_SPATIAL, WAY_PIPELINE, WAY_CHOSEN, WAYS };
extern const char *const way_names[WAYS];

/* Scaling is shown for 1, 2, 4, ... 4,096 ranks. */
enum { DOUBLINGS = 13 };

typedef struct {
    const char *name;
    pleat_context *context;
    pleat_planner *planner;
    const pleat_planner_info *info;
    int64_t ranks, fast_memory, link_limit;
    bool rehearsed;
    pleat_step_estimate *ways[WAYS]; /* NULL where the model cannot be split so */
    pleat_error refusals[WAYS];
    pleat_timeline *timelines[WAYS]; /* likewise, and where they cannot be drawn */
    pleat_timeline *measured;        /* of the chosen split, if it has run on these very ranks */
    pleat_advice *advice;
    double ring_gbps, in_network_gbps;
    struct {
        double efficiency[WAYS]; /* NaN where there is no such split, or it does not fit */
        double ring_gbps, best_seconds;
        char best[48];
    } scaling[DOUBLINGS];
} model_plan;

/* plan_problem.c */
pleat_status plan_problem(const arguments *args, pleat_context *context,
                          const pleat_hardware *hardware, int64_t ranks, pleat_error *error);

/* plan_output.c */
typedef struct {
    char chars[32];
} figure_text;

/* Three digits and a power of 1000, as in "25.6 M" followed by the unit; "-" for a NaN. */
figure_text figure(double value, const char *unit);
figure_text duration(double seconds);
figure_text percentage(double share);
figure_text bit_rate(double gbps);
figure_text gain(const model_plan *plan, const pleat_advice *advice);
void print_model_plan(const model_plan *plan);

/* plan_json.c */
json_t *model_plan_json(const model_plan *plan);

/* plan_report.c */
pleat_status write_plan_report(const model_plan *plan, const char *path, pleat_error *error);
