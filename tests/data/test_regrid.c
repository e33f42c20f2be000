/* Scans on a model's grid and results back, against plain fp64 sums. */
#include <math.h>

#include "data/regrid.h"
#include "scan_files.h"

static const element_type fp32 = {ELEMENT_FLOAT, 4, false};
static const char *const axis_letters[] = {"SI", "AP", "RL"};
static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
enum { ORIENTATIONS = 48 };

/* A volume that runs toward S, A and R, as a file of one of the 48 orientations has it. */
typedef struct {
    scan image;
    float *values;
    int64_t *places; /* of each of its voxels in the volume */
} stored_volume;

static stored_volume store(const float *volume, tensor_shape s, const double *spacing, int way)
{
    const int *const order = orders[way / 8];
    const int64_t strides[] = {s.h * s.w, s.w, 1}, count = shape_pixels(s);
    const tensor_shape own = {s.c, .size = {s.size[order[0]], s.size[order[1]], s.size[order[2]]}};
    stored_volume v = {.values = floats_alloc(shape_values(s)),
                       .places = memory_zeroed(count, sizeof(int64_t))};
    for (int64_t i = 0; i < count; i++) {
        const int64_t at[] = {i / own.w / own.h, i / own.w % own.h, i % own.w};
        for (int a = 0; a < 3; a++)
            v.places[i] += (way >> a & 1 ? own.size[a] - 1 - at[a] : at[a]) * strides[order[a]];
        for (int64_t c = 0; c < s.c; c++)
            v.values[c * count + i] = volume[c * count + v.places[i]];
    }
    ASSERT_OK(scan_of_array("volume", own, fp32, v.values, NULL, &v.image, &last_error));
    for (int a = 0; a < 3; a++) {
        v.image.geometry.orientation.toward[a] = axis_letters[order[a]][way >> a & 1];
        v.image.geometry.spacing[a] = spacing[order[a]];
    }
    return v;
}

static void release(stored_volume *v)
{
    scan_close(&v->image);
    free(v->values);
    free(v->places);
}

static regrid plan(const scan *image, regrid_goal goal)
{
    regrid grid;
    ASSERT_OK(regrid_plan("volume", image->shape, &image->geometry, &goal, &grid, &last_error));
    return grid;
}

static const regrid_goal millimetre = {{"SAR"}, {1, 1, 1}, false};

/* Of voxel j of `from` in voxel i of `to`: linear interpolation, or the share of it that j covers.
 */
static double weight(int64_t from, int64_t to, int64_t i, int64_t j)
{
    const double ratio = (double)from / (double)to, x = (double)i, y = (double)j;
    if (from <= to)
        return fmax(1 - fabs(fmin(fmax((x + 0.5) * ratio - 0.5, 0), (double)from - 1) - y), 0);
    return fmax(fmin((x + 1) * ratio, y + 1) - fmax(x * ratio, y), 0) / ratio;
}

static double voxel_weight(tensor_shape from, tensor_shape to, int64_t i, int64_t j)
{
    const double across = weight(from.w, to.w, i % to.w, j % from.w);
    return across == 0 ? 0
                       : across * weight(from.h, to.h, i / to.w % to.h, j / from.w % from.h) *
                             weight(from.d, to.d, i / to.w / to.h, j / from.w / from.h);
}

static double resampled(const float *values, int64_t step, tensor_shape from, tensor_shape to,
                        int64_t i)
{
    double sum = 0;
    for (int64_t j = 0; j < shape_pixels(from); j++)
        sum += voxel_weight(from, to, i, j) * values[j * step];
    return sum;
}

static const double spacings[][3] = {{1, 1, 1}, {2.5, 0.7, 1.3}, {1, 1, 0.3}, {0.5, 2, 1}};

