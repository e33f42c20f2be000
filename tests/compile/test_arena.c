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
    assert_true(total < separate / 4);
    for (const arena_buffer *a = buffers; a < buffers + BUFFERS; a++) {
        assert_true(a->offset % LINE == 0 && a->offset + a->floats <= total);
        for (const arena_buffer *b = buffers; b < a; b++)
            assert_true(a->last < b->first || b->last < a->first ||
                        a->offset + a->floats <= b->offset || b->offset + b->floats <= a->offset);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(live_buffers_never_overlap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
