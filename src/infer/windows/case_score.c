#include "infer/windows/case_score.h"

#include <math.h>

#include "base/memory.h"
#include "data/cases/slabs.h"
#include "infer/windows/predict_scan.h"

/* The answer is read a *block* at a time: some whole planes, or some rows of one. */
#define BLOCK_VALUES MIB

typedef struct {
    double sum; /* of squared errors */
    int64_t count;
} error_sum;

typedef struct {
    const pleat_windows *w;
    case_scores scores;
    prepared_scan prepared;
    case_answer answer;
    tensor_shape shape; /* of the answer */
    int64_t block_rows;
    range block; /* of the d * h rows */
    /* For a mask: */
    int32_t *classes, *predicted; /* the block's, and one row's */
    /* For a target: */
    float *target, *input; /* the block's. The second is NULL if it cannot be compared. */
    double white, unit;    /* if it holds integers: the greatest, and the step between two */
    double low, high;
    error_sum result_error, input_error;
} scoring;

static tensor_region region_of_block(const scoring *s)
{
    const int64_t height = s->shape.h;
    tensor_region region = whole_region(s->shape);
    region.axes[AXIS_D] = (range){s->block.first / height, ceil_div(s->block.end, height)};
    if (range_size(region.axes[AXIS_D]) == 1)
        region.axes[AXIS_H] = (range){s->block.first % height, (s->block.end - 1) % height + 1};
    return region;
}

static pleat_status read_block_at(scoring *s, int64_t row, pleat_error *error)
{
    const int threads = s->w->context->cpu.threads;
    const int64_t height = s->shape.h,
                  end = s->block_rows < height ? round_up(row + 1, height) : s->shape.d * height;
    s->block = (range){row, min64(row + s->block_rows, end)};
    const tensor_region region = region_of_block(s);
    if (s->classes)
        return answer_read_classes(&s->answer, region, threads, s->classes, error);
    if (s->input)
        TRY(scan_read(&s->prepared.file, region, s->input, error));
    return answer_read_image(&s->answer, region, threads, s->target, error);
}

static void score_classes(const scoring *s, const int32_t *truth, const uint16_t *classes)
{
    const int64_t count = s->w->how.classes;
    for (int64_t x = 0; x < s->shape.w; x++) {
        s->predicted[x] = classes[x];
        if (truth[x] >= 0)
            s->scores.confusion[truth[x] * count + classes[x]]++;
    }
    count_overlap(s->predicted, truth, s->shape.w, s->scores.overlaps);
}

static void add_error(error_sum *total, double value, double target)
{
    if (isnan(value))
        return;
    total->sum += (value - target) * (value - target);
    total->count++;
}

/* Against integers, a result is scored as it would be saved. */
static void score_pixels(scoring *s, int64_t first, const float *pixels)
{
    const int64_t channels = s->shape.c, plane = range_size(s->block) * s->shape.w;
    for (int64_t c = 0; c < channels; c++)
        for (int64_t x = 0; x < s->shape.w; x++) {
            const int64_t at = c * plane + first + x;
            const double target = s->target[at];
            double value = pixels[x * channels + c];
            if (isnan(target))
                continue;
            if (s->white > 0)
                value = value < 0          ? 0
                        : value > s->white ? s->white
                                           : rint(value / s->unit) * s->unit;
            add_error(&s->result_error, value, target);
            if (s->input)
                add_error(&s->input_error, (double)s->input[at] * s->prepared.gain, target);
            s->low = target < s->low ? target : s->low;
            s->high = target > s->high ? target : s->high;
        }
}

static pleat_status score_row(void *user, int64_t row, const void *voxels, pleat_error *error)
{
    scoring *s = user;
    if (row >= s->block.end)
        TRY(read_block_at(s, row, error));
    const int64_t first = (row - s->block.first) * s->shape.w;
    if (s->classes)
        score_classes(s, s->classes + first, voxels);
    else
        score_pixels(s, first, voxels);
    return PLEAT_OK;
}

static bool allocate_for_target(scoring *s, int64_t values)
{
    const scan_preparation *how = &s->w->how;
    const double greatest = scan_white(&s->answer.scan.file);
    const bool compares_input =
        same_shape(s->prepared.file.shape, s->shape) && how->white == how->target_white;
    if (greatest > 0) {
        s->white = how->target_white > 0 ? how->target_white : greatest;
        s->unit = s->white / greatest;
    }
    s->target = floats_alloc(values);
    s->input = compares_input ? floats_alloc(values) : NULL;
    return s->target && (s->input || !compares_input);
}

static pleat_status open_case(scoring *s, const pleat_dataset *data, int64_t index,
                              pleat_error *error)
{
    const pleat_windows *w = s->w;
    TRY(prepared_open_case(data, index, &w->how, &s->prepared, error));
    if (!windows_leads(w))
        return PLEAT_OK;
    TRY(answer_open(data, index, &w->how, ON_FILE_GRID, &s->answer, error));
    scan_result result;
    TRY(result_for_scan(w, &s->prepared.file, &result, error));
    const tensor_shape shape = s->shape = s->answer.scan.grid.shape;
    if (!same_shape(shape, result.shape))
        return FAIL(error, PLEAT_ERROR_DATA, "%s is %s, but the model's result is %s",
                    s->answer.scan.file.path, format_shape(shape).chars,
                    format_shape(result.shape).chars);
    const int64_t rows = clamp64(BLOCK_VALUES / (shape.c * shape.w), 1, shape.d * shape.h);
    s->block_rows = rows < shape.h ? rows : rows / shape.h * shape.h;
    const int64_t values = s->block_rows * shape.w * shape.c;
    if (result.classes > 0) {
        s->classes = memory_alloc((values + shape.w) * (int64_t)sizeof *s->classes);
        s->predicted = s->classes ? s->classes + values : NULL;
    }
    return (result.classes > 0 ? s->classes != NULL : allocate_for_target(s, values))
               ? PLEAT_OK
               : FAIL_MEMORY(error, float_bytes(2 * values), s->answer.scan.file.path);
}

static double mean_of(error_sum total)
{
    return total.count > 0 ? total.sum / (double)total.count : NAN;
}

/* Floats have no white, so their peak is the target's own range. A flat target has no PSNR. */
static void record(const scoring *s)
{
    const double peak = s->white > 0       ? s->white
                        : s->high > s->low ? s->high - s->low
                                           : NAN,
                 squared_error = mean_of(s->result_error);
    *s->scores.record = (case_record){squared_error, psnr_of(squared_error, peak),
                                      psnr_of(mean_of(s->input_error), peak), s->w->info.windows};
}

pleat_status score_case(pleat_windows *w, const pleat_dataset *data, int64_t index,
                        case_scores scores, pleat_error *error)
{
    scoring s = {.w = w, .scores = scores, .low = INFINITY, .high = -INFINITY};
    pleat_status status = windows_agree(w, open_case(&s, data, index, error), error);
    if (status == PLEAT_OK)
        status = windows_predict_scan(w, &s.prepared, AS_TARGETS,
                                      &(row_sink){score_row, .user = &s}, error);
    if (status == PLEAT_OK && windows_leads(w))
        record(&s);
    answer_close(&s.answer);
    prepared_close(&s.prepared);
    free(s.classes);
    free(s.target);
    free(s.input);
    return status;
}
