/* The back-end table: all that differs between the host and a GPU.
 *
 * Arrays are the device's unless they are called `host`. Work may only be queued when a call
 * returns, but it runs in order. A call that reports nothing leaves its failure to the next that
 * waits.
 *
 * Code with a whole implementation for each back end keeps rows indexed by `device.kind`. All other
 * code uses the functions here, and asks the traits. */
#pragma once

#include "backend/cpu/team.h"
#include "backend/update.h"
#include "base/error.h"
#include "tensor/layout.h"

typedef enum { BACKEND_CPU, BACKEND_GPU, BACKEND_COUNT } backend_kind;

/* Where arrays lie and work runs. It is a plain value. */
typedef struct {
    backend_kind kind;
    cpu_team cpu;    /* the host's, whichever the kind */
    struct gpu *gpu; /* for the GPU's own run functions */
} compute_device;

static inline compute_device host_device(cpu_team cpu)
{
    return (compute_device){.kind = BACKEND_CPU, .cpu = cpu};
}

typedef struct {
    int64_t max_tensor_values;  /* of one layer's batch */
    bool uses_host_memory;      /* the host can read and write its arrays */
    bool queues_work;           /* so timing anything takes a wait */
    bool compiles_on_first_use; /* so a kernel's first run says nothing of its speed */
    bool has_fitted_costs;      /* otherwise the cost models know it from a data sheet */
    bool takes_lane_layout;     /* and each of the host's threads may run a network of its own */
    bool convolves_nchw;        /* as it is, with no conversion to NHWC */
    bool takes_bf16_tensors;
    bool takes_model_splits; /* by rows or by channels, and not only by samples */
} backend_traits;

/* What a measured time holds for. */
typedef struct {
    const char *isa; /* the instruction set or the driver, as "avx2" or "cuda" */
    char model[128];
    int threads; /* the host's that compute; 0 if none do */
} device_identity;

/* What the rounding of results depends on, as "avx2 in fp32, 16 workers". Checkpoints store it. */
typedef struct {
    char chars[96];
} machine_name;

/* A point in the queued work. It starts as {0}, and may be used again and again. */
typedef struct {
    void *handle;
} device_event;

typedef enum {
    SEND_IN_ORDER,
    SEND_EARLY /* beside the queued work, none of which may use that allocation */
} send_order;

/* The device_ function of the same name describes each entry. */
typedef struct {
    backend_traits traits;
    device_identity (*identify)(const compute_device *d);
    machine_name (*machine)(const compute_device *d, value_type arithmetic);

    pleat_status (*alloc)(const compute_device *d, int64_t floats, const char *what, float **made,
                          pleat_error *error);
    /* Host memory for send and fetch. Not needed by a device that uses host memory. */
    pleat_status (*alloc_pinned)(const compute_device *d, int64_t floats, const char *what,
                                 float **made, pleat_error *error);
    void (*release)(const compute_device *d, float *memory); /* of either kind */

    pleat_status (*upload)(const compute_device *d, float *to, const void *host, int64_t floats,
                           pleat_error *error);
    pleat_status (*download)(const compute_device *d, void *host, const float *from, int64_t floats,
                             pleat_error *error);
    void (*send)(const compute_device *d, float *to, const float *staged, int64_t floats,
                 send_order order);
    void (*fetch)(const compute_device *d, float *staged, const float *from, int64_t floats,
                  device_event *arrival);

    /* Only a device that queues work needs these four. */
    pleat_status (*finish)(const compute_device *d, pleat_error *error);
    pleat_status (*wait)(const compute_device *d, const device_event *event, pleat_error *error);
    bool (*has_reached)(const compute_device *d, const device_event *event);
    void (*free_event)(const compute_device *d, device_event *event);

    void (*fill)(const compute_device *d, float *to, float value, int64_t count);
    void (*copy)(const compute_device *d, value_type type, const float *from, float *to,
                 int64_t count);
    void (*add)(const compute_device *d, value_type type, const float *a, const float *b,
                float *sum, int64_t count, activation then);
    void (*activate)(const compute_device *d, value_type type, activation kind,
                     activation_settings s, const float *x, float *y, int64_t count);
    void (*activate_backward)(const compute_device *d, value_type type, activation kind,
                              activation_settings s, const float *at, const float *dy, float *dx,
                              int64_t count);
    void (*from_nchw)(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                      const float *nchw, float *to);
    void (*to_nchw)(const compute_device *d, tensor_layout layout, int64_t n, tensor_shape shape,
                    const float *from, float *nchw);
    void (*update)(const compute_device *d, const weight_update *update);
} backend;

extern const backend *const backends[BACKEND_COUNT];

