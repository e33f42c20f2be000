/* The host's row of the back-end table. */
#include <stdio.h>

#include "backend/backend.h"
#include "backend/cpu/arrays.h"
#include "backend/cpu/processor.h"
#include "backend/cpu/update.h"
#include "base/limits.h"
#include "base/memory.h"

static device_identity identify(const compute_device *d)
{
    device_identity identity = {.isa = d->cpu.kernels->name, .threads = d->cpu.threads};
    snprintf(identity.model, sizeof identity.model, "%s", cpu_model_name().chars);
    return identity;
}

static machine_name machine(const compute_device *d, value_type arithmetic)
{
    const char *precision = arithmetic == VALUES_FP32      ? "fp32"
                            : d->cpu.kernels->bf16->native ? "bf16"
                                                           : "software bf16";
    machine_name name;
    snprintf(name.chars, sizeof name.chars, "%s in %s, %d workers", d->cpu.kernels->name, precision,
             d->cpu.workers);
    return name;
}

static pleat_status alloc(const compute_device *d, int64_t floats, const char *what, float **made,
                          pleat_error *error)
{
    *made = floats_alloc(floats);
    return *made ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(floats), what);
}

static void release(const compute_device *d, float *memory)
{
    free(memory);
}

static void transfer_floats(float *to, const float *from, int64_t floats)
{
    if (to != from)
        floats_copy(to, from, floats);
}

static pleat_status upload(const compute_device *d, float *to, const void *host, int64_t floats,
                           pleat_error *error)
{
    transfer_floats(to, host, floats);
    return PLEAT_OK;
}

static pleat_status download(const compute_device *d, void *host, const float *from, int64_t floats,
                             pleat_error *error)
{
    transfer_floats(host, from, floats);
    return PLEAT_OK;
}

static void send_staged(const compute_device *d, float *to, const float *staged, int64_t floats,
                        send_order order)
{
    transfer_floats(to, staged, floats);
}

static void fetch(const compute_device *d, float *staged, const float *from, int64_t floats,
                  device_event *arrival)
{
    transfer_floats(staged, from, floats);
}

static void fill(const compute_device *d, float *to, float value, int64_t count)
{
    array_fill(&d->cpu, to, value, count);
}

static void copy(const compute_device *d, value_type type, const float *from, float *to,
                 int64_t count)
{
    array_copy(&d->cpu, type, from, to, count);
}

static void activate(const compute_device *d, value_type type, activation kind,
                     activation_settings s, const float *x, float *y, int64_t count)
{
    array_activate(&d->cpu, type, kind, s, x, y, count);
}

static void add(const compute_device *d, value_type type, const float *a, const float *b,
                float *sum, int64_t count, activation then)
{
    array_add(&d->cpu, type, a, b, sum, count, then == ACTIVATION_RELU);
    if (then != ACTIVATION_NONE && then != ACTIVATION_RELU)
        activate(d, type, then, NO_SETTINGS, sum, sum, count);
}

static void activate_backward(const compute_device *d, value_type type, activation kind,
                              activation_settings s, const float *at, const float *dy, float *dx,
                              int64_t count)
{
    array_activate_backward(&d->cpu, type, kind, s, at, dy, dx, count);
}

static void from_nchw(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                      const float *nchw, float *to)
{
    array_from_nchw(&d->cpu, layout, n, shape, nchw, to);
}

static void to_nchw(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                    const float *from, float *nchw)
{
    array_to_nchw(&d->cpu, layout, n, shape, from, nchw);
}

static void update(const compute_device *d, const weight_update *u)
{
    cpu_update(&d->cpu, u);
}

const backend cpu_backend = {
    .traits = {.max_tensor_values = MAX_ELEMENTS,
               .uses_host_memory = true,
               .has_fitted_costs = true,
               .takes_lane_layout = true,
               .takes_bf16_tensors = true,
               .takes_model_splits = true},
    .identify = identify,
    .machine = machine,
    .alloc = alloc,
    .release = release,
    .upload = upload,
    .download = download,
    .send = send_staged,
    .fetch = fetch,
    .fill = fill,
    .copy = copy,
    .add = add,
    .activate = activate,
    .activate_backward = activate_backward,
    .from_nchw = from_nchw,
    .to_nchw = to_nchw,
    .update = update,
};
