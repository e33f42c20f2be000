/* Volumes and transposed convolutions through the public API. */
#include <math.h>

#include "support.h"

static pleat_status parse(const char *text, pleat_conv_problem *problem)
{
    pleat_conv_problem_init(problem, sizeof *problem);
    return pleat_conv_problem_parse(text, problem, &last_error);
}

static void assert_sizes(const int64_t *sizes, int64_t rank, const char *expected)
{
    const sizes_text text = format_sizes(sizes, (int)rank);
    assert_string_equal(text.chars, expected);
}

static void shapes_are_pytorchs(void **state)
{
    static const char *const cases[][4] = {
        {"n=2,c=4,h=9,w=8,k=6,r=3,s=2,groups=2", "2x4x9x8", "6x2x3x2", "2x6x7x7"},
        {"n=2,c=4,d=1,h=9,w=8,k=6,t=1,r=3,s=2", "2x4x1x9x8", "6x4x1x3x2", "2x6x1x7x7"},
        {"stride=1x2x3,n=1,c=1,d=5,h=9,w=8,k=6,t=3,r=3,s=2,pad=0x1x2", "1x1x5x9x8", "6x1x3x3x2",
         "1x6x3x5x4"},
        {"n=1,c=1,d=1,h=1,w=1,k=1,t=1,r=1,s=1,pad=1x2x3x10x20x30", "1x1x1x1x1", "1x1x1x1x1",
         "1x1x12x23x34"},
        {"n=2,c=4,h=5,w=3,k=6,r=3,s=4,stride=2,pad=1,groups=2,transposed=1,output_pad=1x0",
         "2x4x5x3", "4x3x3x4", "2x6x10x6"},
        {"n=1,c=2,d=2,h=3,w=4,k=3,t=2,r=2,s=2,dilation=3,transposed=1,output_pad=2x1x0",
         "1x2x2x3x4", "2x3x2x2x2", "1x3x7x7x7"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_conv_problem problem;
        pleat_conv_shapes shapes;
        ASSERT_OK(parse(cases[i][0], &problem));
        ASSERT_OK(pleat_conv_get_shapes(&problem, &shapes, &last_error));
        assert_sizes(shapes.x, shapes.rank, cases[i][1]);
        assert_sizes(shapes.w, shapes.rank, cases[i][2]);
        assert_sizes(shapes.y, shapes.rank, cases[i][3]);
        const conv_geometry g = geometry_of(cases[i][0]),
                            again = geometry_of(geometry_format_as(&g, problem.transposed).chars);
        assert_memory_equal(&g, &again, sizeof g);
    }
}

static void bad_problems_say_what_is_wrong(void **state)
{
#define IMAGE "n=1,c=2,h=4,w=4,k=2,r=3,s=3"
    static const char *const cases[][2] = {
        {IMAGE ",d=4", "t is missing; a 3-D problem looks like"},
        {IMAGE ",t=3", "d is missing"},
        {IMAGE ",d=0,t=0", "d is 0"},
        {IMAGE ",d=2,t=3", "spans 3 planes"},
        {IMAGE ",stride=1x2x2", "three need d and t"},
        {IMAGE ",d=4,t=3,stride=2x2", "(depth, height, width)"},
        {IMAGE ",d=4,t=3,pad=1x1x1x1", "front, top, left, back, bottom, right"},
        {IMAGE ",transposed=true", "must be 0 or 1"},
        {IMAGE ",transposed=2", "must be 0 or 1"},
        {IMAGE ",stride=2,output_pad=1", "add transposed=1"},
        {IMAGE ",stride=2,transposed=1,output_pad=0x2", "output_pad is 2 for the columns"},
        {IMAGE ",transposed=1,pad=3", "takes 6 rows off"},
        {IMAGE ",transposed=1,stride=2000000000", "too large"},
        {"n=1,c=0,h=4,w=4,k=2,r=3,s=3,transposed=1", "c is 0"},
    };
    pleat_conv_problem problem;
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(parse(cases[i][0], &problem), PLEAT_ERROR_ARGUMENT, cases[i][1]);
}

static void a_problem_that_names_no_depth_is_an_image(void **state)
{
    pleat_conv_problem problem = {
        sizeof problem, 1, 2, 8, 9, 4, 3, 3, 1, 1, .dilation_h = 1, .dilation_w = 1, .groups = 1};
    int64_t p, q;
    ASSERT_OK(pleat_conv_output_size(&problem, &p, &q, &last_error));
    assert_true(p == 6 && q == 7);
    problem.pad_back = 1;
    ASSERT_FAILS(pleat_conv_output_size(&problem, &p, &q, &last_error), PLEAT_ERROR_ARGUMENT,
                 "needs the depths");
}

enum { X, W, Y, BIAS, ARRAYS };

/* A transposed convolution of volumes, with inputs and the right results in the same layout. */
typedef struct {
    pleat_conv_problem problem;
    pleat_conv_shapes shapes;
    pleat_layout layout;
    int64_t floats[ARRAYS];
    float *given[ARRAYS];     /* x, w, dy and the bias */
    double *expected[ARRAYS]; /* dx, dw, y and dbias */
} trial;

static int64_t index_in(const trial *t, const int64_t *shape, int64_t n, int64_t c, int64_t voxel)
{
    const int64_t voxels = shape[2] * shape[3] * shape[4];
    return t->layout == PLEAT_NHWC ? (n * voxels + voxel) * shape[1] + c
                                   : (n * shape[1] + c) * voxels + voxel;
}

/* The output voxel to which a tap sends an input voxel, or -1 if the padding cuts it off. */
static int64_t scattered_to(const trial *t, int64_t voxel, int64_t tap)
{
    const pleat_conv_problem *p = &t->problem;
    const int64_t d = voxel / p->w / p->h * p->stride_d + tap / p->s / p->r * p->dilation_d -
                      p->pad_front,
                  h = voxel / p->w % p->h * p->stride_h + tap / p->s % p->r * p->dilation_h -
                      p->pad_top,
                  w = voxel % p->w * p->stride_w + tap % p->s * p->dilation_w - p->pad_left;
    const int64_t *y = t->shapes.y;
    return d < 0 || d >= y[2] || h < 0 || h >= y[3] || w < 0 || w >= y[4]
               ? -1
               : (d * y[3] + h) * y[4] + w;
}

/* By the definition, which knows of no mirror: each input adds its filter to the output. */
static void work_out(trial *t)
{
    const pleat_conv_problem *p = &t->problem;
    const int64_t voxels = p->d * p->h * p->w, taps = p->t * p->r * p->s, k = p->k / p->groups;
    for (int64_t i = 0; i < p->n * voxels * t->floats[W]; i++) {
        const int64_t w = i % t->floats[W], voxel = i / t->floats[W] % voxels,
                      n = i / t->floats[W] / voxels, c = w / taps / k,
                      target = scattered_to(t, voxel, w % taps);
        if (target < 0)
            continue;
        const int64_t x = index_in(t, t->shapes.x, n, c, voxel),
                      y = index_in(t, t->shapes.y, n, c / (p->c / p->groups) * k + w / taps % k,
                                   target);
        t->expected[Y][y] += (double)t->given[X][x] * t->given[W][w];
        t->expected[X][x] += (double)t->given[Y][y] * t->given[W][w];
        t->expected[W][w] += (double)t->given[X][x] * t->given[Y][y];
    }
    const int64_t outputs = t->floats[Y] / p->n / p->k;
    for (int64_t y = 0; y < t->floats[Y]; y++) {
        const int64_t channel = (t->layout == PLEAT_NHWC ? y : y / outputs) % p->k;
        t->expected[Y][y] = fmax(t->expected[Y][y] + t->given[BIAS][channel], 0);
        t->expected[BIAS][channel] += t->given[Y][y];
    }
}

static void check_passes(const trial *t)
{
    pleat_context *context = test_context(2, false);
    const pleat_conv_options options = {sizeof options, t->layout, .relu = 1};
    pleat_conv_plan *plans[3], *bound;
    float *const *in = t->given, *out[ARRAYS];
    int64_t bytes = 0;
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++) {
        ASSERT_OK(pleat_conv_plan_create(context, &t->problem, pass, &options, &plans[pass],
                                         &last_error));
        bytes = max64(bytes, pleat_conv_plan_workspace(plans[pass]));
    }
    for (int i = 0; i < ARRAYS; i++)
        out[i] = nan_floats(t->floats[i]);
    ASSERT_OK(pleat_conv_plan_with_filters(plans[PLEAT_FORWARD], in[W], &bound, &last_error));
    assert_true(pleat_conv_plan_workspace(bound) <= pleat_conv_plan_workspace(plans[0]));
    void *space = pleat_alloc(bytes);
    const int64_t n = t->problem.n;
    ASSERT_OK(pleat_conv_forward(bound, n, in[X], NULL, in[BIAS], out[Y], space, &last_error));
    ASSERT_OK(pleat_conv_grad_input(plans[1], n, in[Y], in[W], out[X], space, &last_error));
    ASSERT_OK(
        pleat_conv_grad_weight(plans[2], n, in[X], in[Y], out[W], out[BIAS], space, &last_error));
    ASSERT_FAILS(pleat_conv_grad_input(plans[0], n, in[Y], in[W], out[X], space, &last_error),
                 PLEAT_ERROR_ARGUMENT, "a forward plan cannot run the grad-input pass");
    for (int i = 0; i < ARRAYS; i++) {
        for (int64_t j = 0; j < t->floats[i]; j++)
            if (!(fabs(out[i][j] - t->expected[i][j]) < 1e-3))
                fail_msg("value %d of array %d is %g, not %g; the forward pass is %s", (int)j, i,
                         out[i][j], t->expected[i][j], pleat_conv_plan_algo(bound));
        free(out[i]);
    }
    for (int i = 0; i < COUNT_OF(plans); i++)
        pleat_conv_plan_destroy(plans[i]);
    pleat_conv_plan_destroy(bound);
    pleat_free(space);
    pleat_context_destroy(context);
}

