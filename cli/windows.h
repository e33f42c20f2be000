/* What the commands share for the tasks on scans. */
#pragma once

#include "cli.h"

/* windows.c. Shows how far the windows have come, and stops them at a signal. */
typedef struct {
    progress_display display;
    double started_at;
    const char *unit;    /* what the library counts */
    int64_t scan, scans; /* done, and in all */
} window_watcher;

/* The watcher must outlive the options' use. */
pleat_window_options window_options(const arguments *args, const pleat_model *model,
                                    window_watcher *watcher);

/* The first of the flags for windows that is given, or NULL. */
const char *given_window_flag(const arguments *args);

/* For a model that runs by windows, which ranks share out unless --parallel says otherwise. */
pleat_status open_for_windows(const arguments *args, pleat_context *context,
                              pleat_model_options options, pleat_model **model, pleat_error *error);

typedef enum {
    SCORE_ALONE, /* it is the command's whole job */
    SCORE_RUN,   /* a log and the events tell of the training only */
    SCORE_EPOCH  /* likewise, and windows do not overlap, which takes a fraction of the time */
} scoring;

/* Of any data set. */
pleat_status score_model(const arguments *args, pleat_context *context, const pleat_model *model,
                         const pleat_dataset *data, scoring kind, pleat_evaluation **score,
                         pleat_error *error);

/* As in 40x56x40, without a depth of 1. */
printable_text sizes_text(const int64_t sizes[3]);
json_t *json_sizes(const int64_t sizes[3]);

/* predict_scans.c: `predict --out`. */
pleat_status predict_scans(const arguments *args, pleat_context *context, pleat_error *error);

/* predict_logits.c: `predict --raw` by windows. */
bool needs_raw_windows(const arguments *args, const pleat_model *model, const pleat_tensor *input);
pleat_status predict_logits(const arguments *args, pleat_context *context, const pleat_model *model,
                            const pleat_tensor *input, pleat_error *error);

/* scan_jobs.c */
typedef struct {
    pleat_scan input;
    char *result, *overlay; /* paths; NULL if the scan is skipped, or no overlay is wanted */
} scan_job;

typedef struct {
    scan_job *items;
    int64_t count;
    pleat_scan **lists; /* one for each operand, into which the inputs point */
    int list_count;
} scan_jobs;

/* The scans that the operands name, and where their results go. Call free_scan_jobs even on
 * failure. */
pleat_status plan_scan_jobs(const arguments *args, const pleat_model *model,
                            const pleat_windows *windows, scan_jobs *jobs, pleat_error *error);
void free_scan_jobs(scan_jobs *jobs);

/* Whether --skip-bad-files covers this failure, which a rank that `tells` then notes. */
bool skips_scan(const arguments *args, const pleat_error *cause, bool tells);

/* Whether --out or --overlay names a folder, and not the one result. */
bool names_a_folder(const char *path);

/* scan_guard.c. Refuses results that would replace an input, a model, each other or a file from
 * elsewhere, and then makes their folders. */
pleat_status check_scan_jobs(const arguments *args, const scan_jobs *jobs, pleat_error *error);

pleat_axis_order axis_order_of(const arguments *args);