static void images_are_the_same_in_every_orientation(void **state)
{
    const tensor_shape s = {2, .size = {4, 7, 18}};
    rng r = rng_stream(3, 0, 0);
    float *volume = random_floats(shape_values(s), &r);
    for (int k = 0; k < COUNT_OF(spacings); k++) {
        float *first = NULL;
        for (int way = 0; way < ORIENTATIONS; way++) {
            stored_volume v = store(volume, s, spacings[k], way);
            const regrid grid = plan(&v.image, millimetre);
            const int64_t count = shape_pixels(grid.shape);
            float *got = floats_alloc(s.c * count);
            const tensor_region region =
                way % 2 ? random_region(grid.shape, &r) : whole_region(grid.shape);
            ASSERT_OK(regrid_read(&grid, &v.image, region, 1 + way % 3, got, &last_error));
            for (int64_t i = 0; !first && i < s.c * count; i++)
                ASSERT_NEAR(
                    got[i],
                    resampled(volume + i / count * shape_pixels(s), 1, s, grid.shape, i % count),
                    1e-6);
            if (first) {
                assert_is_part(got, region, first, grid.shape);
                free(got);
            } else {
                first = got;
            }
            release(&v);
        }
        free(first);
    }
    free(volume);
}

static void labels_go_to_the_heaviest(void **state)
{
    const tensor_shape s = {1, .size = {4, 7, 18}};
    const float values[] = {0, 7, -1};
    float volume[4 * 7 * 18];
    rng r = rng_stream(4, 0, 0);
    for (int i = 0; i < COUNT_OF(volume); i++)
        volume[i] = i % 18 < 8 ? 7 : values[rng_below(&r, 3)];
    for (int k = 0; k < COUNT_OF(spacings); k++) {
        int32_t first[1200], got[1200];
        for (int way = 0; way < ORIENTATIONS; way += 5) {
            stored_volume v = store(volume, s, spacings[k], way);
            const regrid grid = plan(&v.image, millimetre);
            assert_true(shape_pixels(grid.shape) <= COUNT_OF(got));
            ASSERT_OK(regrid_read_labels(&grid, &v.image, whole_region(grid.shape), 2,
                                         way ? got : first, &last_error));
            assert_is_part(way ? got : first, whole_region(grid.shape), first, grid.shape);
            for (int64_t i = 0; way == 0 && i < shape_pixels(grid.shape); i++) {
                double votes[9] = {0};
                for (int64_t j = 0; j < COUNT_OF(volume); j++)
                    votes[(int)volume[j] + 1] += voxel_weight(s, grid.shape, i, j);
                assert_in_range(first[i] + 1, 0, 8);
                assert_true(votes[first[i] + 1] > fmax(fmax(votes[0], votes[1]), votes[8]) - 1e-6);
            }
            release(&v);
        }
    }
}

/* A repeated row stands for a scan that is too large for one block. */
static void large_scans_are_read_in_blocks(void **state)
{
    enum { H = 2100, W = 4200 };
    static float column[H];
    for (int y = 0; y < H; y++)
        column[y] = (float)y;
    scan image;
    ASSERT_OK(scan_of_array("slide", image_shape(1, H, W), fp32, column, (int64_t[]){0, 0, 1, 0},
                            &image, &last_error));
    image.geometry = (scan_geometry){{"SPR"}, .spacing = {1, 0.1, 0.1}};
    const regrid grid = plan(&image, millimetre);
    float *got = floats_alloc(shape_values(grid.shape));
    ASSERT_OK(regrid_read(&grid, &image, whole_region(grid.shape), 2, got, &last_error));
    assert_string_equal(format_shape(grid.shape).chars, "1x210x420");
    for (int64_t y = 0; y < H / 10; y++)
        ASSERT_NEAR(got[y * grid.shape.w + y], H - 5.5 - 10 * (double)y, 1e-3);
    free(got);
    scan_close(&image);
}

typedef struct {
    int64_t channels, width, rows;
    float *values;
} collector;

static void keep_values(void *user, const float *values, int64_t pitch, int64_t count, void *to)
{
    const int64_t channels = ((collector *)user)->channels;
    for (int64_t x = 0; x < count; x++)
        floats_copy((float *)to + x * channels, values + x * pitch, channels);
}

static pleat_status collect(void *user, int64_t row, const void *voxels, pleat_error *error)
{
    collector *c = user;
    assert_int_equal(row, c->rows++);
    floats_copy(c->values + row * c->width * c->channels, voxels, c->width * c->channels);
    return PLEAT_OK;
}

