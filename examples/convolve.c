/* One convolution: two edge filters over an image that is dark on the left and bright on the right.
 *
 *     cc convolve.c $(pkg-config --cflags --libs pleat-conv)
 */
#include <pleat/conv.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 8, OUT = SIZE - 2 };

static void check(pleat_status status, const pleat_error *error)
{
    if (status != PLEAT_OK) {
        fprintf(stderr, "convolve: %s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    const float sobel[2][3][3] = {
        {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}},
        {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}},
    };
    float image[SIZE][SIZE], edges[2][OUT][OUT];
    for (int row = 0; row < SIZE; row++)
        for (int col = 0; col < SIZE; col++)
            image[row][col] = col < SIZE / 2 ? 0 : 1;

    pleat_error error;
    pleat_context *context;
    check(pleat_context_create(NULL, &context, &error), &error);

    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    check(pleat_conv_problem_parse("n=1,c=1,h=8,w=8,k=2,r=3,s=3", &problem, &error), &error);

    pleat_conv_options options;
    pleat_conv_options_init(&options, sizeof options);
    options.layout = PLEAT_NCHW;

    /* Plan once, then run as often as you like. */
    pleat_conv_plan *plan;
    check(pleat_conv_plan_create(context, &problem, PLEAT_FORWARD, &options, &plan, &error),
          &error);
    void *workspace = pleat_alloc(pleat_conv_plan_workspace(plan));
    check(pleat_conv_forward(plan, 1, &image[0][0], &sobel[0][0][0], NULL, &edges[0][0][0],
                             workspace, &error),
          &error);

    printf("vertical edges along a row:");
    for (int col = 0; col < OUT; col++)
        printf(" %d", (int)(edges[0][0][col] + 0.5F));
    printf("\n");

    pleat_free(workspace);
    pleat_conv_plan_destroy(plan);
    pleat_context_destroy(context);
    return EXIT_SUCCESS;
}
