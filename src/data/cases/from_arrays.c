#include "data/cases/from_arrays.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/cases/case_files.h"
#include "formats/array.h"
#include "model/model_task.h"

static pleat_status take_array(const pleat_array *given, const char *name, bool has_channels,
                               case_array *array, pleat_error *error)
{
    if (given->size != sizeof *given || !given->values || !given->dtype)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: call pleat_array_init, and set its values and its dtype", name);
    const int64_t axes = given->rank - has_channels;
    int64_t count;
    if (axes < 2 || axes > SPATIAL_AXES || !checked_product(given->shape, given->rank, &count) ||
        count == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: it must be %s, and not empty", name,
                    has_channels ? "CxHxW or CxDxHxW" : "HxW or DxHxW");
    const int64_t *end = given->shape + given->rank;
    array->values = given->values;
    array->shape = (tensor_shape){has_channels ? given->shape[0] : 1,
                                  .size = {axes == SPATIAL_AXES ? end[-3] : 1, end[-2], end[-1]}};
    const pleat_status status = npy_take_type(given->dtype, &array->type, error);
    if (status != PLEAT_OK)
        error_prefix(error, "%s", name);
    return status;
}

static pleat_status add_case(const pleat_cases *cases, int64_t index, pleat_dataset *data,
                             pleat_error *error)
{
    const bool has_target = data->cases->task == PLEAT_TASK_IMAGE;
    char scan_name[32], answer_name[32];
    snprintf(scan_name, sizeof scan_name, "scan %" PRId64, index);
    snprintf(answer_name, sizeof answer_name, "%s %" PRId64, has_target ? "target" : "mask", index);
    TRY(cases_add(data, &(char *){scan_name}, 1, answer_name, error));
    one_case *c = &data->cases->items[index];
    for (int axis = 0; cases->spacings && axis < SPATIAL_AXES; axis++) {
        const double spacing = cases->spacings[index * SPATIAL_AXES + axis];
        if (!isfinite(spacing) || spacing < 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: a spacing is negative or not finite",
                        scan_name);
        c->facts.geometry.spacing[axis] = spacing;
    }
    TRY(take_array(&cases->scans[index], scan_name, true, &c->scan_array, error));
    return take_array(&cases->answers[index], answer_name, has_target, &c->answer_array, error);
}

pleat_status cases_from_arrays(const pleat_cases *cases, pleat_dataset *data, pleat_error *error)
{
    const int64_t task = data->options.task;
    if (cases->n < 1 || cases->n > MAX_DIMENSION || !cases->scans || !cases->answers)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "there are no cases, or their arrays are NULL");
    if (task != PLEAT_TASK_AUTO && !is_task_on_scans(task))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "cases are not for classification; use pleat_dataset_from_memory");
    snprintf(data->name, sizeof data->name, "the cases in memory");
    data->format = "memory";
    TRY(cases_create(data, task == PLEAT_TASK_IMAGE ? PLEAT_TASK_IMAGE : PLEAT_TASK_SEGMENT,
                     cases->n, error));
    for (int64_t i = 0; i < cases->n; i++)
        TRY(add_case(cases, i, data, error));
    return PLEAT_OK;
}
