/* Image classifiers: create, train, evaluate, run, save. */
#ifndef PLEAT_MODEL_H
#define PLEAT_MODEL_H

#include <pleat/core.h>
#include <pleat/data.h>

/* A graph, its weights, its class names and its preprocessing. Threads may share a model as long
 * as none of them trains it. */
typedef struct pleat_model pleat_model;

typedef enum pleat_standardize {
    PLEAT_STANDARDIZE_CHANNEL = 0, /* by each channel's mean and deviation over the data set */
    PLEAT_STANDARDIZE_IMAGE = 1,   /* by each image's own mean and deviation */
    PLEAT_STANDARDIZE_NONE = 2
} pleat_standardize;

/* How a new model starts. A saved model keeps what it was saved with. */
typedef struct pleat_model_options {
    size_t size;
    const pleat_dataset *data; /* gives the input shape, classes and statistics; may be NULL */
    uint64_t seed;             /* of the initial weights */
    int64_t standardize;       /* a pleat_standardize */
} pleat_model_options;

PLEAT_API void pleat_model_options_init(pleat_model_options *options, size_t size);

/* The name of a built-in model, or NULL past the last one. */
PLEAT_API const char *pleat_builtin_model(int64_t index);

/* `source` is a built-in name, or the path of a model description or of a saved model. */
PLEAT_API pleat_status pleat_model_open(const char *source, const pleat_model_options *options,
                                        pleat_model **model, pleat_error *error);

/* A new model from the text of a description; docs/formats.md has the syntax. */
PLEAT_API pleat_status pleat_model_parse(const char *description,
                                         const pleat_model_options *options, pleat_model **model,
                                         pleat_error *error);

/* Writes one safetensors file. An older file at `path` survives any failure. */
PLEAT_API pleat_status pleat_model_save(const pleat_model *model, const char *path,
                                        pleat_error *error);
PLEAT_API void pleat_model_destroy(pleat_model *model);

/* Owned by the model. Later releases may add fields at the end. */
typedef struct pleat_model_info {
    int64_t input[3], output[3]; /* channels, height and width of one image */
    int64_t parameters;
    int64_t classes;
    const char *const *class_names;
    int64_t trained; /* 0 while the weights are still the random initial ones */
} pleat_model_info;

PLEAT_API const pleat_model_info *pleat_model_get_info(const pleat_model *model);

/* Finds out, before long work, whether the model takes these images and knows their classes. */
PLEAT_API pleat_status pleat_model_check_data(const pleat_model *model, const pleat_dataset *data,
                                              pleat_error *error);

/* The state of a training run. Later releases may add fields at the end. */
typedef struct pleat_progress {
    int64_t step, steps;   /* done, and in all */
    int64_t epoch, epochs; /* the current one, from 1, and in all */
    int64_t epoch_ended;   /* nonzero on the last step of an epoch, or of the run */
    int64_t images;        /* since the first step */
    double seconds;        /* since the first step */
    double loss;           /* mean over this epoch so far */
    double learning_rate;  /* of this step */
} pleat_progress;

/* SGD with momentum. The rate rises in a line to its peak, then falls to 0 along a cosine. */
typedef struct pleat_train_options {
    size_t size;
    int64_t epochs;
    int64_t steps; /* if not 0, the length of the run and of its schedule, in place of epochs */
    int64_t batch;
    double learning_rate; /* the peak */
    double momentum;
    double weight_decay;
    double warmup; /* share of the steps, from 0 to 1 */
    int64_t nesterov;
    uint64_t seed; /* of the shuffling */
    /* Called after every step. Return nonzero to end the run with PLEAT_ERROR_STOPPED. */
    int (*progress)(void *user, const pleat_progress *progress);
    void *user;
} pleat_train_options;

/* Fills in the recipe of `model`, or a general one if it is NULL. */
PLEAT_API void pleat_train_options_init(pleat_train_options *options, size_t size,
                                        const pleat_model *model);

/* Trains in place. A run that is stopped keeps its steps so far; a run that fails in any other way
 * leaves the model as it was. */
PLEAT_API pleat_status pleat_train(pleat_context *context, pleat_model *model,
                                   const pleat_dataset *data, const pleat_train_options *options,
                                   pleat_error *error);

/* Later releases may add fields at the end. */
typedef struct pleat_evaluation {
    int64_t samples, classes;
    double accuracy;    /* 0 to 1 */
    double loss;        /* mean cross-entropy */
    int64_t *confusion; /* counts, [true class][predicted class] */
} pleat_evaluation;

/* Labels match the model's classes by name. Free the result with pleat_free. */
PLEAT_API pleat_status pleat_evaluate(pleat_context *context, const pleat_model *model,
                                      const pleat_dataset *data, pleat_evaluation **evaluation,
                                      pleat_error *error);

/* A model with its memory and plans set up, ready to run many times on one thread of the caller.
 * The context and the model must outlive it, and the model must not be trained meanwhile. */
typedef struct pleat_predictor pleat_predictor;

/* `batch` is the number of images to plan for; longer inputs run a batch at a time. */
PLEAT_API pleat_status pleat_predictor_create(pleat_context *context, const pleat_model *model,
                                              int64_t batch, pleat_predictor **predictor,
                                              pleat_error *error);
PLEAT_API void pleat_predictor_destroy(pleat_predictor *predictor);

/* Preprocesses the images as in training, and writes the network's output, NCHW, to `logits`. */
PLEAT_API pleat_status pleat_predict(pleat_predictor *predictor, const pleat_dataset *images,
                                     float *logits, pleat_error *error);

/* The same for an NCHW tensor, which goes into the network as it is. */
PLEAT_API pleat_status pleat_predict_raw(pleat_predictor *predictor, const pleat_tensor *input,
                                         float *logits, pleat_error *error);

#endif
