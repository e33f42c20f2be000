/* Training, evaluating and running models. */
#ifndef PLEAT_TRAIN_H
#define PLEAT_TRAIN_H

#include <pleat/model.h>

/* Where the time went since the start: a list in the order of the network, from the reading of its
 * input to, in training, the optimizer. Later releases may add fields at the end. */
typedef struct pleat_layer_time {
    const struct pleat_layer_time *next;
    const char *name;
    const char *kind;     /* with what was fused into it, as in "batchnorm+add+relu" */
    const char *algos[3]; /* of a convolution, by pleat_pass; NULL for a pass that is not run */
    double forward_seconds, backward_seconds; /* NaN on a GPU, unless the context is verbose */
} pleat_layer_time;

/* The state of a training run. Later releases may add fields at the end. */
typedef struct pleat_progress {
    int64_t step, steps;             /* done, and in all */
    int64_t first_step;              /* done before this call of pleat_train */
    int64_t epoch, epochs;           /* the current one, from 1, and in all */
    int64_t epoch_ended;             /* nonzero on the last step of an epoch, or of the run */
    int64_t images;                  /* in this call */
    double seconds;                  /* of this call's steps, without the time in callbacks */
    double loss;                     /* mean over this epoch so far */
    double step_loss, learning_rate; /* of this step */
    const pleat_layer_time *layers;  /* this rank's own; valid during the callback */
    /* In this call's steps: the bytes of tensors that all ranks sent, and a rank's mean seconds. */
    pleat_traffic traffic;
    /* What the activations, their gradients and the workspaces of one rank take. */
    int64_t activation_bytes;
    const struct pleat_evaluation *score; /* that the options' `score` has just given, or NULL */
    int64_t out_of_patience;              /* nonzero: the run ends with this step for that reason */
} pleat_progress;

typedef enum pleat_optimizer { PLEAT_SGD = 0, PLEAT_ADAMW = 1 } pleat_optimizer;

/* After the warm-up, the rate falls to 0 along a cosine, or stays. */
typedef enum pleat_schedule {
    PLEAT_SCHEDULE_COSINE = 0,
    PLEAT_SCHEDULE_CONSTANT = 1
} pleat_schedule;

/* Of the tasks on scans. A loss with Dice is the cross-entropy, plus 1 less the mean soft Dice of
 * the foreground classes. */
typedef enum pleat_loss {
    PLEAT_LOSS_DEFAULT = 0,    /* the model's recipe's */
    PLEAT_LOSS_DICE = 1,       /* of each patch */
    PLEAT_LOSS_BATCH_DICE = 2, /* of all the patches of a micro-batch together */
    PLEAT_LOSS_CROSS_ENTROPY = 3,
    PLEAT_LOSS_L1 = 4, /* these two are for PLEAT_TASK_IMAGE */
    PLEAT_LOSS_L2 = 5
} pleat_loss;

typedef enum pleat_class_weights {
    PLEAT_WEIGHTS_NONE = 0,
    /* Every class adds as much to the training loss, as in scikit-learn. With several labels for an
     * image, so do the images that have a label and those that lack it. */
    PLEAT_WEIGHTS_BALANCED = 1
} pleat_class_weights;

