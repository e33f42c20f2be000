/* Filters that have a name. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "filter/bank.h"

enum { LARGEST_NUMBER = 1000000, LARGEST_GABOR_NUMBER = 10000 };

/* What a name says. */
typedef struct {
    pleat_filter_bank head; /* without its sizes */
    double sizes[3];        /* its first number, along the depth, the height and the width */
    double second;
    int axis; /* of a Sobel filter, or -1 for all */
} named_bank;

typedef pleat_status bank_maker(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error);

/* Fills in one factor, unless `weights` is NULL. Returns its length. */
typedef int64_t line_maker(double size, double *weights);

static pleat_status make_factors(named_bank *wanted, line_maker *line, pleat_filter_bank **bank,
                                 pleat_error *error)
{
    pleat_filter_bank *head = &wanted->head;
    head->factored = true;
    head->t = head->is_3d ? line(wanted->sizes[0], NULL) : 1;
    head->r = line(wanted->sizes[1], NULL);
    head->s = line(wanted->sizes[2], NULL);
    TRY(bank_alloc(head, bank, error));
    line(wanted->sizes[1], (*bank)->weights);
    line(wanted->sizes[2], (*bank)->weights + head->r);
    if (head->is_3d)
        line(wanted->sizes[0], (*bank)->weights + head->r + head->s);
    return PLEAT_OK;
}

/* Cut off at 4 sigma and scaled to a sum of 1, as scipy.ndimage.gaussian_filter does. */
static int64_t bell_line(double sigma, double *weights)
{
    const int64_t radius = (int64_t)(4 * sigma + 0.5), size = 2 * radius + 1;
    double sum = 0;
    for (int64_t j = 0; weights && j < size; j++)
        sum += weights[j] = j == radius ? 1 : exp(-0.5 * pow((double)(j - radius) / sigma, 2));
    for (int64_t j = 0; weights && j < size; j++)
        weights[j] /= sum;
    return size;
}

static int64_t flat_line(double size, double *weights)
{
    for (int64_t j = 0; weights && j < (int64_t)size; j++)
        weights[j] = 1 / size;
    return (int64_t)size;
}

static pleat_status gaussian(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error)
{
    return make_factors(wanted, bell_line, bank, error);
}

static pleat_status box(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error)
{
    return make_factors(wanted, flat_line, bank, error);
}

