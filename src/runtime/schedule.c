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

/* The forwards before a stage's first backward. It is ahead of the next stage by two micro-batches:
 * one that the next works on, and one for the time that messages are on their way. */
static int lead_of(int stage, int stages)
{
    return stages > 1 ? 2 * (stages - stage) - 1 : 1;
}

/* The last stage needs about as many weight gradients in hand as there are stages, to be busy while
 * the last gradient goes back through them. In inference, one micro-batch leaves while the next is
 * computed. */
int schedule_slots(int64_t micro_batches, int stage, int stages, bool training)
{
    const int64_t wanted = training ? max64(lead_of(stage, stages), stages + 1) : 2;
    return stages > 1 ? (int)min64(micro_batches, wanted) : 1;
}

/* One forward, one backward. Weight gradients are put off until their slot is needed, so a later
 * stage has the more of them left for the time in which the earlier ones finish. */
void schedule_training(int64_t micro_batches, schedule *list)
{
    const int lead = lead_of(list->stage, list->stages),
              slots = schedule_slots(micro_batches, list->stage, list->stages, true);
    const bool puts_off = stage_puts_off_weights(list->stage);
    int64_t forwards = 0, weights = 0;
    for (int64_t m = 0; m < micro_batches; m++) {
        for (; forwards < min64(m + lead, micro_batches); forwards++) {
            if (puts_off && forwards >= slots)
                append(list, DO_BACKWARD_WEIGHTS, weights++);
            append(list, DO_FORWARD, forwards);
        }
        append(list, DO_BACKWARD, m);
    }
    while (puts_off && weights < micro_batches)
        append(list, DO_BACKWARD_WEIGHTS, weights++);
    append(list, DO_EXCHANGE, 0);
    append(list, DO_UPDATE, 0);
}
