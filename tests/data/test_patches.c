/* Patches of cases. A scan's channels are its voxels' own coordinates, from 1, and the number of
 * its case, so each voxel of a patch says where it came from. */
#include <math.h>

#include "case_support.h"
#include "data/cases/jitter.h"
#include "data/cases/patches.h"
#include "data/cases/warp.h"
#include "data/feed.h"

enum { CHANNELS = 4, MOST_CASES = 3, IGNORED = 9, ALL_CHANGES = 255 & ~PLEAT_AUGMENT_CROP };

typedef uint8_t label_rule(int64_t which, const int64_t at[SPATIAL_AXES]);

typedef struct {
    pleat_array scans[MOST_CASES], answers[MOST_CASES];
    pleat_dataset *data;
    scan_preparation how;
    sample_source source;
    float *image, *target;
} trial;

static void place_of(tensor_shape shape, int64_t voxel, int64_t at[SPATIAL_AXES])
{
    at[AXIS_D] = voxel / (shape.h * shape.w);
    at[AXIS_H] = voxel / shape.w % shape.h;
    at[AXIS_W] = voxel % shape.w;
}

/* A voxel has the coordinates of the coarse one that it lies in, if it is `finer` in H and W. */
static pleat_array coordinates(int64_t which, tensor_shape shape, int64_t finer)
{
    shape.h *= finer;
    shape.w *= finer;
    const int64_t voxels = shape_pixels(shape);
    float *values = floats_alloc(CHANNELS * voxels);
    for (int64_t i = 0, at[SPATIAL_AXES]; i < voxels; i++) {
        place_of(shape, i, at);
        const int64_t own[CHANNELS] = {at[0], at[1] / finer, at[2] / finer, which};
        for (int c = 0; c < CHANNELS; c++)
            values[c * voxels + i] = (float)(own[c] + 1);
    }
    return (pleat_array){
        sizeof(pleat_array), values, "<f4", 4, {CHANNELS, shape.d, shape.h, shape.w}};
}

static pleat_array mask_by(label_rule *rule, int64_t which, tensor_shape shape)
{
    uint8_t *labels = malloc((size_t)shape_pixels(shape));
    for (int64_t i = 0, at[SPATIAL_AXES]; i < shape_pixels(shape); i++) {
        place_of(shape, i, at);
        labels[i] = rule(which, at);
    }
    return (pleat_array){sizeof(pleat_array), labels, "|u1", 3, {shape.d, shape.h, shape.w}};
}

/* With no rule, the targets are twice as fine. */
static void start(trial *t, const tensor_shape *shapes, int64_t count, label_rule *rule,
                  const double *spacings, tensor_shape patch)
{
    *t = (trial){0};
    for (int64_t i = 0; i < count; i++) {
        t->scans[i] = coordinates(i, shapes[i], 1);
        t->answers[i] = rule ? mask_by(rule, i, shapes[i]) : coordinates(i, shapes[i], 2);
    }
    const pleat_dataset_options options = {sizeof options, .task = rule ? 0 : PLEAT_TASK_IMAGE,
                                           .has_ignored_label = rule != NULL,
                                           .ignored_label = IGNORED};
    const pleat_cases cases = {sizeof cases, count, t->scans, t->answers, spacings};
    ASSERT_OK(pleat_dataset_from_cases(plain_context(), &cases, &options, &t->data, &last_error));
    assert_null(pleat_dataset_file(t->data, 0));
    t->how = *fit_to(t->data, PLEAT_STANDARDIZE_NONE);
    patch.c = CHANNELS;
    t->source = (sample_source){t->data, patch, .seed = 5, .patches.preparation = &t->how};
    ASSERT_OK(count_epoch_patches(t->data, &t->how, patch, 2, &t->source.patches.epoch_patches,
                                  &last_error));
    ASSERT_OK(patches_create(2, &t->source, INT64_MAX, &t->source.patches.source, &last_error));
    t->image = floats_alloc(shape_values(patch));
    t->target = floats_alloc(sample_target_floats(&t->source));
}

