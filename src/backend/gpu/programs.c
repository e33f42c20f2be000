#include "backend/gpu/programs.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/kernels/params.h"
#include "backend/gpu/product_tiles.h"
#include "backend/gpu/sources.h"
#include "kernels/kernels.h"
#include "kernels/terms.h"

const gpu_transform gpu_winograds[] = {{4, 3, 16, 1, GROUP_THREADS, GROUP_THREADS, VALUES_FP32},
                                       {6, 3, 36, 1, GROUP_THREADS, GROUP_THREADS, VALUES_FP32},
                                       {8, 5, 64, 1, GROUP_THREADS, GROUP_THREADS, VALUES_FP32},
                                       {0}};

/* A tile of 32 with 8 lanes fills the 32 KiB of shared memory that OpenCL promises. */
const gpu_transform gpu_ffts[] = {{16, 0, 130, 2, 16, 128, VALUES_FP32},
                                  {32, 0, 514, 2, 8, 128, VALUES_FP32},
                                  {16, 0, 130, 2, 16, 128, VALUES_BF16},
                                  {32, 0, 514, 2, 8, 128, VALUES_BF16},
                                  {0}};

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
    text_append(text, "#define NARROW %d\n", t->type == VALUES_BF16);
    text_append(text, "#define SIZE %d\n#define LOG_SIZE %d\n#define LANES %d\n#define COSINES {",
                t->size, __builtin_ctz((unsigned)t->size), t->lanes);
    for (int step = 0; step < t->size / 2; step++)
        append_float(text, cos(2 * M_PI * step / t->size));
    text_append(text, "}\n");
    return true;
}

static bool define_value(int variant, text_buffer *text)
{
    text_append(text, "#define VALUE %s\n", variant ? "double" : "float");
    return variant < 2;
}

static bool define_spectra(int variant, text_buffer *text)
{
    const bool fp64 = variant == SPECTRA_FP64;
    define_value(fp64, text);
    text_append(text, "#define NARROW %d\n#define POINTS %d\n", variant == SPECTRA_FP16,
                SPECTRA_BYTES / (fp64 ? 16 : 8));
    return variant <= SPECTRA_FP16;
}

static bool define_terms(int variant, text_buffer *text)
{
#define DEFINE_KIND(kind) DEFINE_CONSTANT(text, kind);
    TERMS(DEFINE_KIND)
    FOLDS(DEFINE_KIND)
    return variant == 0;
}

int program_count(void)
{
    return kernel_program_count;
}

gpu_program program_named(const char *name)
{
    for (gpu_program program = 0; program < kernel_program_count; program++)
        if (strcmp(kernel_files[program].stem, name) == 0)
            return program;
    return -1;
}

const char *program_name(gpu_program program)
{
    return program < 0 ? "unknown" : kernel_files[program].stem;
}

/* False if there is no such variant. */
static bool define_variant(gpu_program program, int variant, text_buffer *text)
{
    static const struct {
        const char *name;
        bool (*define)(int variant, text_buffer *text);
    } with_variants[] = {{"product", define_product}, {"winograd", define_winograd},
                         {"fft", define_fft},         {"bank", define_value},
                         {"terms", define_terms},     {"spectra", define_spectra}};
    for (int64_t i = 0; i < COUNT_OF(with_variants); i++)
        if (strcmp(with_variants[i].name, program_name(program)) == 0)
            return with_variants[i].define(variant, text);
    return variant == 0;
}

bool program_has_variant(gpu_program program, int variant)
{
    /* A failed buffer takes no text. */
    return define_variant(program, variant, &(text_buffer){.failed = true});
}

/* Run-time compilers have no files, so each #include gives way to the text that it names. */
static void append_file(text_buffer *text, slice path)
{
    static const char directive[] = "#include \"backend/gpu/kernels/";
    const kernel_file *file = kernel_files;
    while (file->path && !slice_equals(path, file->path))
        file++;
    if (!file->path) {
        text_append(text, "#error there is no file %.*s\n", SLICE_ARGS(path));
        return;
    }
    const char *rest = file->text;
    for (const char *at; (at = strstr(rest, directive));) {
        text_append(text, "%.*s", (int)(at - rest), rest);
        slice after = slice_of(at + strlen(directive));
        append_file(text, slice_cut(&after, "\""));
        rest = after.start;
    }
    text_append(text, "%s", rest);
}

char *program_source(const char *prelude, gpu_program program, int variant)
{
    text_buffer text = {0};
    define_variant(program, variant, &text);
#define DEFINE_ACTIVATION(kind) DEFINE_CONSTANT(&text, kind);
    INLINE_ACTIVATIONS(DEFINE_ACTIVATION)
    OTHER_ACTIVATIONS(DEFINE_ACTIVATION)
    const char *const paths[] = {prelude, "params.h", "shared/common.cl",
                                 kernel_files[program].path};
    for (int64_t i = 0; i < COUNT_OF(paths); i++)
        append_file(&text, slice_of(paths[i]));
    if (!text.failed)
        return text.chars;
    free(text.chars);
    return NULL;
}
