/* Time lines: their slots, their recording, and what real ranks show. */
#include "comm/timeline.h"
#include "planning.h"

static pleat_timeline *published(timeline *lines, int64_t count)
{
    pleat_timeline *made;
    pleat_timeline_row *rows;
    ASSERT_OK(timeline_publish(lines, count, &made, &rows, &last_error));
    return made;
}

static float share_at(const pleat_timeline *line, int row, double time, pleat_activity activity)
{
    return line->rows[row]
        .shares[(int64_t)(time / line->slot_seconds) * PLEAT_ACTIVITIES + activity];
}

static void merged_slots_keep_each_activity_in_its_place(void **state)
{
    static timeline lines[2];
    for (int i = 0; i < 3000; i++)
        timeline_add(&lines[0], i < 1000 ? PLEAT_ACTIVITY_FORWARD : PLEAT_ACTIVITY_WAITING,
                     i * 1e-3, (i + 1) * 1e-3, 1);
    timeline_add(&lines[1], PLEAT_ACTIVITY_SENDING, 0.25, 0.5, 0.5);
    pleat_timeline *line = published(lines, 2);
    ASSERT_NEAR(line->seconds, 3, 1e-12);
    assert_in_range(line->slots, TIMELINE_SLOTS / 2, TIMELINE_SLOTS);
    ASSERT_NEAR(line->rows[0].seconds[PLEAT_ACTIVITY_FORWARD], 1, 1e-5);
    ASSERT_NEAR(line->rows[0].seconds[PLEAT_ACTIVITY_WAITING], 2, 1e-5);
    ASSERT_NEAR(share_at(line, 0, 0.99, PLEAT_ACTIVITY_FORWARD), 1, 1e-5);
    assert_true(share_at(line, 0, 1.01, PLEAT_ACTIVITY_FORWARD) == 0);
    ASSERT_NEAR(share_at(line, 1, 0.3, PLEAT_ACTIVITY_SENDING), 0.5, 1e-5);
    assert_true(share_at(line, 1, 0.24, PLEAT_ACTIVITY_SENDING) == 0);
    assert_true(share_at(line, 1, 0.51, PLEAT_ACTIVITY_SENDING) == 0);
    pleat_free(line);
}

static void a_lone_process_records_nothing(void **state)
{
    pleat_timeline *line;
    ASSERT_FAILS(pleat_context_timeline(plain_context(), &line, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "several ranks");
}

/* With one micro-batch, each stage must wait while the other works. */
static void the_stages_of_a_pipeline_take_turns(void **state)
{
    need_mpi();
    succeed(MPIRUN " 2 $P bench resnet20 --batch 8 --micro-batches 1 --parallel pipeline "
                   "--seconds 0" QUICK);
    const json_t *line = json_object_get(result, "timeline"), *rows = json_object_get(line, "rows");
    assert_int_equal(json_array_size(rows), 2);
    for (size_t rank = 0; rank < 2; rank++) {
        const json_t *row = json_array_get(rows, rank);
        ASSERT_NEAR(number(row, "rank"), (double)rank, 0);
        assert_true(number(row, "computing_seconds") > 0 && number(row, "waiting_seconds") > 0);
        assert_true(number(row, "computing_seconds") + number(row, "waiting_seconds") +
                        number(row, "sending_seconds") <=
                    1.0001 * number(line, "seconds"));
        assert_int_equal(strlen(text(row, "line")), 64);
    }
}

static void the_scaling_report_shows_the_measured_step(void **state)
{
    need_mpi();
    succeed(MPIRUN
            " 2 $P plan lenet5 --batch 8 --calibrate --parallel pipeline --report p.html" QUICK);
    const json_t *hardware = json_object_get(result, "hardware");
    assert_true(number(hardware, "one_way_gbps") >= number(hardware, "link_gbps"));
    char *page = read_file("p.html", NULL);
    const char *measured = strstr(page, "Time line of pipeline=2, as measured");
    assert_non_null(measured);
    static const char *const words[] = {">computing<", ">waiting<", ">sending<", ">rank 1<"};
    for (int i = 0; i < COUNT_OF(words); i++)
        ASSERT_CONTAINS(measured, words[i]);
    assert_null(strstr(page, "nan"));
    free(page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_slots_keep_each_activity_in_its_place),
        cmocka_unit_test(a_lone_process_records_nothing),
        cmocka_unit_test(the_stages_of_a_pipeline_take_turns),
        cmocka_unit_test(the_scaling_report_shows_the_measured_step),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