static void finish(trial *t)
{
    patches_destroy(t->source.patches.source);
    pleat_dataset_destroy(t->data);
    for (int i = 0; i < MOST_CASES; i++) {
        free((void *)t->scans[i].values);
        free((void *)t->answers[i].values);
    }
    free(t->image);
    free(t->target);
}

static void draw(trial *t, int64_t index)
{
    const int64_t epoch = max64(t->source.patches.epoch_patches, 1);
    ASSERT_OK(
        patch_render(&t->source, index % epoch, index / epoch, t->image, t->target, &last_error));
}

static float seen(const trial *t, int channel, int64_t voxel)
{
    return t->image[channel * shape_pixels(t->source.shape) + voxel] - 1;
}

static uint8_t blocks(int64_t which, const int64_t at[SPATIAL_AXES])
{
    const int64_t kind = (which + at[0] / 3 + at[1] / 4 + 2 * (at[2] / 5)) % 4;
    return kind == 3 ? IGNORED : (uint8_t)kind;
}

static const tensor_shape mixed[] = {
    {.size = {9, 20, 17}}, {.size = {4, 6, 30}}, {.size = {6, 8, 8}}};

static void exact_changes_keep_voxels_with_their_classes(void **state)
{
    const tensor_shape patches[] = {{.size = {6, 8, 8}}, {.size = {1, 16, 16}}};
    for (int p = 0; p < COUNT_OF(patches); p++) {
        trial t;
        start(&t, mixed, 3, blocks, NULL, patches[p]);
        t.source.augment = PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_TRANSPOSE;
        t.source.patches.foreground_share = 0.3;
        const int64_t voxels = shape_pixels(patches[p]), w = patches[p].w;
        int ways = 0; /* in which a row has run */
        for (int i = 0; i < 60; i++) {
            draw(&t, i);
            for (int64_t v = 0; v < voxels; v++) {
                const int64_t at[] = {(int64_t)seen(&t, 0, v), (int64_t)seen(&t, 1, v),
                                      (int64_t)seen(&t, 2, v)},
                              which = (int64_t)seen(&t, 3, v);
                const int label = which < 0 ? IGNORED : blocks(which, at);
                assert_true(t.target[v] == (float)(label == IGNORED ? -1 : label));
                if (v % w == 0 || which < 0 || seen(&t, 3, v - 1) < 0)
                    continue;
                const float dy = seen(&t, 1, v) - seen(&t, 1, v - 1),
                            dx = seen(&t, 2, v) - seen(&t, 2, v - 1);
                assert_true(fabsf(dy) + fabsf(dx) == 1);
                ways |= 1 << (2 * (dy != 0) + (dy + dx > 0));
            }
        }
        assert_int_equal(ways, 15);
        finish(&t);
    }
}

/* The value of a channel at a place, and the weight of each class there, with the ignored last. */
static double look_up(tensor_shape shape, const double *place, int channel, double weights[4])
{
    double value = 0;
    memset(weights, 0, 4 * sizeof *weights);
    for (int corner = 0; corner < 8; corner++) {
        double weight = 1;
        int64_t at[SPATIAL_AXES];
        bool inside = true;
        for (int a = 0; a < SPATIAL_AXES; a++) {
            at[a] = (int64_t)floor(place[a]) + (corner >> a & 1);
            weight *= 1 - fabs(place[a] - (double)at[a]);
            inside &= at[a] >= 0 && at[a] < shape.size[a];
        }
        value += inside ? weight * (double)(at[channel] + 1) : 0;
        weights[inside ? min64(blocks(0, at), 3) : 3] += weight;
    }
    return value;
}

