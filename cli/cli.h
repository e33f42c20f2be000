/* What the commands share. The CLI uses the public API and nothing else of the library. */
#pragma once

#include <jansson.h>
#include <pleat/pleat.h>
#include <stdbool.h>
#include <stdio.h>

/* A path on the command line. */
typedef struct {
    char role[24]; /* its flag, or the operand's name */
    const char *path;
    enum { FILE_READ, FILE_WRITTEN, FILE_DUMP_FOLDER } use;
} named_file;

/* Every flag of every command. Numbers are NOT_GIVEN, and texts NULL, until they are set. */
typedef struct {
    const char **operands;
    int operand_count;
    named_file *files;
    int file_count;
    const char **typed; /* the value of each row of `flags`: "" for a switch, NULL if not given */
    bool json, events, verbose, deterministic, raw, relu, skip_bad_files;
    bool all_images, folders_are_classes, exact_labels;
    const char *labels, *file_column, *label_column, *split_column, *group_column;
    const char *label_separator, *label_pattern;
    int64_t blanks, uncertain, alpha; /* indices of choices */
    const char *device, *precision, *data, *out, *logits, *algo, *x, *w, *dy, *bias, *dbias, *dump;
    int64_t threads, workspace, epochs, steps, batch, seed, top;
    bool resume, overwrite, inference, preprocess;
    const char *init, *freeze, *log, *report, *classes, *parallel, *outputs, *embeddings, *csv;
    int64_t checkpoint_every, mistakes;
    int64_t size[4]; /* channels, height, width and depth; zeros where they are not given */
    int64_t standardize, layout, nesterov, optimizer, schedule, split; /* indices of choices */
    int64_t batchnorm, overlap, gradients, dtype, pixel_divisor;
    bool calibrate, all_ranks;
    int64_t ranks, fast_memory, memory_bandwidth, node_ranks, micro_batches;
    int64_t activation_bytes, gradient_bytes;
    double flops, efficiency, link_gbps, latency_us, node_gbps, node_latency_us;
    double params, flops_per_sample, exchange_share;
    int64_t augment; /* a bit for each choice */
    bool flip, verify;
    int64_t mode, boundary, memory, dims;
    const char *hdu;
    double beta2, epsilon, label_smoothing, clip_norm;
    double rank_timeout, tune_seconds, lr, momentum, weight_decay, warmup, seconds;
    int64_t task, loss, axes; /* indices of choices */
    int64_t patch[3];         /* depth, height and width; zeros before the sizes that are given */
    int64_t width, mask_threshold;
    int64_t ignore_label; /* NO_LABEL until it is set, since a label may be negative */
    double window_overlap, foreground_share;
    bool mirror;
    const char *overlay;
    bool trains;                           /* it is no flag, but says that the command is `train` */
    int64_t patience, class_weights, keep; /* the last two are indices of choices */
} arguments;

/* Of the commands that read labels. */
#define LABEL_FLAGS                                                                            \
    " labels file-column label-column split-column group-column label-separator label-pattern" \
    " blanks uncertain"

#define NOT_GIVEN (-1)
#define NO_LABEL INT64_MIN

typedef struct {
    const char *name, *operands, *summary, *details, *example;
    int min_operands, max_operands;
    const char *flags;  /* names, each between blanks; '!' marks required ones */
    bool names_results; /* after its inputs, and so checks --out and --overlay itself */
    bool saves_model;   /* to --out, and so judges for itself whether to replace one */
    pleat_status (*run)(const arguments *args, pleat_context *context, pleat_error *error);
} command;

extern const command plan_command;
extern const command train_command, eval_command, predict_command, export_command, conv_command,
    bench_command, tune_command, data_command, info_command;
extern const command filter_command;

/* arguments.c. argv[0] is the command's name. Call free_arguments even on failure. */
pleat_status parse_arguments(const command *cmd, int argc, char **argv, arguments *args,
                             pleat_error *error);
void free_arguments(arguments *args);

/* spelling.c. Start from {0}, and consider each name; `name` stays NULL if none is near the word.
 */
typedef struct {
    const char *name;
    int edits;
} suggestion;

void suggestion_consider(suggestion *best, const char *word, const char *name);

/* flags.c */
void print_command_help(const command *cmd);

