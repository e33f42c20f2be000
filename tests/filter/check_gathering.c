/* Under mpirun -n 4: every split gathers the bytes that one process computes. */
#include <pleat/mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PLANES = 2, H = 75, W = 41, K = 5, R = 4, S = 7 };

static pleat_error error;

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s; %s\n", what, error.message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void)
{
    static float pixels[PLANES][H][W];
    static _Alignas(float) char expected[K * sizeof pixels], gathered[sizeof expected];
    double weights[K * R * S];
    for (int i = 0; i < PLANES * H * W; i++)
        pixels[i / (H * W)][i / W % H][i % W] = (float)drand48();
    for (int i = 0; i < K * R * S; i++)
        weights[i] = drand48();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    pleat_context_options settings;
    pleat_context_options_init(&settings, sizeof settings);
    settings.deterministic = settings.threads = 1;
    pleat_context *alone, *all;
    pleat_filter_bank *bank;
    check(!pleat_context_create(&settings, &alone, &error), "a context");
    check(!pleat_mpi_context_create(MPI_COMM_WORLD, &settings, &all, &error), "an MPI context");
    check(!pleat_filter_bank_create(K, R, S, weights, &bank, &error), "a bank");

    const pleat_filter_image image = {sizeof image,     pixels, PLEAT_PIXEL_F32,
                                      .planes = PLANES, .h = H, .w = W};
    const int leads = pleat_context_rank(all) == 0;
    const char *const splits[] = {"filter=4", "spatial=4", "filter=2,spatial=2"};
    for (int i = 0; i < 6; i++) {
        pleat_filter_options options = {sizeof options, .boundary = PLEAT_BOUNDARY_WRAP,
                                        .algo = i < 3 ? "direct" : "fft-16",
                                        .memory = i < 3 ? 20000 : 40000};
        check(!pleat_filter_array(alone, &image, bank, expected, &options, NULL, &error), "alone");
        pleat_filter_report report = {.size = sizeof report};
        options.parallel = splits[i % 3];
        memset(gathered, 0, sizeof gathered);
        check(!pleat_filter_array(all, leads ? &image : NULL, leads ? bank : NULL,
                                  leads ? gathered : NULL, &options, &report, &error),
              options.parallel);
        check(!strcmp(report.parallel, options.parallel) && report.bytes_sent > 0, "the report");
        check(!leads || !memcmp(gathered, expected, sizeof expected), "the same bytes");
    }
    check(pleat_filter_array(all, &image, bank, NULL, NULL, NULL, &error) == PLEAT_ERROR_ARGUMENT,
          "rank 0's failure on every rank");
    pleat_filter_bank_destroy(bank);
    pleat_context_destroy(all);
    pleat_context_destroy(alone);
    MPI_Finalize();
    return 0;
}
