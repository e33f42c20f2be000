#include "conv/survey.h"

#include <math.h>

#include "base/memory.h"
#include "kernels/peak.h"

enum {
    CELL_PIXELS = 16,    /* that a mean is taken over; half as many if they are a line or more */
    LEAST_VALUES = 8192, /* in a stretch */
    LEAST_PIXELS = 64,
    MOST_TOGETHER = 512, /* sums on the stack */
    MOST_STRETCHES = 16384,
    MOST_FLOATS = 1 << 18
};

static int64_t least_stretch(int64_t channels)
{
    return round_up(ceil_div(LEAST_VALUES, channels), LEAST_PIXELS);
}

static int64_t stretch_floats(int64_t channels, bool by_channel)
{
    return by_channel ? channels : 1;
}

static int64_t most_stretches(int64_t pixels, int64_t channels, bool by_channel)
{
    return clamp64(MOST_FLOATS / stretch_floats(channels, by_channel), 1,
                   min64(ceil_div(pixels, least_stretch(channels)), MOST_STRETCHES));
}

int64_t survey_floats(int64_t pixels, int64_t channels, bool by_channel)
{
    return round_up(most_stretches(pixels, channels, by_channel) *
                        (stretch_floats(channels, by_channel) + 1),
                    LINE);
}

void survey_start(const cpu_team *cpu, tensor_survey *s, float *memory)
{
    s->kernels = cpu->kernels->tensors[s->type];
    s->pixels = s->images * s->image_pixels;
    s->stretch = round_up(
        ceil_div(s->pixels, most_stretches(s->pixels, s->channels, s->by_channel)), LEAST_PIXELS);
    s->stretches = ceil_div(s->pixels, s->stretch);
    s->squares = memory;
    s->done = (bool *)(memory + s->stretches * stretch_floats(s->channels, s->by_channel));
    memset(s->done, 0, (size_t)s->stretches);
}

/* `rows` runs of `run` pixels each, from pixel `first` on. */
static value_matrix runs_of_pixels(const tensor_survey *s, int64_t first, int64_t rows, int64_t run)
{
    return (value_matrix){value_at(s->type, s->values, first * s->channels), s->type, rows,
                          run * s->channels, run * s->channels};
}

/* In NCHW: all channels of the first `most` of some pixels, or of those in the same image. */
static value_matrix planes_of_pixels(const tensor_survey *s, range pixels, int64_t most)
{
    const int64_t place = pixels.first % s->image_pixels;
    return (value_matrix){
        value_at(s->type, s->values, (pixels.first - place) * s->channels + place), s->type,
        s->channels, min64(min64(range_size(pixels), most), s->image_pixels - place),
        s->image_pixels};
}

static float peak_of(const float *squares, int64_t count)
{
    float peak = 0, total = 0;
#pragma omp simd reduction(max : peak) reduction(+ : total)
    for (int64_t i = 0; i < count; i++) {
        peak = squares[i] > peak ? squares[i] : peak;
        total += squares[i];
    }
    return isnan(total) ? NAN : peak;
}

float survey_peak(const tensor_survey *survey, range stretches)
{
    return peak_of(survey->squares + stretches.first, range_size(stretches));
}

/* Where neighbours are in different tiles, a mean over them says little, and few are taken. */
static int64_t cell_pixels(const tensor_survey *s)
{
    enum { LEAST_CELL_VALUES = 64 };
    int64_t cell = s->channels < LINE ? CELL_PIXELS : CELL_PIXELS / 2;
    while (s->spacing > 1 && cell / 2 * s->channels >= LEAST_CELL_VALUES)
        cell /= 2;
    return cell;
}

/* These two write the sums of squares of the next cells, take those from `pixels`, and return their
 * count. */
static int64_t sum_cells(const tensor_survey *s, range *pixels, int64_t cell, float *squares)
{
    const int64_t run = min64(cell, range_size(*pixels));
    const value_matrix cells =
        runs_of_pixels(s, pixels->first, min64(range_size(*pixels) / run, MOST_TOGETHER), run);
    s->kernels->row_magnitudes(&cells, NULL, NULL, squares);
    pixels->first += cells.rows * run;
    return cells.rows;
}

static int64_t sum_planar_cells(const tensor_survey *s, range *pixels, int64_t cell, float *squares)
{
    const value_matrix planes = planes_of_pixels(s, *pixels, MOST_TOGETHER);
    int64_t count = round_up(planes.cols, cell);
    floats_zero(squares, count);
    s->kernels->column_magnitudes(&planes, NULL, squares);
    for (; cell > 1; cell /= 2) {
        count /= 2;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            squares[i] = squares[2 * i] + squares[2 * i + 1];
    }
    pixels->first += planes.cols;
    return count;
}

static float peak_of_cells(const tensor_survey *s, range pixels)
{
    const int64_t cell = cell_pixels(s);
    float peak = 0, squares[MOST_TOGETHER];
    while (range_size(pixels) > 0 && !isnan(peak)) {
        const float next =
            peak_of(squares, (s->layout == LAYOUT_NCHW ? sum_planar_cells
                                                       : sum_cells)(s, &pixels, cell, squares));
        peak = next <= peak ? peak : next;
    }
    return peak / (float)max64(cell / s->spacing, 1);
}

