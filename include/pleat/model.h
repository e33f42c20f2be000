/* Networks and their weights: create, save, export. */
#ifndef PLEAT_MODEL_H
#define PLEAT_MODEL_H

#include <pleat/core.h>
#include <pleat/data.h>

/* A graph, its weights, its class names and its preprocessing, and the state of the run that is
 * training it. Threads may share a model as long as none of them trains it. */
typedef struct pleat_model pleat_model;

typedef enum pleat_standardize {
    /* As the weights were trained, else as is usual for the built-in model, else by channel. */
    PLEAT_STANDARDIZE_DEFAULT = 0,
    PLEAT_STANDARDIZE_CHANNEL = 1, /* by each channel's mean and deviation over the data set */
    PLEAT_STANDARDIZE_IMAGE = 2,   /* by each image's own mean and deviation */
    PLEAT_STANDARDIZE_NONE = 3,
    PLEAT_STANDARDIZE_IMAGENET = 4 /* by ImageNet's statistics, after its resize and crop */
} pleat_standardize;

/* How real numbers are held in a file or a message. */
typedef enum pleat_dtype {
    PLEAT_DTYPE_DEFAULT = 0, /* fp32, unless the field says otherwise */
    PLEAT_DTYPE_FP32 = 1,
    PLEAT_DTYPE_BF16 = 2, /* the range of fp32, with 8 bits of precision */
    PLEAT_DTYPE_FP16 = 3  /* 11 bits, up to 65504 */
} pleat_dtype;

typedef struct pleat_model_options {
    size_t size;
    const pleat_dataset *data; /* gives the input shape, classes and statistics; may be NULL */
    uint64_t seed;             /* of the initial weights */
    int64_t standardize;       /* a pleat_standardize */
    int64_t input[3];          /* channels, height and width; a 0 leaves it to the model or data */
    int64_t usual_input[3];    /* the same, but only for a source that leaves its input open */
    /* A safetensors or ONNX file to start from, matched by name. If it does not say how to prepare
     * images, timm's config.json beside it does. */
    const char *weights;
    /* Nonzero: trained weights get a new last layer if the data have other classes. */
    int64_t fine_tune;
    /* If this file exists, the model is read from it with the state of its run, so that
     * pleat_train goes on from there. It must hold the same network. */
    const char *checkpoint;
    /* How the context's ranks share the work, as in "data=2,spatial=2", or "auto", which
     * measures them and asks the planner. A rank holds only its own share of a model with a filter,
     * spatial or pipeline split. NULL shares out the images, unless a batch has fewer than there
     * are ranks.
     */
    const char *parallel;
    int64_t batch; /* that the split is chosen for; 0 for the recipe's */
    /* A pleat_dtype, also only for choosing the split; by default the recipe's. It is the field of
     * this name in pleat_train_options that sets how gradients travel. */
    int64_t gradient_dtype;
    /* Channels, height and width of the images that are to be run. An ONNX network that leaves its
     * size open and gives a feature map takes them, so that no image is scaled. */
    int64_t image_size[3];
    int64_t input_depth; /* goes with `input`, for a volume */
    /* Arrays like those that are to be run, one for each of the first `example_count` inputs. Only
     * their shapes are read: they settle the sizes that an ONNX file leaves open. */
    const pleat_tensor *examples;
    int64_t example_count;
    /* A pleat_task. By default it is the data's, else the model's own; `unet` segments. */
    int64_t task;
    /* Depth, height and width of the network's input, for the tasks on scans. With a depth of 0 it
     * is 2-D, and takes volumes slice by slice. A width alone is for every axis. Zeros leave the
     * patch to the model or the data. */
    int64_t patch[3];
    int64_t width; /* channels of the first level of `unet`; 0 for the usual */
    /* Nonzero: a network with no task gets the one on scans that its layers suggest, or is refused.
     */
    int64_t for_scans;
    /* As in pleat_train_options, for choosing the split and cutting a pipeline's stages. With 0, a
     * pipeline's recipe gets enough micro-batches to keep its stages busy. */
    int64_t micro_batches;
    const char *freeze;
    int64_t loss; /* a pleat_loss, only for choosing the split; by default the recipe's */
    /* A pleat_axis_order of <pleat/windows.h>: how a network that has no stored preparation takes
     * the axes of scans. The model keeps it. */
    int64_t axis_order;
} pleat_model_options;

