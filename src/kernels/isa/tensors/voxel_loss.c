#include "kernels/voxel_loss.h"

#include "kernels/isa/each_vector.h"
#include "kernels/isa/exponential.h"
#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const voxel_loss_kernels TYPED(voxel_loss) = {0};
#else

enum { TILE = 512 }; /* voxels whose terms are added in floats */

/* For x >= 1. It keeps NaN. */
INLINE vec log_from_one(vec x)
{
    const vec exponent = __builtin_convertvector(((ivec)x >> 23) - 127, vec),
              fraction = (vec)(((ivec)x & 0x7fffff) | 0x3f800000);
    return vec_select(vec_is_nan(x), x,
                      vec_fma(exponent, vec_set(0.693147181F), vec_log1p(fraction - 1)));
}

/* Spare lanes count as ignored. */
INLINE vec load_classes(const voxel_run *r, int64_t at, int64_t width)
{
    const vec classes = vec_load_n(r->classes + at, width);
    if (width >= LANES)
        return classes;
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    return vec_select(lanes < (int32_t)width, classes, vec_set(-1));
}

INLINE vec class_of_output(const voxel_run *r, int64_t output)
{
    return vec_set((float)(output + (r->outputs == 1)));
}

/* The share of every class in a smoothed target. */
INLINE float even_share(const voxel_run *r)
{
    return r->smoothing / (float)(r->outputs + (r->outputs == 1));
}

/* Leaves exponentials in the result. Returns what turns them into probabilities, or into 0 where a
 * voxel is ignored. */
INLINE vec exponentiate(const voxel_run *r, int64_t at, int64_t width, vec *sums)
{
    const vec classes = load_classes(r, at, width);
    vec largest = r->outputs == 1 ? vec_zero() : vec_load_n(r->logits + at, width);
    for (int64_t k = 0; k < r->outputs; k++)
        largest = vec_max(largest, vec_load_n(r->logits + k * r->pitch + at, width));
    vec total = vec_zero(), own_gap = vec_zero(), gaps = vec_zero();
    if (r->outputs == 1) {
        total = vec_exp(-largest);
        own_gap = vec_keep(classes == 0, largest);
        gaps = largest;
    }
    for (int64_t k = 0; k < r->outputs; k++) {
        const vec gap = largest - vec_load_n(r->logits + k * r->pitch + at, width),
                  power = vec_exp(-gap);
        vec_store_n(r->result + k * r->pitch + at, power, width);
        total += power;
        own_gap += vec_keep(classes == class_of_output(r, k), gap);
        gaps += gap;
    }
    const ivec counts = classes >= 0;
    sums[SUM_OF_ENTROPY] +=
        vec_keep(counts, log_from_one(total) + own_gap * (1 - r->smoothing) + gaps * even_share(r));
    sums[SUM_OF_VOXELS] += vec_keep(counts, vec_set(1));
    return vec_keep(counts, 1 / total);
}

INLINE void normalize(const voxel_run *r, int64_t output, int64_t at, int64_t width, vec scale,
                      vec *sums)
{
    float *place = r->result + output * r->pitch + at;
    const vec probability = vec_load_n(place, width) * scale;
    const ivec is_own = load_classes(r, at, width) == class_of_output(r, output);
    vec_store_n(place, probability, width);
    sums[SUM_PREDICTED] += probability;
    sums[SUM_TRUE] += vec_keep(is_own, vec_set(1));
    sums[SUM_SHARED] += vec_keep(is_own, probability);
}

static void add_sums(const voxel_run *run, double *sums)
{
    const voxel_run r = *run;
    for (int64_t first = 0; first < r.count; first += TILE) {
        const int64_t count = min64(TILE, r.count - first);
        vec scales[TILE / LANES] = {0}, common[SUMS_OF_ALL_OUTPUTS] = {0};
        EACH_VECTOR(count, scales[i / LANES] = exponentiate(&r, first + i, width, common));
        FOR_UNROLLED (sum, SUMS_OF_ALL_OUTPUTS)
            sums[sum] += vec_sum(common[sum]);
        for (int64_t k = 0; k < r.outputs; k++) {
            vec own[SUMS_OF_AN_OUTPUT] = {0};
            EACH_VECTOR(count, normalize(&r, k, first + i, width, scales[i / LANES], own));
            FOR_UNROLLED (sum, SUMS_OF_AN_OUTPUT)
                sums[sums_of_output(k) + sum] += vec_sum(own[sum]);
        }
    }
}

/* The derivative of the Dice terms by one output's probabilities. */
INLINE vec dice_slope(const float *slopes, int64_t output, ivec is_own)
{
    const float *own = slopes + sums_of_output(output);
    return own[SUM_PREDICTED] + vec_keep(is_own, vec_set(own[SUM_SHARED]));
}

INLINE void differentiate(const voxel_run *r, const float *slopes, int64_t at, int64_t width)
{
    const vec classes = load_classes(r, at, width),
              entropy_slope = vec_keep(classes >= 0, vec_set(slopes[SUM_OF_ENTROPY]));
    vec mean = vec_zero();
    for (int64_t k = 0; k < r->outputs; k++)
        mean = vec_fma(vec_load_n(r->result + k * r->pitch + at, width),
                       dice_slope(slopes, k, classes == class_of_output(r, k)), mean);
    for (int64_t k = 0; k < r->outputs; k++) {
        float *place = r->result + k * r->pitch + at;
        const ivec is_own = classes == class_of_output(r, k);
        const vec probability = vec_load_n(place, width),
                  target = even_share(r) + vec_keep(is_own, vec_set(1 - r->smoothing));
        vec_store_n(place,
                    vec_fma(probability, dice_slope(slopes, k, is_own) - mean,
                            entropy_slope * (probability - target)),
                    width);
    }
}

static void gradient(const voxel_run *run, const float *slopes)
{
    const voxel_run r = *run;
    EACH_VECTOR(r.count, differentiate(&r, slopes, i, width));
}

const voxel_loss_kernels TYPED(voxel_loss) = {add_sums, gradient};
#endif