static void sum_planes(const tensor_survey *s, range pixels, float *squares)
{
    floats_zero(squares, s->channels);
    while (range_size(pixels) > 0) {
        value_matrix planes = planes_of_pixels(s, pixels, INT64_MAX);
        for (int64_t c = 0; c < s->channels; c += MOST_TOGETHER) {
            float sums[MOST_TOGETHER];
            value_matrix some = planes;
            some.start = value_at(s->type, planes.start, c * planes.row_stride);
            some.rows = min64(MOST_TOGETHER, s->channels - c);
            s->kernels->row_magnitudes(&some, NULL, NULL, sums);
#pragma omp simd
            for (int64_t i = 0; i < some.rows; i++)
                squares[c + i] += sums[i];
        }
        pixels.first += planes.cols;
    }
}

/* Narrow pixels are taken several to a row, to fill the vectors. */
static void sum_by_channel(const tensor_survey *s, range pixels, float *squares)
{
    enum { WIDE = 64, MOST_COLUMNS = WIDE * LINE };
    const int64_t run = s->channels < WIDE ? LINE / greatest_common_divisor(s->channels, LINE) : 1,
                  rows = range_size(pixels) / run;
    float side_by_side[MOST_COLUMNS], *columns = run > 1 ? side_by_side : squares;
    floats_zero(squares, s->channels);
    floats_zero(columns, run * s->channels);
    const value_matrix whole = runs_of_pixels(s, pixels.first, rows, run),
                       rest = runs_of_pixels(s, pixels.first + rows * run, 1,
                                             range_size(pixels) % run);
    s->kernels->column_magnitudes(&whole, NULL, columns);
    s->kernels->column_magnitudes(&rest, NULL, columns);
    for (int64_t i = 0; run > 1 && i < run; i++)
        for (int64_t c = 0; c < s->channels; c++)
            squares[c] += columns[i * s->channels + c];
}

static void survey_stretch(const void *shared, int64_t index, int thread)
{
    const tensor_survey *s = shared;
    const range pixels = block_range(index, s->stretch, s->pixels);
    if (s->done[index])
        return;
    if (s->by_channel)
        (s->layout == LAYOUT_NCHW ? sum_planes : sum_by_channel)(s, pixels,
                                                                 s->squares + index * s->channels);
    else
        s->squares[index] = peak_of_cells(s, pixels);
    s->done[index] = true;
}

void survey_parts(const tensor_survey *survey, range parts, int64_t image_parts)
{
    if (!survey)
        return;
    const int64_t before = survey->first_image * image_parts, all = survey->images * image_parts;
    for (int64_t i = (before + parts.first) * survey->stretches / all;
         i < (before + parts.end) * survey->stretches / all; i++)
        survey_stretch(survey, i, 0);
}

void survey_finish(const cpu_team *cpu, const tensor_survey *survey)
{
    if (memchr(survey->done, false, (size_t)survey->stretches))
        parallel_for(cpu->threads, survey->stretches, survey_stretch, survey);
}

void filter_survey_start(const conv_plan *plan, const float *w, filter_survey *survey)
{
    survey->kernels = peak_kernels_for(plan->cpu.kernels, VALUES_FP32);
    survey->w = w;
    survey->size = geometry_w_size(&plan->whole.geometry);
    atomic_init(&survey->peak_bits, 0);
    atomic_init(&survey->told, 0);
}

static void raise_peak(filter_survey *survey, const value_matrix *weights)
{
    const uint_least32_t bits = survey->kernels->peak_bits(weights);
    uint_least32_t known = atomic_load_explicit(&survey->peak_bits, memory_order_relaxed);
    while (bits > known && !atomic_compare_exchange_weak(&survey->peak_bits, &known, bits))
        continue;
}

/* Filters of up to one block are read again faster than they are told of. */
enum { WEIGHT_BLOCK = 1 << 15 };

void survey_filters(const conv_plan *plan, const float *first, int64_t rows, int64_t cols,
                    int64_t row_stride)
{
    filter_survey *survey = plan->w_survey;
    if (!survey || survey->size <= WEIGHT_BLOCK ||
        (uintptr_t)first - (uintptr_t)survey->w >= (uintptr_t)float_bytes(survey->size))
        return;
    raise_peak(survey, &(value_matrix){first, VALUES_FP32, rows, cols, row_stride});
    atomic_fetch_add_explicit(&survey->told, rows * cols, memory_order_relaxed);
}

static void survey_weights(const void *shared, int64_t item, int thread)
{
    filter_survey *survey = *(filter_survey *const *)shared;
    const range block = block_range(item, WEIGHT_BLOCK, survey->size);
    raise_peak(survey,
               &(value_matrix){survey->w + block.first, VALUES_FP32, 1, range_size(block), 0});
}

float filter_survey_finish(const cpu_team *cpu, filter_survey *survey)
{
    if (atomic_load(&survey->told) < survey->size)
        parallel_for(cpu->threads, ceil_div(survey->size, WEIGHT_BLOCK), survey_weights,
                     (const void *)&survey);
    const uint32_t bits = atomic_load(&survey->peak_bits);
    float peak;
    memcpy(&peak, &bits, sizeof peak);
    return peak;
}

static float greatest_square(const tensor_survey *s)
{
    return peak_of(s->squares, s->stretches * stretch_floats(s->channels, s->by_channel));
}

bool survey_is_finite(const tensor_survey *survey)
{
    return isfinite(greatest_square(survey));
}

/* The squares of tiny values are 0 too, so the values are read again, as filters would be. */
bool survey_is_blank(const cpu_team *cpu, const tensor_survey *survey)
{
    if (survey->type != VALUES_FP32 || greatest_square(survey) != 0)
        return false;
    filter_survey values = {.kernels = peak_kernels_for(cpu->kernels, VALUES_FP32),
                            .w = survey->values,
                            .size = survey->pixels * survey->channels};
    return filter_survey_finish(cpu, &values) == 0;
}