PLEAT_API void pleat_model_options_init(pleat_model_options *options, size_t size);

/* The name of a built-in model, or NULL past the last one. */
PLEAT_API const char *pleat_model_builtin_name(int64_t index);

/* `source` is a built-in name, or the path of a model description, a saved model or an ONNX file.
 * Notices say what was loaded. */
PLEAT_API pleat_status pleat_model_open(pleat_context *context, const char *source,
                                        const pleat_model_options *options, pleat_model **model,
                                        pleat_error *error);

/* The same from the text of a description; docs/formats.md has the syntax. */
PLEAT_API pleat_status pleat_model_parse(pleat_context *context, const char *description,
                                         const pleat_model_options *options, pleat_model **model,
                                         pleat_error *error);

typedef struct pleat_save_options {
    size_t size;
    /* A pleat_dtype. A file in 16 bits is never a checkpoint. Its weights are rounded to nearest
     * even, and one that is too large for the type fails with PLEAT_ERROR_DATA. */
    int64_t dtype;
    /* Nonzero, for ONNX only: the graph takes pixels of 0 to 255, and scales them as in training.
     */
    int64_t preprocess;
    /* Nonzero, not for ONNX: fail with PLEAT_ERROR_IO rather than replace a file. */
    int64_t keep_existing;
} pleat_save_options;

PLEAT_API void pleat_save_options_init(pleat_save_options *options, size_t size);

/* Writes one safetensors file, which is also a checkpoint if the model has been trained since it
 * was opened. An older file at `path` survives any failure. */
PLEAT_API pleat_status pleat_model_save(pleat_context *context, const pleat_model *model,
                                        const char *path, const pleat_save_options *options,
                                        pleat_error *error);

/* Writes the network and its weights as ONNX, in fp32 only; docs/onnx.md describes the file. */
PLEAT_API pleat_status pleat_model_export_onnx(pleat_context *context, const pleat_model *model,
                                               const char *path, const pleat_save_options *options,
                                               pleat_error *error);

/* What another runtime must do to an image for the graph that these options export, in words, with
 * a step on each line. Free the text with pleat_free. */
PLEAT_API pleat_status pleat_model_describe_input(const pleat_model *model,
                                                  const pleat_save_options *options, char **text,
                                                  pleat_error *error);

PLEAT_API void pleat_model_destroy(pleat_model *model);

/* How logits become probabilities. A network's last sigmoid over classes is left off its logits. */
typedef enum pleat_output_kind {
    PLEAT_OUTPUT_SOFTMAX = 0, /* an image has one of the classes */
    PLEAT_OUTPUT_SIGMOID = 1, /* after a last sigmoid, or for a single output: each stands alone */
    /* The network averages, adds or scales its sigmoids, so its "logits" are the probabilities. */
    PLEAT_OUTPUT_PROBABILITIES = 2
} pleat_output_kind;

/* An input or an output, as pleat_predict_tensors takes or gives it. */
typedef struct pleat_model_end {
    const char *name;
    int64_t rank, shape[PLEAT_MAX_RANK]; /* of an array that holds one sample */
    int64_t values;                      /* the product of those sizes */
    int64_t has_batch;     /* nonzero: the first axis counts samples, and may have any size */
    int64_t channels_last; /* nonzero: the order is N[D]HWC, as in Keras */
} pleat_model_end;

