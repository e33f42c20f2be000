/* The text of the files in kernels/, which the build embeds. */
#pragma once

extern const char source_prelude_cuda[], source_prelude_opencl[], source_params[], source_common[],
    source_walk[], source_product[], source_depthwise[], source_filters[], source_tiles[],
    source_winograd[], source_fft[], source_arrays[], source_pool[], source_norm[],
    source_training[], source_bank[], source_spectra[];
