#include "infer/windows/evaluate_cases.h"

#include <math.h>

#include "base/memory.h"
#include "data/cases/declared_names.h"
#include "data/cases/fit.h"
#include "infer/predictor.h"
#include "infer/windows/case_score.h"
#include "infer/windows/predict_scan.h"
#include "model/model_task.h"

/* One allocation of 64-bit words, with zeros for other ranks' cases. So a sum gathers them. */
typedef struct {
    int64_t cases, classes, words;
    case_record *records;
    class_overlap *overlaps; /* [cases][classes] */
    int64_t *confusion;
} score_sheet;

static pleat_status start_sheet(const pleat_windows *w, const pleat_dataset *data,
                                score_sheet *sheet, pleat_error *error)
{
    TRY(check_works_on_scans(w, error));
    if (!data->cases)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the model's task is %s, but the data are not scans with masks or targets",
                    task_name(w->model->task));
    if (data->info.task != w->model->task)
        return FAIL(error, PLEAT_ERROR_DATA, "the model's task is %s, but the data are for %s",
                    task_name(w->model->task), task_name((pleat_task)data->info.task));
    TRY(check_class_names(data, w->model, error));
    TRY(check_cases_fit(data, &w->how, error));
    tell_other_names(w->context, data, w->model);
    const int64_t cases = data->info.n,
                  classes = w->model->task == PLEAT_TASK_SEGMENT ? w->how.classes : 0,
                  each = (int64_t)(sizeof(case_record) + (size_t)classes * sizeof(class_overlap));
    *sheet = (score_sheet){cases, classes, .words = cases * each / 8 + classes * classes};
    sheet->records = memory_zeroed(sheet->words, sizeof(int64_t));
    if (!sheet->records)
        return FAIL_MEMORY(error, 8 * sheet->words, "the scores");
    sheet->overlaps = (class_overlap *)(sheet->records + cases);
    sheet->confusion = (int64_t *)(sheet->overlaps + cases * classes);
    return PLEAT_OK;
}

/* Each of `takers` has every so many cases. They meet only now and then, to hear of a failure,
 * since cases take unequal times. */
static pleat_status fill_sheet(pleat_windows *w, const comm *world, int takers,
                               const pleat_dataset *data, const pleat_window_options *options,
                               const score_sheet *sheet, pleat_error *error)
{
    enum { MEETINGS = 16 };
    const int64_t each_round = takers > 1 ? takers * ceil_div(sheet->cases / takers, MEETINGS) : 1;
    pleat_status status = report_progress(options, 0, sheet->cases, error);
    TRY(comm_agree(world, status, error));
    for (int64_t round = 0; round < ceil_div(sheet->cases, each_round); round++) {
        const range cases = block_range(round, each_round, sheet->cases);
        for (int64_t i = cases.first + world->rank % takers; i < cases.end && status == PLEAT_OK;
             i += takers)
            status =
                score_case(w, data, i,
                           (case_scores){sheet->records + i, sheet->overlaps + i * sheet->classes,
                                         sheet->confusion},
                           error);
        if (status == PLEAT_OK)
            status = report_progress(options, cases.end, sheet->cases, error);
        TRY(comm_agree(world, status, error));
    }
    comm_all_reduce(world, sheet->records, sheet->words, SUM_INT64);
    return PLEAT_OK;
}

/* Of the values that are numbers; NaN if none is. */
static double mean_of_numbers(const double *values, int64_t count, int64_t pitch)
{
    double sum = 0;
    int64_t numbers = 0;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(values[i * pitch])) {
            sum += values[i * pitch];
            numbers++;
        }
    return numbers > 0 ? sum / (double)numbers : NAN;
}

