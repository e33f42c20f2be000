#include "conv/guard/pixels.h"

/* Deviations by which a result's S may be under its estimate. */
#define DEVIATIONS 3.0

/* Pixels of a row that are turned from NCHW at a time, and their most floats. */
enum { TURNED_PIXELS = 64, TURNED_FLOATS = 8192 };

void pixel_squares(const conv_plan *plan, const float *image, tensor_side side, range pixels,
                   float *squares)
{
    const tensor_kernels *kernels = plan->cpu.kernels->tensors[VALUES_FP32];
    const int64_t count = range_size(pixels), channels = side.channels;
    if (plan->whole.layout == LAYOUT_NCHW) {
        floats_zero(squares, count);
        kernels->column_magnitudes(
            &(value_matrix){image + pixels.first, VALUES_FP32, channels, count, side_pixels(side)},
            NULL, squares);
    } else {
        kernels->row_magnitudes(&(value_matrix){image + pixels.first * channels, VALUES_FP32, count,
                                                channels, channels},
                                NULL, NULL, squares);
    }
}

static int64_t turned_pixels(const conv_task *task)
{
    return clamp64(TURNED_FLOATS / source_side(task).channels, LINE, TURNED_PIXELS);
}

int64_t measure_box_scratch(const conv_task *task, int64_t pixels)
{
    return 3 * pixels +
           (task->layout == LAYOUT_NCHW ? turned_pixels(task) * source_side(task).channels : 0);
}

/* `pixel` is of its image, and `at` its place among the sizes. */
static void measure_run(const correlation_check *check, int64_t image, int64_t pixel, int64_t count,
                        const pixel_sizes *sizes, int64_t at, float *turned)
{
    const conv_task *task = &check->plan->whole;
    const tensor_kernels *kernels = plan_tensor_kernels(check->plan);
    const tensor_side side = source_side(task);
    const side_steps steps = steps_of_side(side, task->layout);
    value_matrix pixels = {value_at(task->type, call_source(task, check->call),
                                    image * steps.image + pixel * steps.along[AXIS_W]),
                           task->type, count, side.channels, side.channels};
    if (task->layout == LAYOUT_NCHW) {
        const transposition t =
            plain_transposition(side.channels, count, steps.channel, side.channels);
        check->plan->cpu.kernels->to_lines(&t, pixels.start, turned);
        pixels.start = turned;
    }
    kernels->row_magnitudes(&pixels, NULL, NULL, sizes->squares + at);
    kernels->row_magnitudes(&pixels, profile_scales(task, check->profile), sizes->scaled_sums + at,
                            sizes->scaled_squares + at);
}

pixel_sizes measure_box(const correlation_check *check, int64_t image,
                        const range box[SPATIAL_AXES], float *scratch)
{
    const conv_task *task = &check->plan->whole;
    const tensor_side side = source_side(task);
    const int64_t cols = range_size(box[AXIS_W]), rows = range_size(box[AXIS_H]),
                  count = range_size(box[AXIS_D]) * rows * cols;
    const pixel_sizes sizes = {
        -((box[AXIS_D].first * rows + box[AXIS_H].first) * cols + box[AXIS_W].first),
        {rows * cols, cols, 1},
        scratch,
        scratch + count,
        scratch + 2 * count};
    /* Whole rows follow each other. */
    const int64_t run = cols == side.w ? rows * cols : cols, most = turned_pixels(task);
    for (int64_t at = 0; at < count; at += run) {
        const int64_t plane = box[AXIS_D].first + at / cols / rows,
                      row = box[AXIS_H].first + at / cols % rows,
                      pixel = (plane * side.h + row) * side.w + box[AXIS_W].first;
        for (int64_t i = 0; i < run; i += most)
            measure_run(check, image, pixel + i, min64(most, run - i), &sizes, at + i,
                        scratch + 3 * count);
    }
    /* A pixel counts for more where its large values are in channels with large weights. */
    for (int64_t i = 0; i < count; i++) {
        const float weighted = sizes.scaled_squares[i] * check->profile->heaviest;
        sizes.squares[i] = weighted > sizes.squares[i] ? weighted : sizes.squares[i];
    }
    return sizes;
}

double tile_square(const pixel_sizes *sizes, const range box[SPATIAL_AXES],
                   const int64_t spacing[SPATIAL_AXES])
{
    const double width = (double)ceil_div(max64(range_size(box[AXIS_W]), 1), spacing[AXIS_W]);
    double peak = 0;
    for (int64_t plane = box[AXIS_D].first; plane < box[AXIS_D].end; plane += spacing[AXIS_D]) {
        for (int64_t row = box[AXIS_H].first; row < box[AXIS_H].end; row += spacing[AXIS_H]) {
            const int64_t line =
                sizes->origin + plane * sizes->steps[AXIS_D] + row * sizes->steps[AXIS_H];
            double sum = 0, largest = 0;
            for (int64_t at = line + box[AXIS_W].first; at < line + box[AXIS_W].end;
                 at += spacing[AXIS_W]) {
                sum += sizes->squares[at] + (sizes->scaled_sums[at] > 0 ? LEAST_SQUARE : 0);
                largest = sizes->squares[at] > largest ? sizes->squares[at] : largest;
            }
            if (isnan(sum))
                return NAN;
            /* A transform magnifies some places of a tile more than it does the average one. */
            sum += 2 * fmax(largest - 2 * sum / width, 0);
            peak = sum > peak ? sum : peak;
        }
    }
    return peak / width;
}

double least_size(const correlation_check *check, const pixel_sizes *sizes, const result_window *w,
                  int64_t member)
{
    const conv_task *task = &check->plan->whole;
    const span *cols = &w->spans[AXIS_W];
    const float *shares = profile_shares(task, check->profile);
    double size = 0, square = 0, least = INFINITY, spare_share = check->profile->whole_share;
    for (int64_t i = 0; i < window_lines(w); i++) {
        const window_line line = line_of_window(&task->geometry, w, i, sizes->steps);
        int64_t at = sizes->origin + line.source + member * cols->src_step, tap = line.tap;
        for (int64_t j = 0; j < cols->taps; j++, at += cols->src_tap, tap += cols->tap_step) {
            size += (double)shares[tap] * sizes->scaled_sums[at];
            square += sizes->scaled_squares[at];
            spare_share -= shares[tap];
            least = sizes->scaled_sums[at] < least ? sizes->scaled_sums[at] : least;
        }
    }
    /* Wherever a filter has the rest of its weight, that meets at least the least pixel. */
    const int64_t met = window_lines(w) * cols->taps;
    if (met == geometry_taps(&task->geometry))
        size += fmax(spare_share, 0) * least;
    /* By Cauchy and Schwarz, a filter's blind terms hold no more of the window than this. */
    const double taps = (double)geometry_taps(&task->geometry),
                 blind = check->profile->whole_share / taps *
                         sqrt(check->profile->blind_terms * (double)met / taps);
    return size - fmax(DEVIATIONS * check->profile->deviation, blind) * sqrt(square);
}
