/* The stages' lists, played through with passes that each take one unit of time. */
#include "runtime/schedule.h"
#include "support.h"

enum { MOST_STAGES = 6, MOST_MICRO_BATCHES = 19, NOT_YET = -1 };

typedef struct {
    schedule_item items[3 * MOST_MICRO_BATCHES + 2];
    schedule list;
    int64_t next;
    int time, slots;
    int ended[DO_BACKWARD_WEIGHTS + 1][MOST_MICRO_BATCHES]; /* the time, by action */
} stage_clock;

typedef struct {
    stage_clock stages[MOST_STAGES];
    int count;
    int delay; /* of a message */
} play;

/* The time from which the item may run, or NOT_YET. */
static int ready_at(const play *p, int stage, schedule_item item)
{
    const int source = item.action == DO_FORWARD ? stage - 1 : stage + 1;
    if (item.action == DO_BACKWARD_WEIGHTS || source < 0 || source == p->count)
        return 0;
    const int sent = p->stages[source].ended[item.action][item.micro_batch];
    return sent == NOT_YET ? NOT_YET : sent + p->delay;
}

static void check_order(const play *p, int stage, schedule_item item)
{
    const stage_clock *c = &p->stages[stage];
    const int64_t m = item.micro_batch;
    const schedule_action last = stage_puts_off_weights(stage) ? DO_BACKWARD_WEIGHTS : DO_BACKWARD;
    assert_true(item.action <= last);
    assert_true(m == 0 || c->ended[item.action][m - 1] != NOT_YET);
    if (item.action != DO_FORWARD)
        assert_true(c->ended[item.action - 1][m] != NOT_YET);
    else if (m >= c->slots)
        assert_true(c->ended[last][m - c->slots] != NOT_YET);
}

/* Weight gradients that fit in a gap are taken there. */
static void fill_gap(stage_clock *c, int until)
{
    for (int m = 0; m < MOST_MICRO_BATCHES && c->time < until; m++)
        if (c->ended[DO_BACKWARD][m] != NOT_YET && c->ended[DO_BACKWARD_WEIGHTS][m] == NOT_YET)
            c->ended[DO_BACKWARD_WEIGHTS][m] = ++c->time;
}

static bool advance(play *p, int stage)
{
    stage_clock *c = &p->stages[stage];
    const schedule_item item = c->items[c->next];
    const int ready = item.action == DO_EXCHANGE ? NOT_YET : ready_at(p, stage, item);
    if (ready == NOT_YET)
        return false;
    check_order(p, stage, item);
    if (stage_puts_off_weights(stage))
        fill_gap(c, ready);
    int *ended = &c->ended[item.action][item.micro_batch];
    assert_true(*ended == NOT_YET || item.action == DO_BACKWARD_WEIGHTS);
    const bool takes_both = item.action == DO_BACKWARD && !stage_puts_off_weights(stage);
    if (*ended == NOT_YET)
        *ended = c->time = (int)max64(c->time, ready) + 1 + takes_both;
    c->next++;
    return true;
}

/* Returns the time for which the step outlasts one stage's work. */
static int idle_time(int stages, int micro_batches, int delay)
{
    play p = {.count = stages, .delay = delay};
    for (int stage = 0; stage < stages; stage++) {
        stage_clock *c = &p.stages[stage];
        c->slots = schedule_slots(micro_batches, stage, stages, true);
        assert_true(c->slots < 2 * stages);
        memset(c->ended, NOT_YET, sizeof c->ended);
        c->list = (schedule){c->items, 0, stage, stages};
        schedule_training(micro_batches, &c->list);
        assert_true(c->list.count <= longest_schedule(micro_batches));
    }
    for (bool moves = true; moves;) {
        moves = false;
        for (int stage = 0; stage < stages; stage++)
            moves |= advance(&p, stage);
    }
    int end = 0;
    for (const stage_clock *c = p.stages; c < p.stages + stages; c++) {
        assert_int_equal(c->next, (c == p.stages ? 2 : 3) * micro_batches);
        assert_int_equal(c->list.count, c->next + 2);
        assert_int_equal(c->items[c->next + 1].action, DO_UPDATE);
        end = (int)max64(end, c->time);
    }
    return end - 3 * micro_batches;
}

/* The last stage cannot start sooner. With whole backward passes, stages idle three times as long.
 */
static void stages_idle_only_until_the_last_has_work(void **state)
{
    for (int stages = 1; stages <= MOST_STAGES; stages++) {
        for (int count = 1; count <= MOST_MICRO_BATCHES; count++) {
            const int idle = idle_time(stages, count, 0);
            if (count >= stages)
                assert_int_equal(idle, stages - 1);
        }
    }
}

/* Each message takes as long as a pass, and yet more micro-batches add no waiting. */
static void messages_travel_while_stages_compute(void **state)
{
    for (int stages = 2; stages <= 4; stages++)
        assert_int_equal(idle_time(stages, MOST_MICRO_BATCHES, 1),
                         idle_time(stages, 2 * stages, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stages_idle_only_until_the_last_has_work),
        cmocka_unit_test(messages_travel_while_stages_compute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
