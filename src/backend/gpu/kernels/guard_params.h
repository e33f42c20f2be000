/* The parameters of guard.cl. They follow params.h. */
#ifndef PLEAT_GUARD_PARAMS
#define PLEAT_GUARD_PARAMS

typedef struct {
    divisor pixels; /* of one image */
    int count, channels;
    int lanes;  /* threads that share a pixel: 1 or 8 */
    int groups; /* of threads */
    int image_step, pixel_step, channel_step;
} pixel_norm_params;

typedef struct {
    tile_params source, other;
    divisor rows, cols;                   /* of the result */
    divisor channels, taps_across, width; /* source and result channels are one group's */
    int results, pixels, terms; /* channels and pixels of the result; weights of a filter */
    int step;                   /* one term in so many is taken */
    int is_gradient, source_norms, other_norms;
} sample_params;

#endif