static void sum_up_masks(const score_sheet *sheet, pleat_evaluation *r)
{
    const int64_t classes = sheet->classes;
    for (int64_t i = 0; i < sheet->cases * classes; i++)
        r->case_class_dice[i] = dice_of(sheet->overlaps[i]);
    for (int64_t i = 0; i < sheet->cases; i++) {
        r->case_scores[i] = mean_of_numbers(r->case_class_dice + i * classes + 1, classes - 1, 1);
        r->losses[i] = isnan(r->case_scores[i]) ? 0 : (float)(1 - r->case_scores[i]);
    }
    for (int64_t k = 0; k < classes; k++)
        r->class_dice[k] = mean_of_numbers(r->case_class_dice + k, sheet->cases, classes);
    r->dice = mean_of_numbers(r->class_dice + 1, classes - 1, 1);
    r->loss = isnan(r->dice) ? 0 : 1 - r->dice;

    int64_t right = 0, all = 0;
    for (int32_t label = 0; label < classes; label++)
        for (int32_t prediction = 0; prediction < classes; prediction++) {
            const int64_t at = label * classes + prediction, count = sheet->confusion[at];
            r->confusion[at] = count;
            all += count;
            right += label == prediction ? count : 0;
            if (count > 0)
                r->cells[r->cell_count++] = (pleat_confusion_cell){label, prediction, count};
        }
    r->accuracy = all > 0 ? (double)right / (double)all : NAN;
}

static void sum_up_images(const score_sheet *sheet, pleat_evaluation *r)
{
    const case_record *records = sheet->records;
    const int64_t pitch = sizeof *records / sizeof(double);
    for (int64_t i = 0; i < sheet->cases; i++) {
        r->case_scores[i] = records[i].psnr;
        r->losses[i] = (float)records[i].squared_error;
    }
    r->psnr = mean_of_numbers(&records->psnr, sheet->cases, pitch);
    r->input_psnr = mean_of_numbers(&records->input_psnr, sheet->cases, pitch);
    r->loss = mean_of_numbers(&records->squared_error, sheet->cases, pitch);
}

static pleat_status sum_up(const score_sheet *sheet, pleat_evaluation **made, pleat_error *error)
{
    const int64_t cases = sheet->cases, classes = sheet->classes, pairs = classes * classes;
    /* A cell has two words. */
    const int64_t words =
        (int64_t)(sizeof **made / sizeof(int64_t)) + 3 * pairs + classes + cases * (classes + 2);
    pleat_evaluation *r = *made = memory_zeroed(words, sizeof(int64_t));
    if (!r)
        return FAIL_MEMORY(error, 8 * words, "the scores");
    *r = blank_evaluation(classes > 0 ? PLEAT_TASK_SEGMENT : PLEAT_TASK_IMAGE, cases, classes);
    r->case_scores = (double *)(r + 1);
    r->losses = (float *)(r->case_scores + cases);
    for (int64_t i = 0; i < cases; i++)
        r->windows += sheet->records[i].windows;
    if (classes == 0) {
        sum_up_images(sheet, r);
        return PLEAT_OK;
    }
    r->class_dice = r->case_scores + 2 * cases;
    r->case_class_dice = r->class_dice + classes;
    r->confusion = (int64_t *)(r->case_class_dice + cases * classes);
    r->cells = (pleat_confusion_cell *)(r->confusion + pairs);
    sum_up_masks(sheet, r);
    return PLEAT_OK;
}

pleat_status evaluate_cases(pleat_context *context, const pleat_model *model,
                            const pleat_dataset *data, const pleat_window_options *options,
                            pleat_evaluation **evaluation, pleat_error *error)
{
    enum { CASES_FOR_A_RANK = 4 };
    *evaluation = NULL;
    if (options->alone)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "ranks share out the cases of an evaluation, so none can be `alone`");
    const comm *world = &context->world;
    TRY(check_same_samples(world, data->info.n, error));
    pleat_window_options for_cases = *options;
    for_cases.progress = NULL;
    for_cases.alone =
        split_holders(model->split) == 1 && data->info.n >= (int64_t)CASES_FOR_A_RANK * world->size;
    pleat_windows *w = NULL;
    score_sheet sheet = {0};
    pleat_status status = windows_create(context, model, &for_cases, &w, error);
    if (status == PLEAT_OK)
        status = start_sheet(w, data, &sheet, error);
    status = comm_agree(world, status, error);
    if (status == PLEAT_OK)
        status =
            fill_sheet(w, world, for_cases.alone ? world->size : 1, data, options, &sheet, error);
    windows_destroy(w);
    if (status == PLEAT_OK)
        status = comm_agree(world, sum_up(&sheet, evaluation, error), error);
    free(sheet.records);
    if (status != PLEAT_OK) {
        free(*evaluation);
        *evaluation = NULL;
    }
    return status;
}
