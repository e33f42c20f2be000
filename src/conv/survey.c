#include "conv/survey.h"

#include <math.h>

#include "base/memory.h"

enum {
    CELL_PIXELS = 16,    /* that a mean is taken over; half as many if they are a line or more */
    LEAST_VALUES = 8192, /* in a stretch */
    LEAST_PIXELS = 64,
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

tensor_survey survey_start(const cpu_team *cpu, value_type type, const void *values, int64_t images,
                           int64_t image_pixels, int64_t channels, bool by_channel, float *memory)
{
    tensor_survey s = {.kernels = cpu->kernels->tensors[type],
                       .type = type,
                       .values = values,
                       .images = images,
                       .pixels = images * image_pixels,
                       .channels = channels,
                       .by_channel = by_channel,
                       .squares = memory};
    s.stretch =
        round_up(ceil_div(s.pixels, most_stretches(s.pixels, channels, by_channel)), LEAST_PIXELS);
    s.stretches = ceil_div(s.pixels, s.stretch);
    s.done = (bool *)(memory + s.stretches * stretch_floats(channels, by_channel));
    memset(s.done, 0, (size_t)s.stretches);
    return s;
}

/* `rows` runs of `run` pixels each, from pixel `first` on. */
static value_matrix runs_of_pixels(const tensor_survey *s, int64_t first, int64_t rows, int64_t run)
{
    return (value_matrix){value_at(s->type, s->values, first * s->channels), s->type, rows,
                          run * s->channels, run * s->channels};
}

static float peak_of_cells(const tensor_survey *s, range pixels)
{
    enum { MOST_CELLS = 128 };
    const int64_t cell = s->channels < LINE ? CELL_PIXELS : CELL_PIXELS / 2;
    float peak = 0, total = 0, squares[MOST_CELLS];
    while (range_size(pixels) > 0) {
        const int64_t run = min64(cell, range_size(pixels));
        const value_matrix cells =
            runs_of_pixels(s, pixels.first, min64(range_size(pixels) / run, MOST_CELLS), run);
        s->kernels->row_magnitudes(&cells, NULL, NULL, squares);
#pragma omp simd reduction(max : peak) reduction(+ : total)
        for (int64_t i = 0; i < cells.rows; i++) {
            peak = squares[i] > peak ? squares[i] : peak;
            total += squares[i];
        }
        pixels.first += cells.rows * run;
    }
    return isnan(total) ? NAN : peak / (float)cell;
}

/* Narrow pixels are taken several to a row, to fill the vectors. */
static void sum_by_channel(const tensor_survey *s, range pixels, float *squares)
{
    enum { WIDE = 64, MOST_COLUMNS = WIDE * LINE };
    const int64_t run = s->channels < WIDE ? LINE : 1, rows = range_size(pixels) / run;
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
        sum_by_channel(s, pixels, s->squares + index * s->channels);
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
