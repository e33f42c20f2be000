#include "backend/gpu/programs.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/kernels/params.h"
#include "backend/gpu/sources.h"
#include "kernels/kernels.h"

const product_tile product_tiles[PRODUCT_TILES] = {
    {128, 128, 8, 8, 8, 2, 0.75}, {128, 64, 16, 8, 8, 2, 0.7}, {64, 64, 16, 4, 4, 2, 0.5},
    {128, 16, 16, 4, 4, 2, 0.3},  {32, 32, 16, 4, 4, 4, 0.3},
};

const gpu_transform gpu_winograds[] = {{4, 3, 16, GROUP_THREADS, GROUP_THREADS, false},
                                       {6, 3, 36, GROUP_THREADS, GROUP_THREADS, false},
                                       {8, 5, 64, GROUP_THREADS, GROUP_THREADS, false},
                                       {0}};

/* A tile of 32 with 8 lanes fills the 32 KiB of shared memory that OpenCL promises. */
const gpu_transform gpu_ffts[] = {{16, 0, 384, 16, 128, false},
                                  {32, 0, 1536, 8, 128, false},
                                  {16, 0, 384, 16, 128, true},
                                  {32, 0, 1536, 8, 128, true},
                                  {0}};

#define DEFINE(text, name) text_append(text, "#define " #name " %d\n", name)

static bool define_product(int variant, text_buffer *text)
{
    const int form = variant / 2 / PRODUCT_TILES % FORM_COUNT;
    const int narrow = variant / 2 / PRODUCT_TILES / FORM_COUNT;
    const product_tile *t = &product_tiles[variant / 2 % PRODUCT_TILES];
    const bool vectors = variant % 2;
    DEFINE(text, FORM_CORRELATE);
    DEFINE(text, FORM_GRADIENT);
    DEFINE(text, FORM_DENSE);
    text_append(text,
                "#define FORM %d\n#define VECTOR %d\n#define TILE_M %d\n#define TILE_N %d\n"
                "#define TILE_K %d\n#define REG_M %d\n#define REG_N %d\n#define RESIDENT %d\n",
                form, vectors ? 4 : 1, t->m, t->n, t->k, t->reg_m, t->reg_n, t->resident);
    text_append(text, "#define NARROW %d\n", narrow);
    /* Each variant takes seconds to compile, so 16 bits have only a large tile and a small one. */
    if (narrow)
        return narrow == 1 && form != FORM_DENSE &&
               (t->m == 32 || (vectors && t->m == 128 && t->n == 64));
    /* Scalar loads would not fit in the registers of the largest tile. */
    return form == FORM_DENSE ? t->m == 64 : vectors || t->n < 128;
}

/* In hexadecimal, which is exact and the same in every locale. */
static void append_float(text_buffer *text, double value)
{
    int exponent;
    const double fraction = frexpf((float)value, &exponent);
    text_append(text, "%s0x%xp%dF,", value < 0 ? "-" : "", (unsigned)ldexp(fabs(fraction), 24),
                exponent - 24);
}

enum { MAX_WINOGRAD = 8 };

/* Row `i` of Toom-Cook's matrices for the data, the filter and the output. The last point is
 * infinity. The others are those of the host's kernels, which amplify rounding errors least. */
static void winograd_rows(const gpu_transform *t, int i, double rows[3][MAX_WINOGRAD])
{
    static const double all_points[MAX_WINOGRAD + 1][MAX_WINOGRAD] = {
        [4] = {0, 1, -1}, [6] = {0, 0.625, -0.625, 1.5, -1.5}, [8] = {0, 0.5, -0.5, 1, -1, 2, -2}};
    const double *points = all_points[t->size];
    const int last = t->size - 1;
    double weight = 1;
    rows[0][0] = 1;
    for (int other = 0; other < last; other++) {
        if (other == i)
            continue;
        for (int j = last; j >= 0; j--)
            rows[0][j] = (j ? rows[0][j - 1] : 0) - points[other] * rows[0][j];
        weight *= points[i] - points[other];
    }
    for (int j = 0; j < t->size; j++) {
        rows[1][j] = i == last ? j == t->taps - 1 : pow(points[i], j) / weight;
        rows[2][j] = i == last ? j == t->size - t->taps : pow(points[i], j);
    }
}

