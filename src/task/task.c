#include "task/task.h"

#include <inttypes.h>

pleat_status output_is_not_finite(const bound_task *t, int64_t sample, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DIVERGED,
                "%s: the network's output for image %" PRId64
                " is NaN or infinite; train it with a lower learning rate",
                t->data->name, sample);
}
