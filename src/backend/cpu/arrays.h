/* Whole-array operations, shared among a device's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "tensor/layout.h"

void array_fill(const cpu_team *cpu, float *to, float value, int64_t count);

/* These take `count` values of `type`. */
void array_activate(const cpu_team *cpu, value_type type, activation kind, activation_settings s,
                    const float *x, float *y, int64_t count);
void array_activate_backward(const cpu_team *cpu, value_type type, activation kind,
                             activation_settings s, const float *at, const float *dy, float *dx,
                             int64_t count);
void array_add(const cpu_team *cpu, value_type type, const float *a, const float *b, float *sum,
               int64_t count, bool relu);
void array_copy(const cpu_team *cpu, value_type type, const float *from, float *to, int64_t count);
/* From the other type to `type`. */
void array_convert(const cpu_team *cpu, value_type type, const float *from, float *to,
                   int64_t count);

/* Between NCHW and another layout, for `n` images. Spare lanes are set to zero. */
void array_from_nchw(const cpu_team *cpu, tensor_layout layout, int64_t n, tensor_shape shape,
                     const float *nchw, float *to);
void array_to_nchw(const cpu_team *cpu, tensor_layout layout, int64_t n, tensor_shape shape,
                   const float *from, float *nchw);
