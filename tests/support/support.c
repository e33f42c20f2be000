#include "support.h"

#include <dirent.h>
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

pleat_error last_error;
char notices[16384];
static char scratch_folder[4096];

void fail_with_last_error(const char *call)
{
    fail_msg("%s: %s", call, last_error.message);
    abort();
}

void check_near(double actual, double expected, double tolerance, const char *what, int line)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("line %d: %s is %.9g, not within %.3g of %.9g", line, what, actual, tolerance,
                 expected);
}

int enter_scratch_folder(void **state)
{
    snprintf(scratch_folder, sizeof scratch_folder, "%s/pleat-test-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(scratch_folder) ? chdir(scratch_folder) : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    return remove(path);
}

int leave_scratch_folder(void **state)
{
    return chdir("/") || nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_gzip(const char *path, const void *bytes, size_t size)
{
    gzFile file = gzopen(path, "wb");
    assert_int_equal(gzwrite(file, bytes, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
}

char *read_file(const char *path, size_t *size)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    char *bytes = calloc((size_t)info.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    assert_int_equal(fread(bytes, 1, (size_t)info.st_size, file), info.st_size);
    fclose(file);
    if (size)
        *size = (size_t)info.st_size;
    return bytes;
}

int count_files(const char *folder)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, NULL);
    assert_true(count >= 2);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

void write_idx(const char *path, int rank, const int64_t *shape, const uint8_t *values)
{
    int64_t count;
    assert_true(checked_product(shape, rank, &count));
    const size_t header = 4 + 4 * (size_t)rank;
    uint8_t *bytes = calloc(header + (size_t)count, 1);
    bytes[2] = 8;
    bytes[3] = (uint8_t)rank;
    for (int i = 0; i < 4 * rank; i++)
        bytes[4 + i] = (uint8_t)(shape[i / 4] >> (24 - i % 4 * 8));
    memcpy(bytes + header, values, (size_t)count);
    (strstr(path, ".gz") ? write_gzip : write_file)(path, bytes, header + (size_t)count);
    free(bytes);
}

void draw_toy_images(int64_t n, uint64_t seed, uint8_t *pixels, uint8_t *labels)
{
    rng r = rng_stream(seed, RNG_SYNTHETIC, 0);
    for (int64_t i = 0; i < n; i++) {
        labels[i] = (uint8_t)(i % TOY_CLASSES);
        const int64_t top = i % TOY_CLASSES / 2 * 14 + rng_below(&r, 8),
                      left = i % 2 * 14 + rng_below(&r, 8);
        for (int64_t j = 0; j < TOY_PIXELS; j++) {
            const int64_t row = j / TOY_SIZE - top, col = j % TOY_SIZE - left;
            *pixels++ = (uint8_t)(rng_below(&r, 100) +
                                  (row >= 0 && row < 6 && col >= 0 && col < 6 ? 150 : 0));
        }
    }
}

static void write_toy_split(const char *folder, const char *split, int64_t n, const char *ending)
{
    uint8_t *pixels = malloc((size_t)n * TOY_PIXELS), *labels = malloc((size_t)n);
    draw_toy_images(n, (uint64_t)n, pixels, labels);
    char path[256];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte%s", folder, split, ending);
    write_idx(path, 3, (int64_t[]){n, TOY_SIZE, TOY_SIZE}, pixels);
    snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte%s", folder, split, ending);
    write_idx(path, 1, &n, labels);
    free(pixels);
    free(labels);
}

void write_toy_folder(const char *folder, int64_t training, int64_t test)
{
    assert_int_equal(mkdir(folder, 0777), 0);
    write_toy_split(folder, "train", training, "");
    if (test > 0)
        write_toy_split(folder, "t10k", test, ".gz");
}

static void record_notice(void *user, const char *text)
{
    snprintf(notices + strlen(notices), sizeof notices - strlen(notices), "%s\n", text);
}

pleat_context_options test_options(void)
{
    pleat_context_options options;
    pleat_context_options_init(&options, sizeof options);
    options.threads = 2;
    options.cache_dir = "";
    options.tune_seconds = 0;
    options.notice = record_notice;
    notices[0] = '\0';
    return options;
}

pleat_context *test_context(int threads, bool deterministic)
{
    pleat_context_options options = test_options();
    options.threads = threads;
    options.deterministic = deterministic;
    pleat_context *context;
    ASSERT_OK(pleat_context_create(&options, &context, &last_error));
    return context;
}

float *random_floats(int64_t count, rng *r)
{
    float *values = floats_alloc(count);
    rng_fill_uniform(r, 1, values, count);
    return values;
}

pleat_context *plain_context(void)
{
    static pleat_context *context;
    if (!context)
        context = test_context(1, false);
    return context;
}
