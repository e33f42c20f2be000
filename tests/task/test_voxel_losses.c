/* The losses of the tasks on scans, against their definitions. With "device", on a GPU. */
#include <math.h>

#include "backend/context.h"
#include "gpu_support.h"
#include "task/gpu/dice_loss.h"
#include "task/gpu/misses.h"
#include "task/voxels.h"

enum { N = 3, WHOLE = 4, MOST_OUTPUTS = 5 };

static bool on_gpu;

typedef struct {
    dice_loss loss; /* its kind may also be L1 or L2 */
    int64_t voxels;
    float *logits, *targets;
} trial;

static int64_t values_of(const trial *t)
{
    return N * t->loss.outputs * t->voxels;
}

/* The second sample lacks the last class, and the third is all ignored. */
static trial trial_of(pleat_loss kind, int64_t outputs, int64_t voxels, double smoothing)
{
    rng r = {(uint64_t)(outputs + voxels)};
    trial t = {{kind, outputs, smoothing}, voxels, .logits = NULL};
    t.logits = random_floats(values_of(&t), &r);
    t.targets = random_floats(values_of(&t), &r);
    for (int64_t i = 0; i < values_of(&t); i++)
        t.logits[i] *= 4;
    for (int64_t i = 0; i < N * voxels && kind < PLEAT_LOSS_L1; i++)
        t.targets[i] =
            i >= 2 * voxels ? -1 : (float)between(&r, -1, max64(outputs, 2) - 1 - i / voxels);
    return t;
}

static void free_trial(trial *t)
{
    free(t->logits);
    free(t->targets);
}

/* Of some samples together, with `step` added to the logit at `moved`. */
static double pooled_loss(const trial *t, range samples, int64_t moved, double step)
{
    const int64_t lone = t->loss.outputs == 1, classes = t->loss.outputs + lone;
    double entropy = 0, voxels = 0, shared[MOST_OUTPUTS] = {0}, both[MOST_OUTPUTS] = {0};
    for (int64_t i = samples.first * t->voxels; i < samples.end * t->voxels; i++) {
        double powers[MOST_OUTPUTS] = {1}, total = (double)lone;
        for (int64_t k = 0; k < t->loss.outputs; k++) {
            const int64_t at = (i / t->voxels * t->loss.outputs + k) * t->voxels + i % t->voxels;
            total += powers[lone + k] = exp(t->logits[at] + (at == moved ? step : 0));
        }
        for (int64_t k = 0; k < classes && t->targets[i] >= 0; k++) {
            const double p = powers[k] / total, is_own = t->targets[i] == (float)k;
            entropy -=
                (is_own * (1 - t->loss.smoothing) + t->loss.smoothing / (double)classes) * log(p);
            shared[k] += is_own * p;
            both[k] += is_own + p;
            voxels += is_own;
        }
    }
    double loss = voxels > 0 ? entropy / voxels : 0;
    for (int64_t k = 1; k < classes && t->loss.kind != PLEAT_LOSS_CROSS_ENTROPY; k++)
        loss += (1 - (2 * shared[k] + 1e-5) / (both[k] + 1e-5)) / (double)(classes - 1);
    return loss;
}

/* The sum of the samples'. */
static double defined_loss(const trial *t, int64_t moved, double step)
{
    double sum = 0;
    if (t->loss.kind == PLEAT_LOSS_BATCH_DICE)
        return N * pooled_loss(t, (range){0, N}, moved, step);
    for (int64_t i = 0; i < N && t->loss.kind < PLEAT_LOSS_L1; i++)
        sum += pooled_loss(t, (range){i, i + 1}, moved, step);
    for (int64_t i = 0; i < values_of(t) && t->loss.kind >= PLEAT_LOSS_L1; i++) {
        const double miss = fabs((double)t->logits[i] - t->targets[i] + (i == moved ? step : 0));
        sum += (t->loss.kind == PLEAT_LOSS_L1 ? miss : miss * miss) * N / (double)values_of(t);
    }
    return sum;
}

static double take_loss(const trial *t, const loss_call *call)
{
    const miss_kind misses = t->loss.kind == PLEAT_LOSS_L1 ? ABSOLUTE_MISSES : SQUARED_MISSES;
    const tensor_shape shape = image_shape(t->loss.outputs, 1, t->voxels);
    if (!on_gpu)
        return t->loss.kind >= PLEAT_LOSS_L1 ? miss_loss_on_cpu(misses, shape, call)
                                             : dice_loss_on_cpu(&t->loss, call);
    if (t->loss.kind >= PLEAT_LOSS_L1)
        queue_miss_loss(misses, call, shape_values(shape));
    else
        queue_dice_loss(&t->loss, call, (dice_rows){(double[32]){0}, (float[32]){0}});
    float sum;
    ASSERT_OK(device_download(call->device, &sum, call->queued_sum, 1, &last_error));
    return sum;
}

/* Free the gradient. */
static float *run_trial(const trial *t, compute_device device, double *loss)
{
    const int64_t values = values_of(t),
                  floats = N * (dice_scratch_floats(t->loss.outputs) + MISS_GROUPS);
    float *gradient = nan_floats(values), *unset = nan_floats(floats + 1), *arrays[4];
    float *const hosts[] = {t->logits, t->targets, gradient, unset};
    for (int i = 0; i < 4; i++)
        ASSERT_OK(device_mirror_of_host(&device, hosts[i], i < 3 ? values : floats + 1, "a test",
                                        &arrays[i], &last_error));
    const comm *alone = &plain_context()->world;
    const loss_call call = {&device,
                            N,
                            WHOLE,
                            t->voxels,
                            {arrays[0]},
                            {arrays[2]},
                            arrays[1],
                            .scratch = arrays[3],
                            .peers = alone,
                            .strips = alone,
                            .queued_sum = arrays[3] + floats};
    *loss = take_loss(t, &call);
    ASSERT_OK(device_download(&device, gradient, arrays[2], values, &last_error));
    for (int i = 0; i < 4; i++)
        device_free_mirror(&device, arrays[i]);
    free(unset);
    return gradient;
}

