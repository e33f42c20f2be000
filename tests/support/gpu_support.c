#include "gpu_support.h"

#include <stdio.h>

static pleat_context *shared;

bool device_is_missing(void)
{
    enum { LARGE_GPU_UNITS = 132 };
    pleat_context_options options = test_options();
    options.device = test_device();
    options.cache_dir = test_kernel_cache();
    if (pleat_context_create(&options, &shared, &last_error) != PLEAT_OK) {
        printf("skipped: %s\n", last_error.message);
        return true;
    }
    printf("device %s: %s\n", shared->gpu->name, shared->gpu->facts.name);
    shared->gpu->facts.units = LARGE_GPU_UNITS;
    shared->gpu->facts.is_cpu = false;
    return false;
}

pleat_context *device_context(void)
{
    return shared;
}

float *device_copy_of(const float *values, int64_t count)
{
    float *copy;
    ASSERT_OK(pleat_device_alloc(shared, count, &copy, &last_error));
    ASSERT_OK(pleat_device_copy(shared, copy, values, count, &last_error));
    return copy;
}
