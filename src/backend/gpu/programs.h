/* The table of programs: kernel sources, and the sets of defines that each is compiled with.
 * Nothing else is ever compiled, so a test can walk every variant. */
#pragma once

#include "base/arith.h"
#include "base/text.h"

typedef enum {
    PROGRAM_PRODUCT,
    PROGRAM_DEPTHWISE,
    PROGRAM_FILTERS,
    PROGRAM_WINOGRAD,
    PROGRAM_FFT,
    PROGRAM_ARRAYS,
    PROGRAM_POOL,
    PROGRAM_NORM,
    PROGRAM_TRAINING,
    PROGRAM_BANK, /* variant 1 is fp64 */
    PROGRAM_SPECTRA,
    PROGRAM_COUNT
} gpu_program;

enum { SPECTRA_FP32, SPECTRA_FP64, SPECTRA_NARROW };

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

static inline int product_variant(product_form form, int tile, bool vectors, bool narrow)
{
    return ((narrow * FORM_COUNT + (int)form) * PRODUCT_TILES + tile) * 2 + vectors;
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
    bool narrow;        /* its points are bf16 */
} gpu_transform;

extern const gpu_transform gpu_winograds[], gpu_ffts[];