/* Gives boxes of 2 planes by 3 rows in a random order, each from memory that is then freed. */
static float *bring_back(const regrid *grid, const float *scores, int64_t channels, int64_t pitch,
                         rng *r)
{
    const tensor_shape s = grid->shape;
    collector c = {channels, grid->stored.w, 0,
                   floats_alloc(shape_pixels(grid->stored) * channels)};
    regrid_return *back;
    const regrid_sink sink = {channels, float_bytes(channels), keep_values, collect, &c};
    ASSERT_OK(regrid_return_open(grid, &sink, 2, &back, &last_error));
    const int64_t bands = ceil_div(s.h, 3), boxes = ceil_div(s.d, 2) * bands;
    int64_t order[64];
    assert_true(boxes <= COUNT_OF(order));
    rng_permutation(r, order, boxes);
    for (int64_t i = 0; i < boxes; i++) {
        const range planes = block_range(order[i] / bands, 2, s.d);
        const range rows = block_range(order[i] % bands, 3, s.h);
        float *box = floats_alloc(6 * s.w * pitch);
        for (int64_t z = planes.first; z < planes.end; z++)
            for (int64_t j = 0; j < range_size(rows) * s.w; j++)
                floats_copy(box + ((z - planes.first) * 3 * s.w + j) * pitch,
                            scores + ((z * s.h + rows.first) * s.w + j) * channels, channels);
        ASSERT_OK(regrid_return_rows(back, planes, rows, box,
                                     (int64_t[]){3 * s.w * pitch, s.w * pitch, pitch},
                                     &last_error));
        memset(box, 0xff, (size_t)float_bytes(6 * s.w * pitch));
        free(box);
    }
    assert_int_equal(c.rows, grid->stored.d * grid->stored.h);
    ASSERT_FAILS(regrid_return_rows(back, (range){0, 1}, (range){0, 1}, scores, (int64_t[3]){0},
                                    &last_error),
                 PLEAT_ERROR_ARGUMENT, "given before");
    regrid_return_close(back);
    return c.values;
}

static void results_come_back_to_the_same_place(void **state)
{
    const tensor_shape s = {1, .size = {4, 7, 10}};
    rng r = rng_stream(5, 0, 0);
    float *scores = random_floats(4000, &r);
    for (int k = 0; k < COUNT_OF(spacings); k++) {
        const int64_t channels = (int64_t[]){3, 1, 6, 2}[k];
        float *first = NULL;
        for (int way = 0; way < ORIENTATIONS; way++) {
            stored_volume v = store(scores, s, spacings[k], way);
            const regrid grid = plan(&v.image, millimetre);
            float *got = bring_back(&grid, scores, channels, channels + way % 2, &r);
            for (int64_t i = 0; i < shape_pixels(s) * channels; i++) {
                if (first)
                    assert_true(got[i] == first[v.places[i / channels] * channels + i % channels]);
                else
                    ASSERT_NEAR(
                        got[i],
                        resampled(scores + i % channels, channels, grid.shape, s, i / channels),
                        1e-6);
            }
            free(first ? got : NULL);
            first = first ? first : got;
            release(&v);
        }
        free(first);
    }
    free(scores);
}

static void rows_leave_as_soon_as_they_can(void **state)
{
    const float scores[4] = {0};
    float values[8 * 4];
    const scan image = {.shape = image_shape(1, 8, 4), .geometry.spacing = {0, 0.5, 1}};
    const regrid grid = plan(&image, millimetre);
    collector c = {1, 4, 0, values};
    regrid_return *back;
    ASSERT_OK(regrid_return_open(&grid, &(regrid_sink){1, 4, keep_values, collect, &c}, 1, &back,
                                 &last_error));
    for (int64_t y = 0; y < 3; y++) {
        ASSERT_OK(regrid_return_rows(back, (range){0, 1}, (range){y, y + 1}, scores,
                                     (int64_t[]){0, 0, 1}, &last_error));
        assert_int_equal(c.rows, 2 * y + 1);
    }
    regrid_return_close(back);
}