static inline int64_t given_or(int64_t value, int64_t otherwise)
{
    return value == NOT_GIVEN ? otherwise : value;
}

/* The pleat_dtype of a flag whose choices are in that order. */
static inline int64_t dtype_or(int64_t choice, int64_t otherwise)
{
    return choice == NOT_GIVEN ? otherwise : PLEAT_DTYPE_FP32 + choice;
}

static inline pleat_channel_order channel_order(const arguments *args)
{
    return args->layout == NOT_GIVEN    ? PLEAT_CHANNELS_AUTO
           : args->layout == PLEAT_NHWC ? PLEAT_CHANNELS_LAST
                                        : PLEAT_CHANNELS_FIRST;
}

static inline double real_given_or(double value, double otherwise)
{
    return value == NOT_GIVEN ? otherwise : value;
}

/* launch.c. Only the leading rank's standard output and notices are shown. */
pleat_status launch_start(bool writes_files, bool will_watch, pleat_error *error);
/* From now on, a rank that is silent for so long ends the job. */
pleat_status launch_watch(double seconds, pleat_error *error);
/* In its place, for a command that needs no MPI: if it is one of several ranks, only the first
 * leads. Returns whether it is. */
bool launch_alone(void);
bool launch_leads(void);
/* All ranks must ask these. */
int launch_largest(int value);
bool launch_any(bool condition);
pleat_status launch_agree(pleat_status leaders, pleat_error *error);
/* The failure of the first rank that has one, on every rank. */
pleat_status launch_share_failure(pleat_status own, pleat_error *error);
void launch_sum(int64_t *values, int64_t count);
const char *launch_library(void); /* MPI's name; NULL in a build without */
pleat_status launch_context(const pleat_context_options *options, pleat_context **context,
                            pleat_error *error);
/* Reports a failure, ends the whole job on one, and returns the exit status. */
int launch_end(pleat_status status, const pleat_error *error);

/* silence.c */
_Noreturn void end_silent_job(bool is_host_in_doubt);

/* same_job.c. All ranks must ask these: whether they have the same words, and the same files. */
pleat_status check_same_job(pleat_context *context, const command *cmd, const arguments *args,
                            pleat_error *error);
pleat_status check_same_inputs(pleat_context *context, const arguments *args, pleat_error *error);

/* output.c */
__attribute__((format(printf, 3, 4))) void describe_error(pleat_error *error, pleat_status status,
                                                          const char *format, ...);
#define FAILURE(error, status, ...) \
    (describe_error(error, status, __VA_ARGS__), (pleat_status)(status))
#define OUT_OF_MEMORY(error, what) FAILURE(error, PLEAT_ERROR_MEMORY, "out of memory for %s", what)
#define TRY(call)                          \
    do {                                   \
        const pleat_status tried = (call); \
        if (tried != PLEAT_OK)             \
            return tried;                  \
    } while (0)

void print_notice(void *unused, const char *text);
void print_own_notice(const char *text); /* on any rank */
__attribute__((format(printf, 1, 2))) void notice(const char *format, ...);
void print_failure(pleat_status status, const char *text); /* on any rank */

/* These come before and after all else. Output that nobody reads any more is no failure. */
void prepare_streams(void);
pleat_status flush_output(pleat_error *error);
bool has_lost_its_reader(FILE *stream); /* a closed pipe or terminal */

/* NaN and infinities become null. */
json_t *json_number(double value);
json_t *json_class_names(const pleat_model *model);
/* The keys of both objects, which it takes over. NULL if either is. */
json_t *json_joined(json_t *object, json_t *more);
void print_shape(const pleat_tensor *t, const pleat_model_end *end); /* and ends the line */

/* escape.c. Users' text, with '?' for whatever a terminal might obey. Any path fits. */
typedef struct {
    char chars[4608];
} printable_text;

printable_text printable(const char *text);
/* The same, with blanks after it up to `width` of a terminal's columns. */
printable_text padded(const char *text, int width);
json_t *json_text(const char *text);
/* What does not fit is left off. */
__attribute__((format(printf, 2, 3))) void append_text(printable_text *text, const char *format,
                                                       ...);

/* Prints the object on one line, and frees it. NULL stands for a lack of memory. */
pleat_status print_json(json_t *object, pleat_error *error);

/* events.c. An event takes over `details`, an object of further keys, or NULL. */
void enable_events(void);
bool events_are_enabled(void);
void print_event(const char *kind, const char *text, json_t *details);

