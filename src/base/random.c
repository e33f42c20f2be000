#include "base/random.h"

#define INCREMENT 0x9e3779b97f4a7c15U

rng rng_after(rng r, int64_t count)
{
    return (rng){r.state + (uint64_t)count * INCREMENT};
}

uint64_t rng_next(rng *r)
{
    uint64_t bits = r->state += INCREMENT;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

rng rng_stream(uint64_t seed, rng_purpose purpose, uint64_t index)
{
    rng r = {seed};
    r.state = rng_next(&r) ^ (uint64_t)purpose;
    r.state = rng_next(&r) ^ index;
    r.state = rng_next(&r);
    return r;
}

int64_t rng_below(rng *r, int64_t bound)
{
    return (int64_t)(rng_next(r) % (uint64_t)bound);
}

void rng_fill_uniform(rng *r, float limit, float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = limit * ((float)(int32_t)(rng_next(r) >> 40) * 0x1p-23F - 1);
}

void rng_permutation(rng *r, int64_t *order, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = rng_below(r, i + 1);
        order[i] = i;
        order[i] = order[j];
        order[j] = i;
    }
}