/* The formulas are PyTorch's. */
typedef struct pleat_train_options {
    size_t size;
    int64_t epochs;
    int64_t steps; /* if not 0, the length of the run and of its schedule, in place of epochs */
    int64_t batch;
    int64_t optimizer;    /* a pleat_optimizer */
    double learning_rate; /* the peak */
    double momentum;      /* of SGD, or AdamW's first beta */
    int64_t nesterov;
    double beta2, epsilon; /* of AdamW */
    double weight_decay;
    int64_t schedule; /* a pleat_schedule */
    double warmup;    /* share of the steps, from 0 to 1, in which the rate rises in a line */
    double label_smoothing;
    double clip_norm; /* the most that the gradient's L2 norm may be; 0 for no limit */
    int64_t augment;  /* a set of pleat_augment */
    uint64_t seed;    /* of the shuffling, augmentation and dropout */
    /* Tensors that stay as they are: shell patterns such as "conv1,bn1,layer[12]", each matched
     * with a tensor's name and with its parts up to any dot. The last match decides, and one that
     * starts with '!' trains. May be NULL. */
    const char *freeze;
    /* Nonzero: go on with the run that the model holds, if it holds one. */
    int64_t resume;
    /* Called after every step; it may save or evaluate the model. Return nonzero, on any rank, to
     * end the run with PLEAT_ERROR_STOPPED. */
    int (*progress)(void *user, const pleat_progress *progress);
    void *user;
    /* Nonzero: under a data split, batch norm takes its statistics from each rank's own images.
     * That saves two small messages a layer, but the result then depends on the split. */
    int64_t local_batchnorm;
    int64_t no_overlap; /* nonzero: gradients are summed only after the backward pass */
    /* A pleat_dtype, fp32 or bf16: that of gradients on their way between ranks, which add them in
     * fp32 and all end with the same bits. */
    int64_t gradient_dtype;
    /* The batch is divided into this many parts, which run one after another and whose gradients
     * are added up, so that memory follows the part. Batch norm sees each part alone. The default
     * is 1, and 0 means 1. */
    int64_t micro_batches;
    int64_t loss; /* a pleat_loss */
    /* In segmentation, the share of the patches that are centred on a voxel of the foreground. */
    double foreground_share;
    int64_t class_weights; /* a pleat_class_weights */
    /* May be NULL. Called with `user` as each epoch ends, before `progress`, to evaluate held-out
     * data. The result stays the caller's; NULL stops the run. The best epoch's weights are then
     * the ones that a save holds, and that a finished run leaves in the model. docs/scores.md
     * says which is the best. */
    const struct pleat_evaluation *(*score)(void *user);
    int64_t keep_last; /* nonzero: the last step's weights are kept, whatever the scores */
    int64_t patience;  /* if not 0, the run ends after so many epochs without a higher score */
} pleat_train_options;

/* Fills in the recipe of `model`, or a general one if it is NULL. For a model that holds a run,
 * that is the run's own, with `resume` set; its `freeze` lasts until the model is next trained. */
PLEAT_API void pleat_train_options_init(pleat_train_options *options, size_t size,
                                        const pleat_model *model);

/* Trains in place. A run that diverges, or collapses to one class, ends with PLEAT_ERROR_DIVERGED;
 * while it is in that state, a save from its callback fails in the same way. The model's weights
 * are then of no use, unless its info has a `best_epoch`: they are that epoch's, with no run to
 * resume. After any other failure the model is as its last whole step left it. */
PLEAT_API pleat_status pleat_train(pleat_context *context, pleat_model *model,
                                   const pleat_dataset *data, const pleat_train_options *options,
                                   pleat_error *error);

/* Takes out of `data` the images that the model has been trained on, and those of `training`, which
 * it is about to be; that may be NULL. Fails if no image would be left, or if there is no telling.
 * docs/data.md has the rules. No other thread may use `data` meanwhile. */
PLEAT_API pleat_status pleat_dataset_keep_unseen(pleat_context *context, pleat_dataset *data,
                                                 const pleat_model *model,
                                                 const pleat_dataset *training, pleat_error *error);

/* An evaluation of more classes has no dense confusion matrix, which grows with their square. */
#define PLEAT_MAX_DENSE_CLASSES 2048

/* So many images of one class were taken for another, or for their own. */
typedef struct pleat_confusion_cell {
    int32_t label, prediction;
    int64_t count;
} pleat_confusion_cell;

/* A classifier has no AUC past so many samples times classes, each of which takes 4 bytes. */
#define PLEAT_MAX_AUC_VALUES (1 << 26)

/* Of one class against all the rest, or of one of several labels. As in scikit-learn, a share of
 * no samples is 0; but all are NaN for a class that no sample has or is given. */
typedef struct pleat_class_score {
    int64_t samples, predicted, right; /* that have it, that are given it, and both */
    double precision, recall, f1;
    double auc; /* under the ROC curve; NaN unless some samples have the class and some lack it */
} pleat_class_score;

/* Of one number of a regression, in its own units. */
typedef struct pleat_number_score {
    double mae, rmse; /* the mean absolute error, and the root of the mean squared one */
    double r2;        /* the share of the variance that is explained; NaN if there is none */
} pleat_number_score;

/* A score that does not apply to the task is NaN, and an array NULL. Data with arrays as targets
 * have only the losses. Later releases may add fields at the end. */
