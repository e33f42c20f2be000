#include "blob_files.h"

#include <png.h>

#include "formats/directory.h"

enum { MOST_VOXELS = 4096 };

static void draw_ball(tensor_shape shape, int64_t across, uint8_t label, rng *r, uint8_t *labels)
{
    const int64_t radius = shape.w / 4, z = shape.d / 2,
                  y = radius + rng_below(r, shape.h - 2 * radius);
    for (int64_t i = 0; i < shape_pixels(shape); i++) {
        const int64_t dz = i / (shape.h * shape.w) - z, dy = i / shape.w % shape.h - y,
                      dx = i % shape.w - across;
        labels[i] = dz * dz + dy * dy + dx * dx <= radius * radius ? label : labels[i];
    }
}

static int clean_value(uint8_t label)
{
    return label == BRIGHT ? 200 : label == DARK ? 40 : 120;
}

void draw_blobs(tensor_shape shape, int seed, float *values, uint8_t *labels)
{
    rng r = {(uint64_t)seed + 1};
    memset(labels, 0, (size_t)shape_pixels(shape));
    draw_ball(shape, shape.w / 4, seed % 2 ? BRIGHT : DARK, &r, labels);
    draw_ball(shape, 3 * shape.w / 4, seed % 2 ? DARK : BRIGHT, &r, labels);
    for (int64_t i = 0; i < shape_pixels(shape); i++)
        values[i] = (float)(clean_value(labels[i]) - 24 + (int)rng_below(&r, 49));
}

static path_text case_path(const char *folder, const char *role, int seed, const char *ending)
{
    path_text path;
    snprintf(path.chars, sizeof path.chars, "%s/%s/c%d%s", folder, role, seed, ending);
    make_parents(path.chars);
    return path;
}

void write_blob_volumes(const char *folder, int first_seed, int count)
{
    for (int seed = first_seed; seed < first_seed + count; seed++) {
        const tensor_shape s = {.c = 1, .size = {8 + seed % 2, 12 + seed % 3, 16}};
        float values[MOST_VOXELS], numbers[MOST_VOXELS];
        uint8_t labels[MOST_VOXELS];
        draw_blobs(s, seed, values, labels);
        for (int64_t i = 0; i < shape_pixels(s); i++)
            numbers[i] = labels[i];
        write_plain_nifti(case_path(folder, "images", seed, ".nii.gz").chars, s.d, s.h, s.w,
                          values);
        write_plain_nifti(case_path(folder, "labels", seed, ".nii.gz").chars, s.d, s.h, s.w,
                          numbers);
    }
}

static void write_pictures(const char *folder, int first_seed, int count, bool as_masks)
{
    for (int seed = first_seed; seed < first_seed + count; seed++) {
        const int h = 32 + 3 * (seed % 3), w = 32 + 5 * (seed % 2);
        float values[MOST_VOXELS] = {0};
        uint8_t pixels[MOST_VOXELS], answers[MOST_VOXELS];
        draw_blobs(image_shape(1, h, w), seed, values, answers);
        for (int i = 0; i < h * w; i++) {
            pixels[i] = (uint8_t)values[i];
            answers[i] =
                (uint8_t)(as_masks ? 255 * (answers[i] == BRIGHT) : clean_value(answers[i]));
        }
        write_png(case_path(folder, "images", seed, ".png").chars, h, w, PNG_COLOR_TYPE_GRAY, 8,
                  false, pixels);
        write_png(case_path(folder, as_masks ? "masks" : "targets", seed, ".png").chars, h, w,
                  PNG_COLOR_TYPE_GRAY, 8, false, answers);
    }
}

void write_blob_pictures(const char *folder, int first_seed, int count)
{
    write_pictures(folder, first_seed, count, true);
}

void write_noisy_pictures(const char *folder, int first_seed, int count)
{
    write_pictures(folder, first_seed, count, false);
}