/* Owned by the model. Later releases may add fields at the end. */
typedef struct pleat_model_info {
    int64_t input[3], output[3]; /* channels, height and width of the first input and output */
    int64_t output_rank;         /* of a batch: 2 for NxC, 4 for NCHW, and 3 or 5 in 1-D or 3-D */
    int64_t parameters;
    int64_t classes;
    const char *const *class_names;
    int64_t trained;      /* 0 while the weights are still the random initial ones */
    uint64_t trained_on;  /* the source_id of the data of its last run, or 0 */
    int64_t step;         /* that its run has reached; 0 if it holds none */
    double loss;          /* the mean over that run's latest epoch */
    const char *parallel; /* the split, spelled as in the options */
    int64_t output_kind;  /* a pleat_output_kind */
    /* The classes that training and evaluation tell apart. They are class_names, except that a
     * single output has two: first that of a low logit, and then its own. */
    int64_t labels;
    const char *const *label_names;
    /* Every file that was read to open it, side files and timm's config.json included. */
    int64_t files;
    const char *const *file_paths;
    int64_t free_size; /* nonzero if its source leaves a size of the input open */
    /* The peak rate and the decay that suit it under each pleat_optimizer. Its recipe has SGD;
     * trained weights fine-tune better with AdamW, which `pleat train` takes for them. */
    double learning_rates[2], weight_decays[2];
    int64_t input_depth, output_depth; /* they go with `input` and `output`; 1 but for a volume */
    int64_t input_count, output_count;
    const pleat_model_end *inputs, *outputs;
    /* A pleat_task; PLEAT_TASK_AUTO for a network that gives a feature map and does not say why.
     * For the tasks on scans the input is the patch, and `classes` is 0. A segmenter's classes are
     * its `labels`, with the background first. With several labels or numbers for an image, each
     * output is one of the `classes`. */
    int64_t task;
    /* What scans are brought to: mm along D, H and W, or 0; nibabel's name, or empty. */
    double spacing[3];
    char orientation[4];
    const int32_t *label_values; /* [labels] as masks store them; NULL but for a segmenter */
    int64_t upscale[3];          /* for the tasks on scans: the output's size over the input's */
    /* Of its run: the epoch with the best held-out score, or 0; and the step whose weights a save
     * holds. */
    int64_t best_epoch, kept_step;
    int64_t gain_epoch; /* the last that raised that score; a later best one only tied it */
} pleat_model_info;

PLEAT_API const pleat_model_info *pleat_model_get_info(const pleat_model *model);

/* Turns one image's logits into the probability of each of the info->classes. The numbers of a
 * regression stay as they are. */
PLEAT_API void pleat_model_probabilities(const pleat_model *model, const float *logits,
                                         double *probabilities);

/* Gives each output a new name; there must be as many as info->classes, or as info->labels. */
PLEAT_API pleat_status pleat_model_name_classes(pleat_model *model, const char *const *names,
                                                int64_t count, pleat_error *error);

/* The same from a text file with a name on each line. */
PLEAT_API pleat_status pleat_model_load_class_names(pleat_model *model, const char *path,
                                                    pleat_error *error);

/* Finds out, before long work, whether the model takes these images and knows their classes. */
PLEAT_API pleat_status pleat_model_check_data(const pleat_model *model, const pleat_dataset *data,
                                              pleat_error *error);

/* A network that is built a layer at a time. */
typedef struct pleat_network pleat_network;

PLEAT_API pleat_status pleat_network_create(int64_t channels, int64_t height, int64_t width,
                                            pleat_network **network, pleat_error *error);
PLEAT_API pleat_status pleat_network_create_3d(int64_t channels, int64_t depth, int64_t height,
                                               int64_t width, pleat_network **network,
                                               pleat_error *error);
PLEAT_API void pleat_network_destroy(pleat_network *network);

/* Appends a layer, given as a line of a description with printf's conversions, as in
 * pleat_network_add(network, &error, "conv filters=%d kernel=3", 64). The line may also be a
 * further `input`, or an `output`. A failure adds nothing. */
PLEAT_API pleat_status pleat_network_add(pleat_network *network, pleat_error *error,
                                         const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The name of the last layer, for a later `from=`, valid as long as the network. `shape`, which may
 * be NULL, gets its channels, height and width. */
PLEAT_API const char *pleat_network_last(const pleat_network *network, int64_t shape[3]);

PLEAT_API pleat_status pleat_model_from_network(pleat_context *context,
                                                const pleat_network *network,
                                                const pleat_model_options *options,
                                                pleat_model **model, pleat_error *error);

#endif
