#include "data/cases/intensities.h"

#include <math.h>

#include "base/memory.h"
#include "data/cases/classes.h"
#include "data/cases/reader.h"

/* The foreground is judged by so many evenly spaced cases, and so many values of each. */
enum { SAMPLED_CASES = 64, CASE_SAMPLES = 8192 };

float white_of_set(const pleat_dataset *data, bool of_targets)
{
    float greatest = 0;
    for (int64_t i = 0; i < data->cases->count; i++) {
        const case_facts *facts = &data->cases->items[i].facts;
        const float white = of_targets ? facts->answer_white : facts->white;
        if (white == 0)
            return 0;
        greatest = fmaxf(greatest, white);
    }
    return greatest;
}

static channel_scaling standardizing(statistics values)
{
    return (channel_scaling){SCALING_FIXED, (float)values.mean, (float)statistics_deviation(values),
                             0, 0};
}

channel_scaling scaling_of_set(const pleat_dataset *data, int64_t channel, float white,
                               bool of_targets)
{
    statistics all = {0};
    for (int64_t i = 0; i < data->cases->count; i++) {
        const one_case *c = &data->cases->items[i];
        const int64_t channels = c->facts.shape.c;
        const statistics own = c->channels[of_targets ? channels + channel
                                           : channels == 1 && data->images.shape.c == 3
                                               ? 0
                                               : min64(channel, data->images.shape.c - 1)]
                                   .values;
        const double gain = white_gain(of_targets ? c->facts.answer_white : c->facts.white, white);
        if (own.count > 0)
            all = statistics_join(
                all, (statistics){own.count, gain * own.mean, gain * gain * own.variance});
    }
    return standardizing(all);
}

typedef struct {
    const pleat_dataset *data;
    scan_preparation how; /* which scales nothing */
    int64_t channel, cases;
    const int64_t *indices;
    double *samples; /* [cases][CASE_SAMPLES], with NaN where there is none */
} foreground_job;

static int64_t foreground_voxels(const pleat_dataset *data, const one_case *c)
{
    const known_labels known = labels_of_set(data);
    int64_t voxels = 0;
    for (const mask_label *l = c->labels; l < c->labels + c->facts.label_count; l++)
        voxels += class_of_label(&known, *l, c->labels_are_shown) > 0 ? l->voxels : 0;
    return voxels;
}

/* Each case gives as many samples as any other, so a small foreground repeats its values. */
static pleat_status sample_slabs(const foreground_job *job, int64_t place, case_reader *in,
                                 int threads, pleat_error *error)
{
    const int64_t total =
        foreground_voxels(job->data, &job->data->cases->items[job->indices[place]]);
    const tensor_shape shape = in->image.grid.shape;
    double *samples = job->samples + place * CASE_SAMPLES;
    for (int64_t slab = 0, seen = 0, taken = 0; slab < slab_count(shape); slab++) {
        tensor_region region = slab_at(shape, slab);
        region.channels = (range){job->channel, job->channel + 1};
        TRY(regrid_read(&in->image.grid, &in->image.file, region, threads, in->values, error));
        TRY(answer_read_classes(&in->answer, region, threads, in->classes, error));
        for (int64_t i = 0, voxels = region_values(region); i < voxels; i++) {
            seen += in->classes[i] > 0;
            while (taken < CASE_SAMPLES && (2 * taken + 1) * total < 2 * seen * CASE_SAMPLES)
                samples[taken++] = in->values[i] * in->image.gain;
        }
    }
    return PLEAT_OK;
}

static pleat_status sample_case(const void *shared, int64_t place, int threads, pleat_error *error)
{
    const foreground_job *job = shared;
    case_reader in;
    pleat_status status = case_reader_open(job->data, job->indices[place], &job->how, &in, error);
    if (status == PLEAT_OK)
        status = sample_slabs(job, place, &in, threads, error);
    case_reader_close(&in);
    return status;
}

static channel_scaling clipping(double *samples, int64_t room)
{
    statistics all = {0};
    int64_t count = 0;
    for (int64_t i = 0; i < room; i++) {
        if (!isfinite(samples[i]))
            continue;
        all = statistics_join(all, (statistics){1, samples[i], 0});
        samples[count++] = samples[i];
    }
    channel_scaling scaling = standardizing(all);
    if (count > 0) {
        scaling.low = (float)sort_to_quantile(samples, count, 0.005);
        scaling.high = (float)samples[llround(0.995 * (double)(count - 1))];
    }
    return scaling;
}

pleat_status scaling_of_foreground(int threads, const pleat_dataset *data, int64_t channel,
                                   float white, channel_scaling *scaling, pleat_error *error)
{
    const case_set *set = data->cases;
    if (set->doubt[0])
        return FAIL(error, PLEAT_ERROR_DATA, "%s", set->doubt);
    int64_t indices[SAMPLED_CASES], having = 0;
    for (int64_t i = 0; i < set->count; i++)
        having += foreground_voxels(data, &set->items[i]) > 0;
    foreground_job job = {
        data, {.channels = data->images.shape.c, .white = white}, channel, .indices = indices};
    const int64_t wanted = min64(having, SAMPLED_CASES), room = wanted * CASE_SAMPLES;
    for (int64_t i = 0, passed = 0; i < set->count && job.cases < wanted; i++)
        if (foreground_voxels(data, &set->items[i]) > 0 && passed++ == job.cases * having / wanted)
            indices[job.cases++] = i;
    take_classes(data, &job.how);
    if (!(job.samples = memory_zeroed(room, sizeof *job.samples)))
        return FAIL_MEMORY(error, 8 * room, data->name);
    for (int64_t i = 0; i < room; i++)
        job.samples[i] = NAN;
    const pleat_status status = for_each_case(threads, job.cases, sample_case, &job, error);
    *scaling = clipping(job.samples, room);
    free(job.samples);
    /* A foreground of one value gives no scale. */
    if (scaling->low >= scaling->high)
        *scaling = scaling_of_set(data, channel, white, false);
    return status;
}
