#include "cases.h"

#include <math.h>
#include <stdio.h>

#include "base/save.h"
#include "scan_files.h"

enum { CASES = 6, HELD_OUT = 1, BALLS = 3 };

static void write_volume(const char *name, tensor_shape shape, const float *values)
{
    char path[64];
    snprintf(path, sizeof path, "%s.nii.gz", name);
    make_parent_folders(path);
    write_plain_nifti(path, shape.d, shape.h, shape.w, values);
}

static void mark_ball(tensor_shape shape, rng *r, float *mask)
{
    const int64_t radius = between(r, 3, 4), z = between(r, 2, shape.d - 3),
                  y = between(r, 2, shape.h - 3), x = between(r, 2, shape.w - 3);
    for (int64_t i = 0; i < shape_values(shape); i++) {
        const int64_t dz = i / shape.w / shape.h - z, dy = i / shape.w % shape.h - y,
                      dx = i % shape.w - x;
        if (dz * dz + dy * dy + dx * dx <= radius * radius)
            mask[i] = 1;
    }
}

static void write_case(const char *scan_name, const char *mask_name, tensor_shape shape, rng *r)
{
    const int64_t voxels = shape_values(shape);
    float *values = random_floats(voxels, r), *mask = memory_zeroed(voxels, sizeof *mask);
    for (int ball = 0; ball < BALLS; ball++)
        mark_ball(shape, r, mask);
    for (int64_t i = 0; i < voxels; i++)
        values[i] = roundf(30 * values[i] + 100 * mask[i]);
    write_volume(scan_name, shape, values);
    write_volume(mask_name, shape, mask);
    free(values);
    free(mask);
}

void write_cases(void)
{
    rng r = {1};
    for (int i = 0; i < CASES; i++) {
        const char *split = i < HELD_OUT ? "val" : "train";
        char scan_name[48], mask_name[48];
        snprintf(scan_name, sizeof scan_name, "cases/%s/images/%d", split, i);
        snprintf(mask_name, sizeof mask_name, "cases/%s/masks/%d", split, i);
        write_case(scan_name, mask_name, (tensor_shape){.c = 1, .d = 10, .h = 16 + i, .w = 18}, &r);
    }
    write_case("scan", "mask", (tensor_shape){.c = 1, .d = 11, .h = 21, .w = 19}, &r);
}

static double dice_of(const char *left, const char *right)
{
    scan a = open_scan(left, (scan_options){.is_mask = true}),
         b = open_scan(right, (scan_options){.is_mask = true});
    assert_true(same_shape(a.shape, b.shape));
    int32_t *in_a = read_whole_mask(&a), *in_b = read_whole_mask(&b);
    double shared = 0, both = 0;
    for (int64_t i = 0; i < shape_values(a.shape); i++) {
        shared += in_a[i] && in_b[i];
        both += in_a[i] + in_b[i];
    }
    free(in_a);
    free(in_b);
    scan_close(&a);
    scan_close(&b);
    return 2 * shared / both;
}

/* Rounding may turn a voxel at a ball's edge. */
static void the_mask_is_the_cpus_and_near_the_truth(void **state)
{
    char *const *paths = *state;
    const double with_cpu = dice_of(paths[0], paths[1]), with_truth = dice_of(paths[0], paths[2]);
    print_message("Dice %.4f with the CPU's mask, and %.4f with the true one\n", with_cpu,
                  with_truth);
    assert_true(with_cpu > 0.995 && with_truth > 0.8);
}

int compare_masks(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(the_mask_is_the_cpus_and_near_the_truth, argv + 1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