typedef struct pleat_evaluation {
    int64_t samples, classes;
    double accuracy, top5_accuracy; /* 0 to 1 */
    double loss;                    /* mean cross-entropy, binary for sigmoids; or squared error */
    int64_t *confusion; /* [true class][predicted class]; NULL above PLEAT_MAX_DENSE_CLASSES */
    /* For each sample: */
    int32_t *labels, *predictions; /* indices into the model's label_names */
    float *probabilities;          /* of the predicted class */
    float *losses;
    /* The confusion matrix at any size: its counts that are not 0, by label and then prediction. */
    pleat_confusion_cell *cells;
    int64_t cell_count;
    /* For cases, which are scans with masks or target images. With masks, `accuracy` and
     * `confusion` count voxels, and a loss is 1 - Dice. A class that is in neither a case's mask
     * nor its prediction has no Dice there. */
    double dice;             /* the mean of class_dice, without the background */
    double *class_dice;      /* [classes], background first: the mean over the cases */
    double *case_class_dice; /* [samples][classes] */
    double psnr;             /* in dB, the mean over the cases */
    double input_psnr;   /* the same for the inputs as they are, if they have the targets' shape */
    double *case_scores; /* [samples]: each one's mean Dice of the foreground, or its PSNR */
    int64_t windows;     /* that were run */
    int64_t task;        /* a pleat_task */
    /* For one label or several. The means are over the classes that have such a score, and the
     * balanced accuracy is the mean recall of those with samples. Of several labels, each is given
     * at a probability over a half, and `accuracy` counts the samples with all of them right. */
    pleat_class_score *class_scores; /* [classes] */
    double precision, recall, f1, auc, balanced_accuracy;
    /* For PLEAT_TASK_REGRESSION, whose `loss` is in standard deviations of the training data. */
    pleat_number_score *number_scores; /* [classes] */
    pleat_number_score mean_of_numbers;
    /* [samples][classes] for these two tasks: probabilities beside 0 or 1, or numbers beside the
     * true ones. */
    float *answers, *truths;
} pleat_evaluation;

/* Scores all of `data`. Labels match the model's classes by name, or else by number. Free the
 * result with pleat_free. */
PLEAT_API pleat_status pleat_evaluate(pleat_context *context, const pleat_model *model,
                                      const pleat_dataset *data, pleat_evaluation **evaluation,
                                      pleat_error *error);

/* A model with its memory and plans set up, ready to run many times on one thread of the caller.
 * The context and the model must outlive it, and the model must not be trained meanwhile. */
typedef struct pleat_predictor pleat_predictor;

/* A batch that runs fast in modest memory, as `pleat predict` takes. */
PLEAT_API int64_t pleat_predictor_usual_batch(const pleat_model *model);

/* `batch` is the number of images to plan for; longer inputs run a batch at a time. Fewer images
 * than threads may leave threads idle, unless that many were planned for. */
PLEAT_API pleat_status pleat_predictor_create(pleat_context *context, const pleat_model *model,
                                              int64_t batch, pleat_predictor **predictor,
                                              pleat_error *error);
PLEAT_API void pleat_predictor_destroy(pleat_predictor *predictor);

/* Preprocesses the images as in training, and writes the network's first output to `logits`. A
 * last sigmoid over classes is left off; see pleat_model_probabilities. */
PLEAT_API pleat_status pleat_predict(pleat_predictor *predictor, const pleat_dataset *images,
                                     float *logits, pleat_error *error);

/* The same for a tensor, which goes into the network as it is. The tensor and the output have the
 * shapes of info->inputs and info->outputs, where axes of size 1 after the first may be left out.
 */
PLEAT_API pleat_status pleat_predict_raw(pleat_predictor *predictor, const pleat_tensor *input,
                                         float *logits, pleat_error *error);

/* The same with a tensor for each of the model's inputs, and an array for each of its outputs, or
 * NULL for one that is not wanted. */
PLEAT_API pleat_status pleat_predict_tensors(pleat_predictor *predictor, const pleat_tensor *inputs,
                                             float *const *outputs, pleat_error *error);

/* Owned by the predictor. */
PLEAT_API const pleat_layer_time *pleat_predictor_layers(pleat_predictor *predictor);

#endif
