/* `predict --out`: a mask or an image for each scan, from file to file. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "windows.h"

/* With so many scans for each rank, ranks take whole scans, and so share reading and writing too.
 */
enum { SCANS_OF_A_LONE_RANK = 4, OVERLAY_SIDE = 768 };

/* The words of a scan's outcome, which are all 0 until it has one. The last is the first of many.
 */
enum { WINDOWS, IS_EXACT, PATCH, CHANNELS = PATCH + 3, SIZES, CLASS_VOXELS = SIZES + 3 };

typedef struct {
    const arguments *args;
    pleat_context *context;
    pleat_model *model;
    int64_t classes; /* 0 for images */
    pleat_windows *windows;
    window_watcher watcher;
    scan_jobs jobs;
    bool is_alone;
    int64_t *outcomes;
} scan_run;

static int64_t *outcome_of(const scan_run *r, int64_t job)
{
    return r->outcomes + job * (CLASS_VOXELS + r->classes);
}

static pleat_status check_request(const arguments *args, pleat_error *error)
{
    if (args->raw || args->logits || args->outputs)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--out saves masks and images, and takes no %s; for the network's own "
                       "output, give an array with --raw --logits FILE",
                       args->raw      ? "--raw"
                       : args->logits ? "--logits"
                                      : "--outputs");
    if (args->csv || args->embeddings)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s is for classifiers, which take no --out",
                       args->csv ? "--csv" : "--embeddings");
    if (args->top != NOT_GIVEN || args->pixel_divisor != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "%s is for classifiers, which take no --out",
                       args->top != NOT_GIVEN ? "--top" : "--pixel-divisor");
    if (args->batch != NOT_GIVEN)
        notice("windows run one at a time, so --batch has no effect");
    return PLEAT_OK;
}

static pleat_status prepare(scan_run *r, pleat_error *error)
{
    const arguments *args = r->args;
    pleat_model_options opening = model_options(args, NULL);
    opening.for_scans = 1;
    TRY(open_for_windows(args, r->context, opening, &r->model, error));
    const pleat_model_info *info = pleat_model_get_info(r->model);
    r->classes = info->task == PLEAT_TASK_SEGMENT ? info->labels : 0;
    pleat_window_options options = window_options(args, r->model, &r->watcher);
    TRY(pleat_windows_create(r->context, r->model, &options, &r->windows, error));
    TRY(launch_share_failure(plan_scan_jobs(args, r->model, r->windows, &r->jobs, error), error));
    const int count = (int)r->jobs.count;
    if (launch_any(launch_largest(count) != count))
        return FAILURE(error, PLEAT_ERROR_DATA, "the ranks do not see the same scans under %s",
                       args->operands[1]);
    r->outcomes = calloc((size_t)(r->jobs.count * (CLASS_VOXELS + r->classes)), sizeof(int64_t));
    TRY(launch_share_failure(!r->outcomes     ? OUT_OF_MEMORY(error, "the list of scans")
                             : launch_leads() ? check_scan_jobs(args, &r->jobs, error)
                                              : PLEAT_OK,
                             error));
    const int64_t ranks = pleat_context_ranks(r->context);
    r->is_alone = ranks > 1 && !args->parallel && count >= SCANS_OF_A_LONE_RANK * ranks;
    if (!r->is_alone)
        return PLEAT_OK;
    pleat_windows_destroy(r->windows);
    options.alone = 1;
    return launch_share_failure(
        pleat_windows_create(r->context, r->model, &options, &r->windows, error), error);
}

static void record_outcome(const scan_run *r, int64_t job)
{
    const pleat_windows_info *info = pleat_windows_get_info(r->windows);
    int64_t *outcome = outcome_of(r, job);
    outcome[WINDOWS] = info->windows;
    outcome[IS_EXACT] = info->is_exact;
    memcpy(outcome + PATCH, info->patch, sizeof info->patch);
    memcpy(outcome + CHANNELS, info->shape, sizeof info->shape);
    for (int64_t k = 0; k < r->classes; k++)
        outcome[CLASS_VOXELS + k] = info->class_voxels[k];
}

static void print_outcome(const scan_run *r, int64_t job)
{
    const scan_job *j = &r->jobs.items[job];
    const int64_t *outcome = outcome_of(r, job), *sizes = outcome + SIZES;
    if (r->args->json || outcome[WINDOWS] == 0)
        return;
    printf("saved %s: %s", printable(j->result).chars, sizes_text(sizes).chars);
    if (r->classes > 0)
        printf(", %.3g%% foreground", 100 - 100 * (double)outcome[CLASS_VOXELS] /
                                                (double)(sizes[0] * sizes[1] * sizes[2]));
    printf(", from %" PRId64 " %s%s of %s\n", outcome[WINDOWS],
           outcome[IS_EXACT] ? "exact tile" : "window", outcome[WINDOWS] == 1 ? "" : "s",
           sizes_text(outcome + PATCH).chars);
    if (j->overlay)
        printf("saved %s\n", printable(j->overlay).chars);
    fflush(stdout);
}