static void assert_plan(tensor_shape shape, scan_geometry geometry, regrid_goal goal,
                        const char *expected)
{
    const scan image = {.shape = shape, .geometry = geometry};
    assert_string_equal(format_shape(plan(&image, goal).shape).chars, expected);
}

static void plans_leave_alone_what_is_not_stated(void **state)
{
    const tensor_shape s = {2, .size = {10, 20, 300}};
    const scan_geometry sagittal = {{"RSA"}, .spacing = {2, 1, 0.5}};
    assert_plan(s, sagittal, millimetre, "2x20x150x20");
    assert_plan(s, sagittal, (regrid_goal){0}, "2x10x20x300");
    assert_plan(s, (scan_geometry){0}, millimetre, "2x10x20x300");
    assert_plan(s, sagittal, (regrid_goal){.spacing = {0, 2, 2}}, "2x10x10x75");
    assert_plan(s, (scan_geometry){.spacing = {1, 1, 1.009}}, millimetre, "2x10x20x300");
    assert_plan(s, (scan_geometry){.spacing = {0.2499999, 1, 1}}, millimetre, "2x3x20x300");
    assert_plan(s, sagittal, (regrid_goal){.reverse_axes = true}, "2x300x20x10");
    assert_plan(image_shape(1, 20, 30), sagittal, millimetre, "1x20x15");
    assert_plan(image_shape(1, 20, 30), sagittal, (regrid_goal){.reverse_axes = true}, "1x30x20");

    regrid grid = plan(&(scan){.shape = s, .geometry = sagittal}, millimetre);
    grid = regrid_enlarged(&grid, (int64_t[]){1, 2, 3});
    assert_string_equal(format_shape(grid.stored).chars, "2x30x20x600");
    assert_string_equal(format_shape(grid.shape).chars, "2x20x300x60");
    ASSERT_FAILS(regrid_plan("a.nii", s, &(scan_geometry){.spacing = {1, 1000, 1}}, &millimetre,
                             &grid, &last_error),
                 PLEAT_ERROR_DATA, "a.nii: its voxels are 1000 mm long");
}

/* At 45 degrees either axis could be the one toward R, but the file's order must not decide. */
static void oblique_scans_have_one_orientation(void **state)
{
    const double steps[3][3] = {{0, 0, 2}, {-1, 1, 0}, {1, 1, 0}};
    scan_geometry first = {0};
    for (int way = 0; way < ORIENTATIONS; way++) {
        const int *const order = orders[way / 8];
        scan_geometry g = {0};
        tensor_shape s = {.c = 1};
        for (int a = 0; a < 3; a++) {
            s.size[a] = 3 + order[a];
            for (int i = 0; i < 3; i++) {
                g.steps[a][i] = steps[order[a]][i] * (way >> a & 1 ? -1 : 1);
                g.origin[i] += (way >> a & 1) * steps[order[a]][i] * (double)(s.size[a] - 1);
            }
        }
        assert_true(geometry_from_steps(&g));
        assert_true(orientation_is_valid(g.orientation));
        first = way ? first : g;
        const tensor_shape upright = {1, .size = {3, 4, 5}};
        ASSERT_NEAR(geometry_distance(upright, &first, s, &g), 0, 1e-12);
        g.origin[2] += 3;
        ASSERT_NEAR(geometry_distance(upright, &first, s, &g), 1.5, 1e-12);
        s.w++;
        assert_true(isinf(geometry_distance(upright, &first, s, &g)));
    }
    assert_false(orientation_is_valid((scan_orientation){"SAP"}));
    assert_string_equal(orientation_reversed((scan_orientation){"SPL"}).toward, "LPS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(images_are_the_same_in_every_orientation),
        cmocka_unit_test(labels_go_to_the_heaviest),
        cmocka_unit_test(large_scans_are_read_in_blocks),
        cmocka_unit_test(results_come_back_to_the_same_place),
        cmocka_unit_test(rows_leave_as_soon_as_they_can),
        cmocka_unit_test(plans_leave_alone_what_is_not_stated),
        cmocka_unit_test(oblique_scans_have_one_orientation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
