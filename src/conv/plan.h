/* Convolution plans. A plan is a plain value: copy it freely, and run it from any thread. */
#pragma once

#include "backend/context.h"
#include "conv/types.h"

/* Chooses among the variants whose names start with `algo`, or among all if it is NULL, that need
 * no more than `limit` bytes of workspace. */
pleat_status conv_plan_create(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                              const char *algo, int64_t limit, conv_plan *plan, pleat_error *error);

/* The same, by the cost model alone. */
pleat_status conv_plan_estimate(pleat_context *context, const cpu_team *cpu, const conv_task *task,
                                const char *algo, int64_t limit, conv_plan *plan,
                                pleat_error *error);

/* One plan in place of those of a layer's two gradients. False if the cost model has none that is
 * cheaper. */
bool conv_plan_both_gradients(pleat_context *context, const conv_plan *grad_input,
                              const conv_plan *grad_weight, int64_t limit, conv_plan *plan);

/* The plan of the variant with exactly this name, for NHWC or lanes. False if the task has no such
 * variant within the limit. */
bool conv_plan_named(const cpu_team *cpu, const conv_task *task, const char *name, int64_t limit,
                     conv_plan *plan);

/* The plan of one variant, for a task that its algorithm accepts. */
conv_plan conv_plan_of(const cpu_team *cpu, const conv_task *whole, const conv_task *task,
                       const conv_variant *variant);

/* The same for one of several variants, whose guards share `exact`. That starts as {0}. */
conv_plan conv_plan_beside(const cpu_team *cpu, const conv_task *whole, const conv_task *task,
                           const conv_variant *variant, conv_standby *exact);

/* Whether a task of this geometry, in NHWC on the CPU, is fast with tensors of bf16. */
bool conv_takes_bf16(const cpu_team *cpu, const conv_geometry *g);

/* Workspaces and packed filters are aligned to a cache line. */
int64_t conv_workspace_floats(const conv_plan *plan);
int64_t conv_workspace_bytes(const conv_plan *plan); /* with room to align it */
int64_t conv_packed_floats(const conv_plan *plan);
void conv_pack(const conv_plan *plan, const float *w, float *packed, float *workspace);
void conv_run(const conv_plan *plan, const conv_call *call, float *workspace);

/* Floats of conv_call.kept if the two plans transform x alike, else 0. */
int64_t conv_kept_floats(const conv_plan *forward, const conv_plan *grad_weight);

const char *conv_pass_name(pleat_pass pass);