static void check_warp(trial *t, const case_store *store, const patch_pose *pose)
{
    const tensor_shape patch = t->source.shape;
    ASSERT_OK(cut_patch(store, &store->cases->image, pose, patch, t->image, &last_error));
    ASSERT_OK(cut_patch(store, &store->cases->answer, pose, patch, t->target, &last_error));
    for (int64_t v = 0, at[SPATIAL_AXES]; v < shape_pixels(patch); v++) {
        place_of(patch, v, at);
        double place[SPATIAL_AXES], weights[4];
        for (int a = 0; a < SPATIAL_AXES; a++) {
            place[a] = (double)pose->first[a] + (double)(patch.size[a] - 1) / 2;
            for (int b = 0; b < SPATIAL_AXES; b++)
                place[a] += pose->matrix[a][b] * (pose->turn.back[b] ? -1 : 1) *
                            ((double)at[b] - (double)(patch.size[b] - 1) / 2);
        }
        for (int c = 0; c < SPATIAL_AXES; c++)
            ASSERT_NEAR(seen(t, c, v) + 1, look_up(*mixed, place, c, weights), 1e-3);
        const double chosen = weights[t->target[v] < 0 ? 3 : (int)t->target[v]];
        for (int k = 0; k < 4; k++)
            assert_true(chosen > weights[k] - 1e-4);
    }
}

static void any_warp_matches_plain_interpolation(void **state)
{
    const tensor_shape patches[] = {{.size = {5, 7, 6}}, {.size = {1, 3, 70}}};
    rng r = {3};
    for (int p = 0; p < COUNT_OF(patches); p++) {
        trial t;
        start(&t, mixed, 1, blocks, NULL, patches[p]);
        case_store store;
        ASSERT_OK(store_create(1, t.data, &t.how, p ? 0 : INT64_MAX, &store, &last_error));
        for (int i = 0; i < 20; i++) {
            patch_pose pose = {.interpolates = true};
            for (int a = 0; a < SPATIAL_AXES; a++) {
                pose.first[a] = rng_below(&r, mixed->size[a] + 8) - 4 - patches[p].size[a] / 2;
                pose.turn.from[a] = a;
                pose.turn.back[a] = draw_chance(&r, 0.5);
                for (int b = 0; b < SPATIAL_AXES && patches[p].size[a] > 1; b++)
                    pose.matrix[a][b] = (a == b) + draw_between(&r, -0.6, 0.6);
            }
            check_warp(&t, &store, &pose);
        }
        store_free(&store);
        finish(&t);
    }
}

static void turning_and_zooming_keep_shapes_in_millimetres(void **state)
{
    const tensor_shape shape = {.size = {12, 24, 40}}, patch = {.size = {4, 4, 4}};
    const double spacing[] = {8, 2, 1};
    trial t;
    start(&t, &shape, 1, blocks, spacing, patch);
    t.source.augment = PLEAT_AUGMENT_ROTATE | PLEAT_AUGMENT_ZOOM;
    int turned = 0, zoomed = 0;
    for (int i = 0; i < 300; i++) {
        draw(&t, i);
        const int64_t v = 21; /* at 1, 1, 1, whose neighbours are always inside the case */
        double down[2], along[2];
        for (int a = 0; a < 2; a++) {
            down[a] = spacing[1 + a] * (seen(&t, 1 + a, v + 4) - seen(&t, 1 + a, v)) / spacing[1];
            along[a] = spacing[1 + a] * (seen(&t, 1 + a, v + 1) - seen(&t, 1 + a, v));
        }
        ASSERT_NEAR(seen(&t, 0, v + 16) - seen(&t, 0, v), 1, 1e-4); /* thick slices stay */
        ASSERT_NEAR(down[0], along[1], 1e-3);
        ASSERT_NEAR(down[1], -along[0], 1e-3);
        const double zoom = hypot(along[0], along[1]), angle = atan2(along[0], along[1]);
        assert_true(zoom > 0.749 && zoom < 1.334 && fabs(angle) < M_PI / 6 + 1e-3);
        turned += fabs(angle) > 1e-3;
        zoomed += fabs(zoom - 1) > 1e-3;
    }
    assert_true(turned > 20 && turned < 200 && zoomed > 20 && zoomed < 200);
    finish(&t);
}

