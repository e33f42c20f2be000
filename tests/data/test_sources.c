/* Every kind of source gives, for any region, the values that were stored there. */
#include <png.h>

#include "base/memory.h"
#include "base/random.h"
#include "data_files.h"

enum { REGIONS = 50, MOST_VALUES = 4096 };

/* What the tests store at a place of a sample. It fits in a byte. */
static int stored_at(int64_t sample, int64_t c, int64_t z, int64_t y, int64_t x)
{
    return (int)((sample * 89 + c * 67 + z * 41 + y * 13 + x) % 251);
}

static float view_value(const sample_view *view, int64_t c, int64_t z, int64_t y, int64_t x)
{
    return stored_value(view->values, view->type,
                        c * view->channel_stride + z * view->strides[AXIS_D] +
                            y * view->strides[AXIS_H] + x * view->strides[AXIS_W]);
}

static range random_range(rng *r, int64_t size)
{
    const int64_t first = rng_below(r, size);
    return (range){first, first + 1 + rng_below(r, size - first)};
}

typedef struct {
    int64_t c, z, y, x;
} place;

static place place_of(int64_t i, tensor_region region)
{
    const tensor_shape s = region_shape(region);
    return (place){region.channels.first + i / shape_pixels(s),
                   region.axes[AXIS_D].first + i / (s.h * s.w) % s.d,
                   region.axes[AXIS_H].first + i / s.w % s.h, region.axes[AXIS_W].first + i % s.w};
}

/* The whole sample has the values of `stored_as`, unless that is -1, and regions agree with it. */
static void assert_reads(const data_source *source, int64_t index, int64_t stored_as)
{
    const tensor_shape shape = source_sample_shape(source, index);
    sample_view whole, part;
    ASSERT_OK(source_read(source, index, NULL, &whole, &last_error));
    assert_true(same_shape(whole.shape, shape));
    for (int64_t i = 0; stored_as >= 0 && i < shape_values(shape); i++) {
        const place p = place_of(i, whole_region(shape));
        assert_int_equal((int)view_value(&whole, p.c, p.z, p.y, p.x),
                         stored_at(stored_as, p.c, p.z, p.y, p.x));
    }
    rng r = {(uint64_t)index + 1};
    for (int draw = 0; draw < REGIONS; draw++) {
        tensor_region region = {.channels = random_range(&r, shape.c)};
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            region.axes[axis] = random_range(&r, shape.size[axis]);
        ASSERT_OK(source_read(source, index, &region, &part, &last_error));
        assert_true(same_shape(part.shape, region_shape(region)));
        assert_true(source_is_in_memory(source) == !part.owned);
        for (int64_t i = 0; i < region_values(region); i++) {
            const place in = place_of(i, whole_region(part.shape)), p = place_of(i, region);
            assert_true(view_value(&part, in.c, in.z, in.y, in.x) ==
                        view_value(&whole, p.c, p.z, p.y, p.x));
        }
        free(part.owned);
    }
    free(whole.owned);

    for (int axis = 0; axis <= SPATIAL_AXES; axis++) {
        tensor_region outside = whole_region(shape);
        (axis < SPATIAL_AXES ? &outside.axes[axis] : &outside.channels)->end++;
        ASSERT_FAILS(source_read(source, index, &outside, &part, &last_error), PLEAT_ERROR_ARGUMENT,
                     "not inside it");
    }
}

/* Samples 1 and 2 of three survive a copy, and then a selection in place. */
static void assert_selects(data_source *source)
{
    const bool keep[] = {false, true, true};
    data_source copy = {0};
    data_source *const targets[] = {&copy, source};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        ASSERT_OK(source_select(source, keep, targets[i], &last_error));
        assert_int_equal(targets[i]->count, 2);
        assert_reads(targets[i], 0, 1);
        assert_reads(targets[i], 1, 2);
    }
    source_clear(&copy);
}

static void arrays_of_signals_images_and_volumes(void **state)
{
    const tensor_shape shapes[] = {
        image_shape(2, 1, 9), image_shape(3, 5, 7), {2, .size = {4, 5, 6}}};
    static uint8_t bytes[MOST_VALUES];
    static float floats[MOST_VALUES];
    for (int s = 0; s < COUNT_OF(shapes); s++) {
        const int64_t size = shape_values(shapes[s]);
        for (int64_t i = 0; i < 3 * size; i++) {
            const place p = place_of(i % size, whole_region(shapes[s]));
            floats[i] = bytes[i] = (uint8_t)stored_at(i / size, p.c, p.z, p.y, p.x);
        }
        data_source arrays[] = {array_of(3, shapes[s], PLEAT_PIXEL_U8, bytes),
                                array_of(3, shapes[s], PLEAT_PIXEL_F32, floats)};
        for (int a = 0; a < COUNT_OF(arrays); a++) {
            for (int64_t i = 0; i < 3; i++)
                assert_reads(&arrays[a], i, i);
            assert_selects(&arrays[a]);
            source_clear(&arrays[a]);
        }
    }
}

static void write_sample(const char *path, int64_t sample, tensor_shape shape, int depth)
{
    static uint8_t bytes[MOST_VALUES];
    static uint16_t words[MOST_VALUES];
    for (int64_t i = 0; i < shape_values(shape); i++)
        words[i] = bytes[i] = (uint8_t)stored_at(sample, i % shape.c, 0, i / shape.c / shape.w,
                                                 i / shape.c % shape.w);
    if (depth == 0)
        write_jpeg(path, (int)shape.h, (int)shape.w,
                   (jpeg_style){JCS_RGB, JCS_YCbCr, .orientation = 6}, bytes);
    else
        write_png(path, (int)shape.h, (int)shape.w,
                  shape.c == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, depth, false,
                  depth == 8 ? (const void *)bytes : words);
}

static void image_files_of_different_shapes(void **state)
{
    make_parents("mixed/0.png");
    write_sample("mixed/0.png", 0, image_shape(3, 6, 9), 8);
    write_sample("mixed/1.png", 1, image_shape(1, 6, 9), 8);
    write_sample("mixed/2.png", 2, image_shape(3, 11, 4), 16);
    pleat_dataset *data;
    ASSERT_OK(open_images("mixed", &data));
    assert_true(data->images.shape.c == 3 && shape_pixels(data->images.shape) == 0);
    for (int64_t i = 0; i < data->images.count; i++)
        assert_reads(&data->images, i, i);
    assert_selects(&data->images);

    write_sample("mixed/1.png", 1, image_shape(1, 2, 2), 8);
    const tensor_region former = whole_region(source_sample_shape(&data->images, 0));
    sample_view view;
    ASSERT_FAILS(source_read(&data->images, 0, &former, &view, &last_error), PLEAT_ERROR_DATA,
                 "mixed/1.png: its size has changed");
    pleat_dataset_destroy(data);
}

static void a_jpeg_that_is_stored_on_its_side(void **state)
{
    write_sample("turned.jpg", 0, image_shape(3, 17, 24), 0);
    pleat_dataset *data;
    ASSERT_OK(open_images("turned.jpg", &data));
    assert_true(same_shape(data->images.shape, image_shape(3, 24, 17)) && !data->images.shapes);
    assert_reads(&data->images, 0, -1);
    pleat_dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_of_signals_images_and_volumes),
        cmocka_unit_test(image_files_of_different_shapes),
        cmocka_unit_test(a_jpeg_that_is_stored_on_its_side),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