/* Even waves under a round bell of one octave's bandwidth, with no response to a flat image. */
static pleat_status gabor(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error)
{
    const double wavelength = wanted->sizes[2], sigma = 0.56 * wavelength;
    const int64_t k = (int64_t)wanted->second, radius = (int64_t)ceil(3 * sigma);
    const int64_t size = 2 * radius + 1;
    TRY(bank_alloc(
        &(pleat_filter_bank){k, 1, size, size, .origin = BANK_OF_NAME, wanted->head.name}, bank,
        error));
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

/* Where tap i of a filter of 3 along each axis lies: -1, 0 or 1. */
static int offset_along(const pleat_filter_bank *bank, int64_t i, int axis)
{
    return (int)(axis == 2 ? i % 3 : axis == 1 ? i / 3 % 3 : bank->is_3d ? i / 9 : 1) - 1;
}

static pleat_status make_cubes(named_bank *wanted, int64_t k, pleat_filter_bank **bank,
                               pleat_error *error)
{
    pleat_filter_bank *head = &wanted->head;
    head->k = k;
    head->is_lone = k == 1;
    head->t = head->is_3d ? 3 : 1;
    head->r = head->s = 3;
    return bank_alloc(head, bank, error);
}

/* A difference along one axis, and 1 2 1 along the others. */
static pleat_status sobel(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error)
{
    const int first = wanted->head.is_3d ? 0 : 1;
    TRY(make_cubes(wanted, wanted->axis < 0 ? 3 - first : 1, bank, error));
    const int64_t taps = bank_filter_weights(*bank);
    for (int64_t i = 0; i < (*bank)->k * taps; i++) {
        const int along = wanted->axis < 0 ? first + (int)(i / taps) : wanted->axis;
        int weight = 1;
        for (int axis = first; axis < 3; axis++) {
            const int offset = offset_along(*bank, i % taps, axis);
            weight *= axis == along ? offset : 2 - offset * offset;
        }
        (*bank)->weights[i] = weight;
    }
    return PLEAT_OK;
}

static pleat_status laplacian(named_bank *wanted, pleat_filter_bank **bank, pleat_error *error)
{
    TRY(make_cubes(wanted, 1, bank, error));
    for (int64_t i = 0; i < bank_filter_weights(*bank); i++) {
        int steps = 0;
        for (int axis = 0; axis < 3; axis++)
            steps += offset_along(*bank, i, axis) != 0;
        (*bank)->weights[i] = steps > 0 ? steps == 1 : wanted->head.is_3d ? -6 : -4;
    }
    return PLEAT_OK;
}

static const struct {
    const char *name;
    bank_maker *make;
    int axis;
    const char *usage;  /* NULL if it takes no numbers */
    double defaults[2]; /* 0 where there is no such number */
} names[] = {
    {"gaussian", gaussian, 0, "gaussian:SIGMA, or one for each axis as in 1x2x2", {1}},
    {"box", box, 0, "box:SIZE, a whole number, or one for each axis as in 3x5x5", {3}},
    {"gabor", gabor, 0, "gabor:WAVELENGTH:ORIENTATIONS, the last a whole number", {8, 8}},
    {"sobel", sobel, .axis = -1},
    {"sobel-z", sobel, .axis = 0},
    {"sobel-y", sobel, .axis = 1},
    {"sobel-x", sobel, .axis = 2},
    {"laplacian", laplacian, .axis = 0},
};

static named_bank named_bank_of(int name, double size, bool is_3d)
{
    return (named_bank){{1, .is_3d = is_3d, .is_lone = true, .origin = BANK_OF_NAME, name, size},
                        {size, size, size},
                        names[name].defaults[1],
                        names[name].axis};
}

static int largest_number(int name)
{
    return names[name].make == gabor ? LARGEST_GABOR_NUMBER : LARGEST_NUMBER;
}

static bool read_number(slice text, int name, bool whole, double least, double *number)
{
    return slice_to_real(text, number) && *number >= least && *number <= largest_number(name) &&
           (!whole || *number == floor(*number));
}

/* Among several sigmas, one may be 0. */
static bool read_numbers(slice rest, int name, named_bank *wanted)
{
    bank_maker *const make = names[name].make;
    slice first = slice_cut(&rest, ":");
    const bool several = memchr(first.start, 'x', (size_t)first.length);
    double sizes[3] = {0};
    int count = 0;
    for (; first.start; count++)
        if (count == (make == gabor ? 1 : 3) ||
            !read_number(slice_cut(&first, "x"), name, make == box,
                         several && make == gaussian ? 0 : 0.001, &sizes[count]))
            return false;
    *wanted = named_bank_of(name, sizes[0], count == 3);
    if (several) {
        wanted->head.origin = BANK_OF_SIZED_NAME;
        memcpy(wanted->sizes + 3 - count, sizes, (size_t)count * sizeof *sizes);
    }
    return !rest.start || (make == gabor && read_number(rest, name, true, 1, &wanted->second));
}

pleat_status bank_of_name(const char *text, pleat_filter_bank **bank, pleat_error *error)
{
    slice rest = slice_of(text);
    const slice name = slice_cut(&rest, ":");
    int at = 0;
    while (at < COUNT_OF(names) && !slice_equals(name, names[at].name))
        at++;
    if (at == COUNT_OF(names))
        return PLEAT_OK;
    if (rest.start && !names[at].usage)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: %s takes no numbers", text, names[at].name);
    named_bank wanted =
        named_bank_of(at, names[at].defaults[0], names[at].make == sobel && names[at].axis == 0);
    if (rest.start && !read_numbers(rest, at, &wanted))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the form is %s, from 0.001 to %d", text,
                    names[at].usage, largest_number(at));
    return names[at].make(&wanted, bank, error);
}

pleat_status bank_of_name_in_3d(const pleat_filter_bank *flat, pleat_filter_bank **deep,
                                pleat_error *error)
{
    named_bank wanted = named_bank_of(flat->name, flat->size, true);
    return names[flat->name].make == gabor ? PLEAT_OK
                                           : names[flat->name].make(&wanted, deep, error);
}