static pleat_status save_overlay(const scan_run *r, const scan_job *job, pleat_error *error)
{
    pleat_picture *picture;
    TRY(pleat_windows_draw_result(r->windows, &job->input, job->result, OVERLAY_SIDE, &picture,
                                  error));
    const pleat_status status =
        pleat_file_save(job->overlay, picture->png, picture->png_bytes, error);
    pleat_free(picture);
    return status;
}

static pleat_status run_job(scan_run *r, int64_t index, pleat_error *error)
{
    const scan_job *job = &r->jobs.items[index];
    const bool writes = r->is_alone || launch_leads();
    pleat_status status = pleat_windows_predict_file(r->windows, job->input.files,
                                                     job->input.file_count, job->result, error);
    clear_progress(&r->watcher.display);
    if (status == PLEAT_ERROR_STOPPED)
        return FAILURE(error, status, "stopped by %s; %.800s is as it was",
                       stop_signal() ? stop_signal() : "a signal to another rank", job->result);
    if (status != PLEAT_OK)
        return skips_scan(r->args, error, writes) ? PLEAT_OK : status;
    if (writes)
        record_outcome(r, index);
    if (writes && job->overlay)
        status = save_overlay(r, job, error);
    TRY(r->is_alone ? status : launch_share_failure(status, error));
    if (!r->is_alone)
        print_outcome(r, index);
    return PLEAT_OK;
}

static pleat_status run_jobs(scan_run *r, pleat_error *error)
{
    const int64_t step = r->is_alone ? pleat_context_ranks(r->context) : 1,
                  first = r->is_alone ? pleat_context_rank(r->context) : 0;
    /* A signal then ends the job between two windows, which removes the unfinished file. */
    catch_stop_signals();
    stop_signal();
    r->watcher.scans = r->jobs.count;
    pleat_status status = PLEAT_OK;
    for (int64_t i = first; i < r->jobs.count && status == PLEAT_OK; i += step) {
        r->watcher.scan = i;
        status = r->jobs.items[i].result ? run_job(r, i, error) : PLEAT_OK;
    }
    if (!r->is_alone)
        return status;
    launch_sum(r->outcomes, outcome_of(r, r->jobs.count) - r->outcomes);
    for (int64_t i = 0; i < r->jobs.count; i++)
        print_outcome(r, i);
    return launch_share_failure(status, error);
}

static json_t *json_outcome(const scan_run *r, int64_t job)
{
    const scan_job *j = &r->jobs.items[job];
    const int64_t *outcome = outcome_of(r, job);
    json_t *voxels = r->classes > 0 ? json_array() : json_null();
    for (int64_t k = 0; k < r->classes; k++)
        json_array_append_new(voxels, json_integer(outcome[CLASS_VOXELS + k]));
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:I, s:o, s:b, s:o}", "input", json_text(j->input.files[0]), "output",
        json_text(j->result), "overlay", j->overlay ? json_text(j->overlay) : json_null(), "size",
        json_sizes(outcome + SIZES), "windows", (json_int_t)outcome[WINDOWS], "patch",
        json_sizes(outcome + PATCH), "exact", outcome[IS_EXACT] != 0, "class_voxels", voxels);
}

static pleat_status summarize(const scan_run *r, double seconds, pleat_error *error)
{
    int64_t windows = 0, done = 0;
    for (int64_t i = 0; i < r->jobs.count; i++) {
        windows += outcome_of(r, i)[WINDOWS];
        done += outcome_of(r, i)[WINDOWS] > 0;
    }
    if (done == 0)
        return FAILURE(error, PLEAT_ERROR_DATA, "none of the scans could be read");
    if (!r->args->json) {
        printf("%" PRId64 " scan%s in %.1f s", done, done == 1 ? "" : "s", seconds);
        printf(done < r->jobs.count ? ", and %" PRId64 " skipped\n" : "\n", r->jobs.count - done);
        return PLEAT_OK;
    }
    json_t *outputs = json_array(), *scans = json_array(), *skipped = json_array();
    for (int64_t i = 0; i < r->jobs.count; i++) {
        const scan_job *job = &r->jobs.items[i];
        if (outcome_of(r, i)[WINDOWS] == 0) {
            json_array_append_new(skipped, json_text(job->input.files[0]));
            continue;
        }
        json_array_append_new(outputs, json_text(job->result));
        json_array_append_new(scans, json_outcome(r, i));
    }
    return print_json(json_pack("{s:s, s:o, s:I, s:o, s:o, s:o, s:o}", "task",
                                r->classes > 0 ? "segment" : "image", "outputs", outputs, "windows",
                                (json_int_t)windows, "seconds", json_number(seconds), "classes",
                                json_class_names(r->model), "scans", scans, "skipped", skipped),
                      error);
}

pleat_status predict_scans(const arguments *args, pleat_context *context, pleat_error *error)
{
    TRY(check_request(args, error));
    scan_run r = {.args = args, .context = context};
    pleat_status status = prepare(&r, error);
    if (status == PLEAT_OK)
        status = run_jobs(&r, error);
    if (status == PLEAT_OK && launch_leads())
        status = summarize(&r, now_seconds() - r.watcher.started_at, error);
    free(r.outcomes);
    free_scan_jobs(&r.jobs);
    pleat_windows_destroy(r.windows);
    pleat_model_destroy(r.model);
    return status;
}
