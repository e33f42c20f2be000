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

/* A variant of Winograd's transforms or of the FFT. Each list ends with a size of 0. */
typedef struct {
    int size;
    int taps;           /* 0 if any filter that fits will do */
    int points, parts;  /* a complex point has two parts */
    int lanes, threads; /* channels and threads of a group */
    value_type type;    /* of its points */
} gpu_transform;

extern const gpu_transform gpu_winograds[], gpu_ffts[];