/* progress.c: a display starts as {0}. */
typedef struct {
    pleat_progress last;
    double drawn_at, epoch_started_at;
    int64_t epoch_first_image;
    bool bar_showing;
    bool counts_patches;   /* and not images */
    char counted[96];      /* what show_share_done says before its bar */
    bool only_on_terminal; /* it writes no lines or events */
} progress_display;

/* At the end of an epoch, `score` and its JSON `keys` may tell how the held-out data fared. */
void show_progress(progress_display *display, const pleat_progress *progress, const char *score,
                   json_t *keys);
printable_text rate_text(const progress_display *display, double samples_a_second);
void clear_progress(progress_display *display);
void print_traffic(const pleat_progress *progress, const char *split);
/* Adds the keys for how the ranks shared the work to a JSON object, and returns it. */
json_t *with_traffic(json_t *object, const pleat_progress *progress, const char *split);
/* For a job without epochs, of which the share `done` took `seconds`. */
void show_share_done(progress_display *display, double done, double seconds);

/* models.c */
pleat_dataset_options dataset_options(const arguments *args, pleat_split split);
pleat_status refuse_flag_of_cases(const arguments *args, const char *flag, pleat_error *error);
pleat_status open_split(const arguments *args, pleat_context *context, pleat_split split,
                        pleat_dataset **data, pleat_error *error);
pleat_model_options model_options(const arguments *args, const pleat_dataset *data);
static inline bool works_on_scans(int64_t task)
{
    return task == PLEAT_TASK_SEGMENT || task == PLEAT_TASK_IMAGE;
}
/* Whether each output is a label or a number of its own. */
static inline bool has_answers(int64_t task)
{
    return task == PLEAT_TASK_MULTILABEL || task == PLEAT_TASK_REGRESSION;
}
void take_rank_flags(const arguments *args, pleat_train_options *options);
pleat_status open_for_inference(const arguments *args, pleat_context *context,
                                const pleat_model_options *options, pleat_model **model,
                                pleat_error *error);
/* pleat_model_open of the first operand, and check_model_files. */
pleat_status open_model(const arguments *args, pleat_context *context,
                        const pleat_model_options *options, pleat_model **model,
                        pleat_error *error);

/* guard.c. Refuses outputs that cannot be written, or would replace an input, a model or each
 * other. */
pleat_status check_files(const command *cmd, const arguments *args, pleat_error *error);
/* The same for the files that a model brought along, such as those beside an ONNX file. */
pleat_status check_model_files(const arguments *args, const pleat_model *model, pleat_error *error);
bool writes_files(const arguments *args);

/* saved_models.c. Tells safetensors and ONNX files by their content. */
typedef enum { NO_MODEL, FOREIGN_MODEL, EXPORTED_MODEL, MODEL_WITH_RUN } saved_model;
saved_model saved_model_at(const char *path);
/* The task that a safetensors file was trained for; PLEAT_TASK_AUTO if it classifies or does not
 * say. */
pleat_task saved_task_at(const char *path);
bool is_exported_onnx(const char *path);

/* files.c */
bool is_regular_file(const char *path);
bool is_folder(const char *path);
bool is_same_folder(const char *left, const char *right);
/* Whether two paths name one regular file, or one that is yet to be made. */
bool is_same_file(const char *left, const char *right);
/* Whether `text` is in the file at `offset`. */
bool file_has_at(const char *path, long offset, const char *text);
/* Puts a word and a number before the ending, as in run.old-2.csv. */
printable_text numbered_path(const char *path, const char *word, int number);
/* The least number from 1 for which no such file exists. */
int free_path_number(const char *path, const char *word);
/* The text is terminated; free it. */
pleat_status read_whole_file(const char *path, char **text, size_t *size, pleat_error *error);

/* history.c */
typedef struct {
    double step, epoch, loss, seconds;
    double held_out_loss, held_out_accuracy; /* NaN where they were not measured */
    double *task_scores; /* the task's own, such as the mean Dice and each class's; or NULL */
} history_row;