static inline const backend_traits *device_traits(const compute_device *d)
{
    return &backends[d->kind]->traits;
}

static inline device_identity device_identify(const compute_device *d)
{
    return backends[d->kind]->identify(d);
}

static inline machine_name device_machine(const compute_device *d, value_type arithmetic)
{
    return backends[d->kind]->machine(d, arithmetic);
}

/* `what` is for the message. A lack of memory leaves the device in working order. */
static inline pleat_status device_alloc(const compute_device *d, int64_t floats, const char *what,
                                        float **made, pleat_error *error)
{
    return backends[d->kind]->alloc(d, floats, what, made, error);
}

/* Waits for the queued work. Like the other functions that free, it accepts NULL. */
static inline void device_free(const compute_device *d, float *array)
{
    backends[d->kind]->release(d, array);
}

/* A *mirror* is a second home for an array, on the other side of the bus. Where the device uses
 * host memory it is the array itself, and a transfer between the two does nothing.
 *
 * This one is on the host, for device_send and device_fetch. It starts with no values. */
pleat_status device_mirror_on_host(const compute_device *d, float *array, int64_t floats,
                                   const char *what, float **staged, pleat_error *error);

/* This one is on the device, and starts with the values of `host`. Free it even on failure. */
pleat_status device_mirror_of_host(const compute_device *d, float *host, int64_t floats,
                                   const char *what, float **made, pleat_error *error);
void device_free_mirror(const compute_device *d, float *mirror);

/* These two take any host memory. They run after the queued work, and wait. */
static inline pleat_status device_upload(const compute_device *d, float *to, const void *host,
                                         int64_t floats, pleat_error *error)
{
    return backends[d->kind]->upload(d, to, host, floats, error);
}

static inline pleat_status device_download(const compute_device *d, void *host, const float *from,
                                           int64_t floats, pleat_error *error)
{
    return backends[d->kind]->download(d, host, from, floats, error);
}

/* Starts an upload from a mirror, which later work waits for. */
static inline void device_send(const compute_device *d, float *to, const float *staged,
                               int64_t floats, send_order order)
{
    backends[d->kind]->send(d, to, staged, floats, order);
}

/* Starts a download to a mirror after the queued work. Later work must not write what it reads. */
static inline void device_fetch(const compute_device *d, float *staged, const float *from,
                                int64_t floats, device_event *arrival)
{
    backends[d->kind]->fetch(d, staged, from, floats, arrival);
}

/* Waits for all queued work, or for that up to an event. */
pleat_status device_finish(const compute_device *d, pleat_error *error);
pleat_status device_wait(const compute_device *d, const device_event *event, pleat_error *error);
bool device_has_reached(const compute_device *d, const device_event *event);
void device_free_event(const compute_device *d, device_event *event);

static inline void device_fill(const compute_device *d, float *to, float value, int64_t count)
{
    backends[d->kind]->fill(d, to, value, count);
}

/* The next four take `count` values of `type`. But for a copy, the result may be an operand. */
static inline void device_copy(const compute_device *d, value_type type, const float *from,
                               float *to, int64_t count)
{
    backends[d->kind]->copy(d, type, from, to, count);
}

/* sum = then(a + b), for a function without settings. */
static inline void device_add(const compute_device *d, value_type type, const float *a,
                              const float *b, float *sum, int64_t count, activation then)
{
    backends[d->kind]->add(d, type, a, b, sum, count, then);
}

static inline void device_activate(const compute_device *d, value_type type, activation kind,
                                   activation_settings s, const float *x, float *y, int64_t count)
{
    backends[d->kind]->activate(d, type, kind, s, x, y, count);
}

/* For `at`, see derives_from_output. */
static inline void device_activate_backward(const compute_device *d, value_type type,
                                            activation kind, activation_settings s, const float *at,
                                            const float *dy, float *dx, int64_t count)
{
    backends[d->kind]->activate_backward(d, type, kind, s, at, dy, dx, count);
}

/* Between NCHW and `layout`, for `n` samples of floats. Spare lanes are set to zero. */
static inline void device_from_nchw(const compute_device *d, tensor_layout layout, int64_t n,
                                    tensor_shape shape, const float *nchw, float *to)
{
    backends[d->kind]->from_nchw(d, layout, n, shape, nchw, to);
}

static inline void device_to_nchw(const compute_device *d, tensor_layout layout, int64_t n,
                                  tensor_shape shape, const float *from, float *nchw)
{
    backends[d->kind]->to_nchw(d, layout, n, shape, from, nchw);
}

static inline void device_update(const compute_device *d, const weight_update *update)
{
    backends[d->kind]->update(d, update);
}
