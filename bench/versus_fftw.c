/* Times batches of real 2-D FFTs in pleat and in FFTW, in turn on one thread, and prints the best
 * time of one transform as CSV.
 *
 * FFTW gets FFTW_PATIENT plans for the batch laid out both ways, channels apart and interleaved,
 * and its faster one counts. pleat writes three numbers for each complex one, as its products need.
 */
#include <fftw3.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/kernels.h"
#include "layers.h"

enum { CHANNELS = 64, LAYOUTS = 2 };
#define SECONDS_A_CASE 0.4
#define PLANNING_SECONDS 2.0

static fftwf_plan peer_plan(int size, bool inverse, bool interleaved, float *pixels,
                            fftwf_complex *spectrum)
{
    const int sizes[] = {size, size}, stride = interleaved ? CHANNELS : 1;
    const int pixels_apart = interleaved ? 1 : size * size,
              spectra_apart = interleaved ? 1 : size * (size / 2 + 1);
    return inverse
               ? fftwf_plan_many_dft_c2r(2, sizes, CHANNELS, spectrum, NULL, stride, spectra_apart,
                                         pixels, NULL, stride, pixels_apart, FFTW_PATIENT)
               : fftwf_plan_many_dft_r2c(2, sizes, CHANNELS, pixels, NULL, stride, pixels_apart,
                                         spectrum, NULL, stride, spectra_apart, FFTW_PATIENT);
}

static void compare(const tile_transform *transform, bool inverse)
{
    const int64_t size = transform->size, point = odd_lines(CHANNELS),
                  floats = transform->points * point;
    float *pixels = noise_floats(size * size * CHANNELS), *points = noise_floats(floats),
          *scratch = noise_floats(transform->scratch_floats);
    const tile_view tile = {.channels = CHANNELS,
                            .rows = {0, size},
                            .cols = {0, size},
                            .row = size * CHANNELS,
                            .col = CHANNELS,
                            .point = point,
                            .scratch = scratch};
    fftwf_plan plans[LAYOUTS];
    for (int i = 0; i < LAYOUTS; i++)
        plans[i] = peer_plan(transform->size, inverse, i, pixels, (fftwf_complex *)points);

    /* Planning leaves zeros, which stay finite however often FFTW's inverse overwrites its input.
     */
    double best[1 + LAYOUTS] = {INFINITY, INFINITY, INFINITY};
    for (const double deadline = seconds_now() + SECONDS_A_CASE; seconds_now() < deadline;) {
        for (int i = 0; i <= LAYOUTS; i++) {
            const double start = seconds_now();
            if (i > 0)
                fftwf_execute(plans[i - 1]);
            else if (inverse)
                transform->output(&tile, points, pixels);
            else
                transform->data(&tile, pixels, points);
            best[i] = fmin(best[i], seconds_now() - start);
        }
    }
    printf("%d,%s,%.4f,%.4f,%s\n", transform->size, inverse ? "inverse" : "forward",
           1e6 * best[0] / CHANNELS, 1e6 * fmin(best[1], best[2]) / CHANNELS, fftwf_version);
    fflush(stdout);
    for (int i = 0; i < LAYOUTS; i++)
        fftwf_destroy_plan(plans[i]);
    free(pixels);
    free(points);
    free(scratch);
}

int main(void)
{
    const kernel_table *kernels = kernels_select(getenv("PLEAT_ISA"));
    if (!kernels)
        give_up("PLEAT_ISA", "unknown instruction set");
    fftwf_set_timelimit(PLANNING_SECONDS);
    printf("size,direction,pleat_us,fftw_us,fftw_version\n");
    for (const tile_transform *transform = kernels->tensors[VALUES_FP32]->fft_tiles;
         transform->size; transform++) {
        compare(transform, false);
        compare(transform, true);
    }
    return EXIT_SUCCESS;
}
