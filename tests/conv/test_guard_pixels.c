/* The guard's measure of a tile's sources. */
#include "conv/guard/pixels.h"
#include "support.h"

static double square_of_row(float squares[8])
{
    const range row[SPATIAL_AXES] = {{0, 1}, {0, 1}, {0, 8}};
    const pixel_sizes sizes = {.steps = {0, 0, 1}, .squares = squares, .scaled_sums = squares};
    return tile_square(&sizes, row, (const int64_t[SPATIAL_AXES]){1, 1, 1});
}

/* A transform magnifies some places of a tile more than others, so a row's mean would understate
 * the error of a spike there. */
static void a_lone_spike_counts_for_more_than_its_share(void **state)
{
    assert_float_equal(square_of_row((float[]){1, 1, 1, 1, 1, 1, 1, 1}), 1, 1e-6);
    assert_float_equal(square_of_row((float[]){0, 0, 0, 8, 0, 0, 0, 0}), 2.5, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_spike_counts_for_more_than_its_share)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
