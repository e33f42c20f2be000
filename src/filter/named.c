/* Filters that have a name. */
#include <math.h>

#include "base/text.h"
#include "filter/bank.h"

enum { MAX_PARAMETERS = 2, LARGEST_PARAMETER = 10000 };

typedef pleat_status bank_maker(const double *parameters, pleat_filter_bank **bank,
                                pleat_error *error);

/* Cut off at 4 sigma and scaled to a sum of 1, as scipy.ndimage.gaussian_filter does. */
static pleat_status gaussian(const double *parameters, pleat_filter_bank **bank, pleat_error *error)
{
    const double sigma = parameters[0];
    const int64_t radius = (int64_t)(4 * sigma + 0.5), size = 2 * radius + 1;
    TRY(bank_alloc_factored(size, size, bank, error));
    double *const weights = (*bank)->weights, sum = 0;
    for (int64_t j = 0; j < size; j++)
        sum += weights[j] = exp(-0.5 * pow((double)(j - radius) / sigma, 2));
    for (int64_t j = 0; j < size; j++)
        weights[size + j] = weights[j] /= sum;
    return PLEAT_OK;
}

static pleat_status box(const double *parameters, pleat_filter_bank **bank, pleat_error *error)
{
    const int64_t size = (int64_t)parameters[0];
    TRY(bank_alloc_factored(size, size, bank, error));
    for (int64_t i = 0; i < 2 * size; i++)
        (*bank)->weights[i] = 1 / (double)size;
    return PLEAT_OK;
}

/* Even waves under a round bell of one octave's bandwidth, with no response to a flat image. */
static pleat_status gabor(const double *parameters, pleat_filter_bank **bank, pleat_error *error)
{
    const double wavelength = parameters[0], sigma = 0.56 * wavelength;
    const int64_t k = (int64_t)parameters[1], radius = (int64_t)ceil(3 * sigma);
    const int64_t size = 2 * radius + 1;
    TRY(bank_alloc(k, size, size, bank, error));
    for (int64_t f = 0; f < k; f++) {
        const double angle = M_PI * (double)f / (double)k;
        double *const weights = (*bank)->weights + f * size * size, bells = 0, waves = 0;
        for (int pass = 0; pass < 2; pass++) {
            for (int64_t i = 0; i < size * size; i++) {
                const int64_t row = i / size;
                const double y = (double)(row - radius), x = (double)(i % size - radius);
                const double bell = exp(-(x * x + y * y) / (2 * sigma * sigma));
                const double wave = cos(2 * M_PI * (x * cos(angle) + y * sin(angle)) / wavelength);
                if (pass == 0) {
                    bells += bell;
                    waves += bell * wave;
                } else {
                    weights[i] = bell * (wave - waves / bells) / bells;
                }
            }
        }
    }
    return PLEAT_OK;
}

static const double sobel[] = {-1, -2, -1, 0,  0, 0, 1,  2, 1, /* down */
                               -1, 0,  1,  -2, 0, 2, -1, 0, 1 /* across */};
static const double laplacian[] = {0, 1, 0, 1, -4, 1, 0, 1, 0};

static const struct {
    const char *name, *usage;
    bank_maker *make;
    double defaults[MAX_PARAMETERS]; /* 0 where there is no such parameter */
    bool whole[MAX_PARAMETERS];
    const double *fixed; /* `count` filters of 3x3, in place of `make` */
    int count;
} names[] = {
    {"gaussian", "gaussian:SIGMA", gaussian, .defaults = {1}},
    {"box", "box:SIZE, a whole number", box, {3}, .whole = {true}},
    {"gabor",
     "gabor:WAVELENGTH:ORIENTATIONS, the last a whole number",
     gabor,
     {8, 8},
     .whole = {false, true}},
    {"sobel", .fixed = sobel, .count = 2},
    {"sobel-y", .fixed = sobel, .count = 1},
    {"sobel-x", .fixed = sobel + 9, .count = 1},
    {"laplacian", .fixed = laplacian, .count = 1},
};

pleat_status bank_of_name(const char *text, pleat_filter_bank **bank, pleat_error *error)
{
    slice rest = slice_of(text);
    const slice name = slice_cut(&rest, ":");
    int64_t at = 0;
    while (at < COUNT_OF(names) && !slice_equals(name, names[at].name))
        at++;
    if (at == COUNT_OF(names))
        return PLEAT_OK;
    if (rest.start && names[at].fixed)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: %s takes no numbers", text, names[at].name);
    double given[MAX_PARAMETERS] = {names[at].defaults[0], names[at].defaults[1]};
    for (int i = 0; rest.start; i++)
        if (i == MAX_PARAMETERS || given[i] == 0 ||
            !slice_to_real(slice_cut(&rest, ":"), &given[i]) || given[i] < 0.001 ||
            given[i] > LARGEST_PARAMETER || (names[at].whole[i] && given[i] != floor(given[i])))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the form is %s, from 0.001 to %d", text,
                        names[at].usage, LARGEST_PARAMETER);
    TRY(names[at].fixed ? bank_alloc(names[at].count, 3, 3, bank, error)
                        : names[at].make(given, bank, error));
    for (int i = 0; i < 9 * names[at].count; i++)
        (*bank)->weights[i] = names[at].fixed[i];
    (*bank)->is_matrix = (*bank)->k == 1 && names[at].make != gabor;
    return PLEAT_OK;
}
