#include "runtime/schedule.h"

static void append(schedule *list, schedule_action action, int64_t micro_batch)
{
    list->items[list->count++] = (schedule_item){action, micro_batch};
}

void schedule_forward(int64_t micro_batches, schedule *list)
{
    for (int64_t m = 0; m < micro_batches; m++)
        append(list, DO_FORWARD, m);
}

void schedule_training(int64_t micro_batches, schedule *list)
{
    for (int64_t m = 0; m < micro_batches; m++) {
        append(list, DO_FORWARD, m);
        append(list, DO_BACKWARD, m);
    }
    append(list, DO_EXCHANGE, 0);
    append(list, DO_UPDATE, 0);
}
