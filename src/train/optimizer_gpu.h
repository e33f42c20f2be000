/* The optimizer as train.c calls it. */
#pragma once

#include "train/optimizer.h"

static inline pleat_status optimizer_create_on_host(const cpu_team *cpu, const comm *parts,
                                                    const pleat_model *model, optimizer *made,
                                                    pleat_error *error)
{
    const compute_device host = host_device(*cpu);
    return optimizer_create(&host, parts, model, model->weights, made, error);
}

static inline pleat_status optimizer_move_to_gpu(optimizer *o, struct gpu *g, float *weights,
                                                 const pleat_model *model, pleat_error *error)
{
    const compute_device device = {BACKEND_GPU, o->device.cpu, g};
    const comm *parts = o->update.parts;
    optimizer_free(o);
    return optimizer_create(&device, parts, model, weights, o, error);
}

#define optimizer_create optimizer_create_on_host
