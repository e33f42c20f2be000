/* What the cmocka tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pleat/pleat.h>

#include "base/memory.h"
#include "conv_check.h"

/* For the last argument of calls inside the two macros below. */
extern pleat_error last_error;

_Noreturn void fail_with_last_error(const char *call);

#define ASSERT_OK(call)                  \
    do {                                 \
        if ((call) != PLEAT_OK)          \
            fail_with_last_error(#call); \
    } while (0)

#define ASSERT_FAILS(call, status, words)           \
    do {                                            \
        assert_int_equal(call, status);             \
        ASSERT_CONTAINS(last_error.message, words); \
    } while (0)

#define ASSERT_CONTAINS(text, words)                     \
    do {                                                 \
        if (!strstr(text, words))                        \
            fail_msg("'%s' is not in: %s", words, text); \
    } while (0)

#define ASSERT_NEAR(actual, expected, tolerance) \
    check_near(actual, expected, tolerance, #actual, __LINE__)
void check_near(double actual, double expected, double tolerance, const char *what, int line);

/* Group fixtures: tests run in an empty folder of their own. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

void write_file(const char *path, const void *bytes, size_t size);
void write_gzip(const char *path, const void *bytes, size_t size);

/* Terminated, so that text can be searched; free it. `size` may be NULL. */
char *read_file(const char *path, size_t *size);

/* Entries of a folder, hidden ones included. */
int count_files(const char *folder);

void write_idx(const char *path, int rank, const int64_t *shape, const uint8_t *values);

/* Noisy 28x28 images with a bright square whose place tells which of 4 classes they are. */
enum { TOY_SIZE = 28, TOY_PIXELS = TOY_SIZE * TOY_SIZE, TOY_CLASSES = 4 };
void draw_toy_images(int64_t n, uint64_t seed, uint8_t *pixels, uint8_t *labels);

/* A new folder of such images in MNIST's files. With no `test` images there are no test files. */
void write_toy_folder(const char *folder, int64_t training, int64_t test);

/* It stores no tuning results, and appends its notices to `notices`. */
pleat_context *test_context(int threads, bool deterministic);
pleat_context_options test_options(void);
extern char notices[16384];

float *random_floats(int64_t count, rng *r);

/* For calls that only need somewhere to send their notices. It is never destroyed. */
pleat_context *plain_context(void);