static void a_transposed_convolution_scatters_its_filters(void **state)
{
    static const char *const problems[] = {
        "n=2,c=20,d=3,h=4,w=5,k=18,t=2,r=2,s=2,stride=2,transposed=1",
        "n=1,c=6,d=4,h=3,w=5,k=10,t=3,r=3,s=2,stride=2x1x3,pad=1x0x0x2x1x0,dilation=1x3x1,"
        "groups=2,transposed=1,output_pad=1x2x2",
        "n=3,c=16,d=1,h=7,w=6,k=3,t=1,r=4,s=4,stride=1x2x2,pad=0x1x1,transposed=1",
    };
    rng r = {3};
    for (int i = 0; i < 2 * COUNT_OF(problems); i++) {
        trial t = {.layout = (pleat_layout)(i % 2), .floats = {1, 1, 1}};
        ASSERT_OK(parse(problems[i / 2], &t.problem));
        ASSERT_OK(pleat_conv_get_shapes(&t.problem, &t.shapes, &last_error));
        for (int axis = 0; axis < t.shapes.rank; axis++) {
            t.floats[X] *= t.shapes.x[axis];
            t.floats[W] *= t.shapes.w[axis];
            t.floats[Y] *= t.shapes.y[axis];
        }
        t.floats[BIAS] = t.problem.k;
        for (int j = 0; j < ARRAYS; j++) {
            t.given[j] = random_floats(t.floats[j], &r);
            t.expected[j] = calloc((size_t)t.floats[j], sizeof(double));
        }
        work_out(&t);
        check_passes(&t);
        for (int j = 0; j < ARRAYS; j++) {
            free(t.given[j]);
            free(t.expected[j]);
        }
    }
}

static void a_large_volume_needs_no_more_than_the_default_workspace(void **state)
{
    pleat_context *context = test_context(2, false);
    pleat_conv_problem problem;
    ASSERT_OK(parse("n=1,c=32,d=256,h=256,w=256,k=32,t=3,r=3,s=3,pad=1", &problem));
    for (int i = 0; i < 6; i++) {
        const pleat_conv_options options = {sizeof options, .layout = i % 2};
        pleat_conv_plan *plan;
        ASSERT_OK(pleat_conv_plan_create(context, &problem, (pleat_pass)(i / 2), &options, &plan,
                                         &last_error));
        assert_true(pleat_conv_plan_workspace(plan) <= 512 * MIB);
        pleat_conv_plan_destroy(plan);
    }
    pleat_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_are_pytorchs),
        cmocka_unit_test(bad_problems_say_what_is_wrong),
        cmocka_unit_test(a_problem_that_names_no_depth_is_an_image),
        cmocka_unit_test(a_transposed_convolution_scatters_its_filters),
        cmocka_unit_test(a_large_volume_needs_no_more_than_the_default_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