typedef struct {
    history_row *rows;
    int64_t count, capacity;
    int64_t score_count; /* in a row's task_scores */
    printable_text header;
    const char *path;
    FILE *log;                /* NULL until the first row */
    double earlier_seconds;   /* before the run was resumed */
    int64_t kept_bytes;       /* of the log that is resumed; 0 for a new one */
    printable_text old_log;   /* where an earlier run's was moved; or empty */
    pleat_timeline *timeline; /* of the ranks' last full step; may be NULL */
} history;

bool is_training_log(const char *path);

/* Where a run starts. */
typedef struct {
    int64_t step;          /* 0 unless it resumes */
    double loss;           /* the mean over the images of that step's epoch, up to it */
    int64_t images, batch; /* of an epoch, or 0 if all its batches are whole; and of a step */
    const pleat_model_info *model;
    bool weighs_classes;
} run_start;

/* For the log at `path`, if there is one, which changes only with the first row. A run that resumes
 * keeps the rows so far, if they are its own. */
pleat_status history_start(history *h, const char *path, const run_start *start, bool overwrite,
                           pleat_error *error);
void history_drop_old_log(history *h);
pleat_status history_add(history *h, const pleat_progress *p, const pleat_evaluation *score,
                         pleat_error *error);
void history_free(history *h);

/* checkpoint.c: the saves of one run. They go to --out, or beside it rather than replace a file
 * that they have no right to. */
typedef struct {
    const char *out; /* NULL if nothing is to be saved */
    printable_text path;
    uint64_t fingerprint; /* of what the run last saw at `path`; 0 for no file */
    int64_t step;         /* that is saved at `path`, or 0 */
    int64_t kept_step;    /* whose weights are the model there */
    bool is_stream;       /* a device or a pipe, such as /dev/null: nothing is saved beside it */
    bool holds_old_model; /* one that --overwrite has yet to replace */
    bool out_was_taken;   /* by another program, during the run */
} checkpoint;

/* All ranks must call these. A save that is `cut_short` leaves an old model alone. */
pleat_status checkpoint_start(checkpoint *c, const arguments *args, pleat_error *error);
pleat_status checkpoint_save(checkpoint *c, pleat_context *context, const pleat_model *model,
                             bool cut_short, pleat_error *error);

/* For a run that has diverged: saves to a new file beside --out, whose name goes in `path`. */
pleat_status checkpoint_save_best(const checkpoint *c, pleat_context *context,
                                  const pleat_model *model, printable_text *path,
                                  pleat_error *error);

/* report/train_report.c: the page of --report, with curves if there is a history. All ranks must
 * call it. */
pleat_status write_report(const arguments *args, pleat_context *context, const history *h,
                          const pleat_model *model, const pleat_dataset *data,
                          const pleat_evaluation *score, pleat_error *error);

/* signals.c. Until stop_signal is first called there is nothing to save, and a signal ends the
 * process at once; so does a second SIGINT. It gives the name of the one that came, or NULL.
 * Under --events, the end of their reader counts as one. */
void catch_stop_signals(void);
const char *stop_signal(void);

/* bench_model.c */
pleat_status bench_model(const arguments *args, pleat_context *context, pleat_error *error);

/* passes.c */
extern const char *const pass_keys[3]; /* by pleat_pass, as JSON keys */
bool is_problem(const char *operand);
/* `shapes` may be NULL. */
pleat_status read_problem(const char *text, pleat_conv_problem *problem, pleat_conv_shapes *shapes,
                          pleat_error *error);
int64_t product_of(const int64_t *sizes, int64_t count);
pleat_status plan_pass(const arguments *args, pleat_context *context,
                       const pleat_conv_problem *problem, pleat_pass pass, pleat_layout layout,
                       pleat_conv_plan **plan, pleat_error *error);
/* `tensors` are x, w, y and the bias, or their gradients. */
pleat_status run_pass(const pleat_conv_plan *plan, pleat_pass pass, int64_t n,
                      float *const tensors[4], void *workspace, pleat_error *error);

/* synthetic.c */
double now_seconds(void);
void fill_with_noise(float *values, int64_t count);

typedef struct {
    int64_t batch;
    char split[64];
} noise_run;

/* Trains the operand's model on noise, or with --inference runs it, until `progress` stops it; then
 * perhaps evaluates it. */
pleat_status run_on_noise(const arguments *args, pleat_context *context,
                          int (*progress)(void *, const pleat_progress *), void *user,
                          bool evaluate, noise_run *used, pleat_error *error);