/* Only the second case has a foreground: one voxel of class 1, and a band of class 2. */
static uint8_t specks(int64_t which, const int64_t at[SPATIAL_AXES])
{
    return which != 1 ? 0 : at[1] == 50 && at[2] == 70 ? 1 : at[1] == 9 ? 2 : 0;
}

static void an_epoch_covers_the_cases_and_a_share_is_on_the_foreground(void **state)
{
    const tensor_shape shapes[] = {
        {.size = {1, 40, 40}}, {.size = {1, 80, 80}}, {.size = {1, 3, 3}}};
    trial t;
    start(&t, shapes, 3, specks, NULL, image_shape(0, 4, 4));
    assert_int_equal(t.source.patches.epoch_patches, 502);
    int visits[3] = {0}, centres[3] = {0};
    for (int i = 0; i < 501; i++) {
        draw(&t, i);
        visits[(int)seen(&t, 3, 5)]++;
    }
    assert_true(visits[0] == 100 && visits[1] == 400 && visits[2] == 1);
    t.source.patches.foreground_share = 1.0 / 3;
    float least = INFINITY, most = 0;
    for (int i = 0; i < 1800; i++) {
        draw(&t, i);
        centres[(int)fmaxf(t.target[10], 0)]++;
        least = t.target[10] == 2 ? fminf(least, seen(&t, 2, 10)) : least;
        most = t.target[10] == 2 ? fmaxf(most, seen(&t, 2, 10)) : most;
    }
    assert_true(abs(centres[1] - 300) < 50 && abs(centres[2] - 312) < 50 && least < 9 && most > 70);
    finish(&t);
}

static uint8_t scribbles(int64_t which, const int64_t at[SPATIAL_AXES])
{
    return at[1] == 20 && at[2] == 30 ? 0 : at[1] == 40 && at[2] == 7 ? 1 : IGNORED;
}

static void patches_of_sparse_masks_have_some_label(void **state)
{
    trial t;
    start(&t, &(tensor_shape){.size = {1, 60, 60}}, 1, scribbles, NULL, image_shape(0, 3, 3));
    for (int i = 0; i < 20; i++) {
        draw(&t, i);
        assert_true(t.target[4] >= 0);
    }
    finish(&t);
}

static void a_finer_target_moves_with_its_scan(void **state)
{
    const tensor_shape patch = {.size = {3, 8, 8}}, fine = {.size = {3, 16, 16}};
    trial t;
    start(&t, mixed, 3, NULL, NULL, patch);
    t.source.augment = PLEAT_AUGMENT_NOISE;
    ASSERT_FAILS(samples_check(&t.source, &last_error), PLEAT_ERROR_ARGUMENT, "the task 'image'");
    t.source.augment = PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_TRANSPOSE;
    for (int i = 0; i < 30; i++) {
        draw(&t, i);
        for (int64_t v = 0, at[SPATIAL_AXES]; v < shape_pixels(fine); v++) {
            place_of(fine, v, at);
            for (int c = 0; c < CHANNELS; c++)
                assert_true(t.target[c * shape_pixels(fine) + v] - 1 ==
                            seen(&t, c, (at[0] * 8 + at[1] / 2) * 8 + at[2] / 2));
        }
    }
    finish(&t);
}

static void values_change_a_little_and_keep_their_order(void **state)
{
    enum { VALUES = 1000 };
    const tensor_shape shape = image_shape(1, 1, VALUES);
    int changed = 0, noisy = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        float ramp[VALUES], noise[VALUES], flat[VALUES] = {0};
        for (int i = 0; i < VALUES; i++)
            ramp[i] = noise[i] = (float)(sqrt(12) * (i - 499.5) / VALUES);
        const rng r = rng_stream(seed, RNG_AUGMENT, 0);
        jitter_noise(r, shape, noise);
        double squares = 0, added = 0;
        for (int i = 0; i < VALUES; i++)
            added += pow(noise[i] - ramp[i], 2) / VALUES;
        jitter_intensity(r, shape, ramp);
        jitter_intensity(r, shape, flat);
        for (int i = 0; i < VALUES; i++) {
            assert_true(flat[i] == 0 && (i == 0 || ramp[i] > ramp[i - 1]));
            squares += (double)ramp[i] * ramp[i] / VALUES;
        }
        assert_true(sqrt(squares) > 0.56 && sqrt(squares) < 1.57 && sqrt(added) < 0.36);
        changed += fabs(ramp[0] + sqrt(3)) > 0.01;
        noisy += added > 0;
    }
    assert_true(changed > 10 && changed < 90 && noisy > 0 && noisy < 50);
}

