/* Each file kernels/NAME.cl is a program, named NAME. It is compiled after kernels/params.h and
 * kernels/shared/common.cl, and may include other files of that folder. Most have one
 * variant; programs.c has the sets of defines of the others. Nothing else is ever compiled, so a
 * test can walk every variant. */
#pragma once

#include "base/arith.h"
#include "base/bf16.h"
#include "base/text.h"

typedef int gpu_program; /* from 0 to program_count() - 1 */

int program_count(void);
gpu_program program_named(const char *name); /* -1 if there is none */

#define PROGRAM_PRODUCT program_named("product")
#define PROGRAM_WINOGRAD program_named("winograd")
#define PROGRAM_FFT program_named("fft")
#define PROGRAM_BANK program_named("bank") /* variant 1 is fp64 */
#define PROGRAM_SPECTRA program_named("spectra")

enum { SPECTRA_FP32, SPECTRA_FP64, SPECTRA_FP16 };

#define MAX_PROGRAM_VARIANTS 64

const char *program_name(gpu_program program);
bool program_has_variant(gpu_program program, int variant);

/* All that the compiler gets. Free it; NULL if there is no memory. */
char *program_source(const char *prelude, gpu_program program, int variant);

typedef enum { FORM_CORRELATE, FORM_GRADIENT, FORM_DENSE, FORM_COUNT } product_form;

typedef struct {
    int m, n, k;      /* of a group of threads */
    int reg_m, reg_n; /* of one thread */
    int resident;     /* groups that must fit in one multiprocessor */
    double speed;     /* the cost model's guess at its share of the peak */
} product_tile;

enum { PRODUCT_TILES = 5 };
extern const product_tile product_tiles[PRODUCT_TILES];

static inline int product_variant(product_form form, int tile, bool vectors, value_type type)
{
    return (((int)type * FORM_COUNT + (int)form) * PRODUCT_TILES + tile) * 2 + vectors;
}

static inline int product_threads(const product_tile *t)
{
    return t->m / t->reg_m * (t->n / t->reg_n);
}

/* A variant of Winograd's transforms or of the FFT. Each list ends with a size of 0. */
typedef struct {
    int size;
    int taps; /* 0 if any filter that fits will do */
    int points;
    int lanes, threads; /* channels and threads of a group */
    value_type type;    /* of its points */
} gpu_transform;

extern const gpu_transform gpu_winograds[], gpu_ffts[];
