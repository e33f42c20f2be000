/* Each job runs once for each allocation that it makes, with that one refused. It must then fail
 * with PLEAT_ERROR_MEMORY or give its usual result, and must leave no memory and no file behind. */
#pragma once

#include "support.h"

/* What a job makes. It is all destroyed afterwards, however far the job got. */
typedef struct {
    pleat_context *context;
    pleat_conv_plan *plans[4];
    pleat_dataset *data;
    pleat_network *network;
    pleat_model *model;
    pleat_predictor *predictor;
    pleat_filter_bank *bank;
    pleat_planner *planner;
    pleat_evaluation *score;
    pleat_step_estimate *estimates[2];
    pleat_conv_traffic *traffic;
    pleat_tensor tensor;
    void *workspace;
    double digest; /* of its results */
} made_things;

typedef pleat_status job(made_things *made, const char *what, pleat_error *error);

/* Of the context that each job is given. A test starts with one thread. */
extern pleat_context_options context_options;

/* Prints each fault, and fails the test at its end if there was one. `what` is passed to the job.
 */
void refuse_each(job *run, const char *what);

void destroy(made_things *made);
void digest_floats(made_things *made, const float *values, int64_t count);
void digest_text(made_things *made, const char *text);

int reset_options(void **state);
int check_faults(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, reset_options, check_faults)
