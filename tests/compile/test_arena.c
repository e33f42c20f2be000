/* The memory planner. */
#include "compile/arena.h"
#include "support.h"

static void live_buffers_never_overlap(void **state)
{
    enum { BUFFERS = 200 };
    arena_buffer buffers[BUFFERS];
    rng r = {6};
    int64_t separate = 0;
    for (int i = 0; i < BUFFERS; i++) {
        const int first = (int)rng_below(&r, 100);
        buffers[i] =
            (arena_buffer){1 + rng_below(&r, 5000), first, first + (int)rng_below(&r, 10), 0};
        separate += buffers[i].floats;
    }
    const int64_t total = arena_place(buffers, BUFFERS);
    assert_true(total < separate / 4 && total >= arena_peak(buffers, BUFFERS));
    for (const arena_buffer *a = buffers; a < buffers + BUFFERS; a++) {
        assert_true(a->offset % LINE == 0 && a->offset + a->floats <= total);
        for (const arena_buffer *b = buffers; b < a; b++)
            assert_true(a->last < b->first || b->last < a->first ||
                        a->offset + a->floats <= b->offset || b->offset + b->floats <= a->offset);
    }
}

/* A buffer is alive in its last step too, and takes whole cache lines. */
static void the_peak_is_what_lives_at_once(void **state)
{
    const int64_t line = LINE;
    arena_buffer buffers[] = {
        {3 * line, 0, 1, 0}, {1, 1, 2, 0}, {2 * line, 2, 4, 0}, {line, 3, 3, 0}};
    assert_int_equal(arena_peak(buffers, COUNT_OF(buffers)), 4 * line);
    assert_int_equal(arena_place(buffers, COUNT_OF(buffers)), 4 * line);
    assert_int_equal(arena_peak(buffers + 1, COUNT_OF(buffers) - 1), 3 * line);
    assert_int_equal(arena_peak(buffers, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(live_buffers_never_overlap),
                                       cmocka_unit_test(the_peak_is_what_lives_at_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