static bool device_at(int index, compute_device *device)
{
    *device = context_device(on_gpu ? device_context() : plain_context());
    if (on_gpu)
        return index == 0;
    device->cpu.kernels = test_kernels_at(index);
    return device->cpu.kernels;
}

static void check_trial(trial t)
{
    enum { PLACES = 12 };
    const double step = 1e-5, expected = defined_loss(&t, -1, 0);
    double slopes[PLACES];
    int64_t places[PLACES];
    for (int i = 0; i < PLACES; i++) {
        /* The last voxels of planes, and others. */
        places[i] = i % 2 ? (i * t.voxels - 1) % values_of(&t) : i * values_of(&t) / (PLACES + 1);
        slopes[i] = (defined_loss(&t, places[i], step) - defined_loss(&t, places[i], -step)) /
                    (2 * step * WHOLE);
    }
    compute_device device;
    for (int index = 0; device_at(index, &device); index++) {
        double loss;
        float *gradient = run_trial(&t, device, &loss);
        ASSERT_NEAR(loss, expected, 2e-6 * expected);
        for (int i = 0; i < PLACES; i++)
            ASSERT_NEAR(gradient[places[i]], slopes[i], 1e-5 / (double)t.voxels);
        for (int64_t i = 0; i < values_of(&t); i++)
            assert_true(isfinite(gradient[i]));
        free(gradient);
    }
    free_trial(&t);
}

static void each_loss_and_its_gradient_are_as_defined(void **state)
{
    for (pleat_loss kind = PLEAT_LOSS_DICE; kind <= PLEAT_LOSS_L2; kind++) {
        check_trial(trial_of(kind, 1, 37, 0.1));
        check_trial(trial_of(kind, 2, 4096 + 531, 0));
        check_trial(trial_of(kind, MOST_OUTPUTS, 7, 0.2));
    }
}

static void huge_logits_are_survived_and_nan_shows(void **state)
{
    compute_device device;
    for (int index = 0; device_at(index, &device); index++) {
        trial t = trial_of(PLEAT_LOSS_CROSS_ENTROPY, 2, 1, 0);
        floats_copy(t.logits, (float[]){1000, -1000}, 2);
        floats_copy(t.targets, (float[]){1, -1}, 2);
        double loss;
        float *gradient = run_trial(&t, device, &loss);
        assert_true(loss == 2000 && gradient[0] == 1.0F / WHOLE && gradient[1] == -gradient[0]);
        free(gradient);
        t.logits[0] = NAN;
        free(run_trial(&t, device, &loss));
        assert_true(isnan(loss));
        free_trial(&t);
    }
}

static void threads_change_no_bit(void **state)
{
    for (pleat_loss kind = PLEAT_LOSS_DICE; kind <= PLEAT_LOSS_L2; kind++) {
        trial t = trial_of(kind, 3, 20000, 0);
        compute_device device = context_device(plain_context());
        double losses[2];
        float *gradients[2];
        for (int i = 0; i < 2; i++) {
            device.cpu.threads = 1 + 2 * i;
            gradients[i] = run_trial(&t, device, &losses[i]);
        }
        assert_true(losses[0] == losses[1]);
        assert_memory_equal(gradients[0], gradients[1], (size_t)float_bytes(values_of(&t)));
        free(gradients[0]);
        free(gradients[1]);
        free_trial(&t);
    }
}

static void voxels_are_decoded_and_scored(void **state)
{
    const float logits[] = {0, 2, 2, 5, 1, 1, -3, -2, -1, 0, 1, 0};
    int32_t classes[4];
    classes_of_voxels(&(voxel_logits){logits, 4, 3, 3, 1}, classes);
    assert_memory_equal(classes, ((int32_t[]){1, 0, 2, 1}), sizeof classes);
    class_overlap counts[4] = {0};
    count_overlap(classes, (int32_t[]){1, 1, -1, 1}, 4, counts);
    assert_true(dice_of(counts[0]) == 0 && dice_of(counts[1]) == 0.8 && isnan(dice_of(counts[2])));
    classes_of_voxels(&(voxel_logits){logits, 4, 1, 3, 1}, classes);
    assert_memory_equal(classes, ((int32_t[]){0, 1, 0, 0}), sizeof classes);
    ASSERT_NEAR(psnr_of(4, 200), 40, 1e-12);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest anywhere[] = {
        cmocka_unit_test(each_loss_and_its_gradient_are_as_defined),
        cmocka_unit_test(huge_logits_are_survived_and_nan_shows)};
    const struct CMUnitTest on_host[] = {cmocka_unit_test(threads_change_no_bit),
                                         cmocka_unit_test(voxels_are_decoded_and_scored)};
    on_gpu = argc > 1;
    if (on_gpu && device_is_missing())
        return SKIPPED;
    return cmocka_run_group_tests(anywhere, NULL, NULL) +
           (on_gpu ? 0 : cmocka_run_group_tests(on_host, NULL, NULL));
}
