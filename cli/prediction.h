/* The state of `pleat predict` on images or arrays, whose outputs are held in memory. */
#pragma once

#include "cli.h"

/* The images of one operand. With --raw, the arrays of as many operands as the model has inputs. */
typedef struct {
    const char *path;
    pleat_dataset *images;
    const pleat_tensor *tensors;
    int64_t count;
} input;

typedef struct {
    pleat_model *model;
    const pleat_model_info *info;
    pleat_predictor *predictor;
    input *inputs;
    int input_count;
    pleat_tensor *tensors;   /* with --raw, one for each operand */
    int64_t images, outputs; /* in all; values in the first output of one image */
    pleat_tensor *results;   /* by output, with no values if it is not wanted */
    pleat_tensor embeddings; /* the same */
    double *probabilities;   /* of one image */
    double seconds;          /* of running the network */
    bool by_windows;         /* which report for themselves */
} prediction;

/* predict_output.c: saves the outputs, and prints the classes or the JSON. */
pleat_status report_prediction(const arguments *args, const prediction *p, pleat_error *error);

/* predict_csv.c */
pleat_status save_prediction_csv(const char *path, const prediction *p, pleat_error *error);