static void a_shade_is_smooth_and_follows_the_range(void **state)
{
    enum { ROWS = 8, COLUMNS = 300, VALUES = ROWS * COLUMNS };
    int shaded = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        float values[2 * VALUES] = {10};
        jitter_shade(rng_stream(seed, RNG_AUGMENT, 0), image_shape(2, ROWS, COLUMNS), values);
        values[0] -= 10;
        for (int i = 0; i < VALUES; i++) {
            assert_true(fabsf(values[i]) <= 6 && values[VALUES + i] == 0);
            assert_true(i % COLUMNS == 0 || fabsf(values[i] - values[i - 1]) < 0.05);
        }
        shaded += values[VALUES - 1] != 0;
    }
    assert_in_range(shaded, 2, 25);
}

/* The second case has rows that are too long to read whole from a file. */
static void a_patch_is_the_same_from_a_file_and_on_any_rank(void **state)
{
    enum { BATCH = 5 };
    const tensor_shape shapes[] = {*mixed, {.size = {2, 3, 1100}}};
    trial t;
    start(&t, shapes, 2, blocks, NULL, (tensor_shape){.size = {4, 8, 8}});
    t.source.augment = ALL_CHANGES;
    t.source.patches.foreground_share = 0.5;
    sample_source unprepared = t.source;
    unprepared.patches.source = NULL;
    patches_destroy(t.source.patches.source);
    ASSERT_OK(patches_create(1, &t.source, 0, &t.source.patches.source, &last_error));
    const int64_t floats = shape_values(t.source.shape), voxels = floats / CHANNELS;
    pleat_context *context = test_context(2, false);
    for (int rank = 0; rank < 2; rank++) {
        const comm ranks = {.rank = rank, .size = 2};
        feed f;
        ASSERT_OK(feed_create(&context->cpu, &ranks, &unprepared, BATCH, &f, &last_error));
        for (int64_t step = 0; step < 12; step++) {
            const int64_t first = step * 37 % 130, epoch = step % 3;
            batch b;
            feed_request(&f, &(sample_run){NULL, first, BATCH - step % 2, epoch});
            ASSERT_OK(feed_take(&f, &b, &last_error));
            for (int64_t i = 0; i < b.run.count; i++) {
                draw(&t, epoch * t.source.patches.epoch_patches + first + b.first + i);
                assert_memory_equal(b.images + i * floats, t.image, (size_t)float_bytes(floats));
                assert_memory_equal(b.targets + i * voxels, t.target, (size_t)float_bytes(voxels));
            }
        }
        feed_free(&f);
    }
    pleat_context_destroy(context);
    finish(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_changes_keep_voxels_with_their_classes),
        cmocka_unit_test(any_warp_matches_plain_interpolation),
        cmocka_unit_test(turning_and_zooming_keep_shapes_in_millimetres),
        cmocka_unit_test(an_epoch_covers_the_cases_and_a_share_is_on_the_foreground),
        cmocka_unit_test(patches_of_sparse_masks_have_some_label),
        cmocka_unit_test(a_finer_target_moves_with_its_scan),
        cmocka_unit_test(values_change_a_little_and_keep_their_order),
        cmocka_unit_test(a_shade_is_smooth_and_follows_the_range),
        cmocka_unit_test(a_patch_is_the_same_from_a_file_and_on_any_rank),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