static bool define_winograd(int variant, text_buffer *text)
{
    if (variant >= COUNT_OF(gpu_winograds) - 1)
        return false;
    const gpu_transform *t = &gpu_winograds[variant];
    text_append(text, "#define OUTPUTS %d\n#define TAPS %d\n#define MATRICES {",
                t->size - t->taps + 1, t->taps);
    for (int matrix = 0; matrix < 3; matrix++) {
        for (int i = 0; i < t->size; i++) {
            double rows[3][MAX_WINOGRAD] = {0};
            winograd_rows(t, i, rows);
            text_append(text, i == 0 ? "{{" : "{");
            for (int j = 0; j < t->size; j++)
                append_float(text, rows[matrix][j]);
            text_append(text, i == t->size - 1 ? "}}," : "},");
        }
    }
    text_append(text, "}\n");
    return true;
}

static bool define_fft(int variant, text_buffer *text)
{
    if (variant >= COUNT_OF(gpu_ffts) - 1)
        return false;
    const gpu_transform *t = &gpu_ffts[variant];
    text_append(text, "#define NARROW %d\n", t->narrow);
    text_append(text, "#define SIZE %d\n#define LOG_SIZE %d\n#define LANES %d\n#define COSINES {",
                t->size, __builtin_ctz((unsigned)t->size), t->lanes);
    for (int step = 0; step < t->size / 2; step++)
        append_float(text, cos(2 * M_PI * step / t->size));
    text_append(text, "}\n");
    return true;
}

static bool define_fp64(int variant, text_buffer *text)
{
    text_append(text, "#define NEEDS_FP64\n");
    return variant == 0;
}

static bool define_value(int variant, text_buffer *text)
{
    text_append(text,
                variant ? "#define NEEDS_FP64\n#define VALUE double\n" : "#define VALUE float\n");
    return variant < 2;
}

static bool define_spectra(int variant, text_buffer *text)
{
    const bool fp64 = variant == SPECTRA_FP64;
    define_value(fp64, text);
    text_append(text, "#define NARROW %d\n#define POINTS %d\n", variant == SPECTRA_NARROW,
                SPECTRA_BYTES / (fp64 ? 16 : 8));
    return variant <= SPECTRA_NARROW;
}

static bool define_nothing(int variant, text_buffer *text)
{
    return variant == 0;
}

static const struct {
    const char *name;
    bool (*define)(int variant, text_buffer *text); /* false if there is no such variant */
    const char *sources[2];
} programs[PROGRAM_COUNT] = {
    [PROGRAM_PRODUCT] = {"product", define_product, {source_walk, source_product}},
    [PROGRAM_DEPTHWISE] = {"depthwise", define_nothing, {source_walk, source_depthwise}},
    [PROGRAM_FILTERS] = {"filters", define_nothing, {source_filters}},
    [PROGRAM_WINOGRAD] = {"winograd", define_winograd, {source_tiles, source_winograd}},
    [PROGRAM_FFT] = {"fft", define_fft, {source_tiles, source_fft}},
    [PROGRAM_ARRAYS] = {"arrays", define_nothing, {source_arrays}},
    [PROGRAM_POOL] = {"pool", define_nothing, {source_pool}},
    [PROGRAM_NORM] = {"norm", define_fp64, {source_norm}},
    [PROGRAM_TRAINING] = {"training", define_nothing, {source_training}},
    [PROGRAM_BANK] = {"bank", define_value, {source_bank}},
    [PROGRAM_SPECTRA] = {"spectra", define_spectra, {source_spectra}},
};

const char *program_name(gpu_program program)
{
    return programs[program].name;
}

bool program_has_variant(gpu_program program, int variant)
{
    /* A failed buffer takes no text. */
    return programs[program].define(variant, &(text_buffer){.failed = true});
}

char *program_source(const char *prelude, gpu_program program, int variant)
{
    text_buffer text = {0};
    programs[program].define(variant, &text);
    DEFINE(&text, ACTIVATION_RELU);
    DEFINE(&text, ACTIVATION_RELU6);
    DEFINE(&text, ACTIVATION_SILU);
    DEFINE(&text, ACTIVATION_SIGMOID);
    DEFINE(&text, ACTIVATION_TANH);
    const char *const *own = programs[program].sources;
    text_append(&text, "%s%s%s%s%s", prelude, source_params, source_common, own[0],
                own[1] ? own[1] : "");
    if (!text.failed)
        return text.chars;
    free(text.chars);
    return NULL;
}
