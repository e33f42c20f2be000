#include "filter/passes.h"

#include "base/memory.h"
#include "filter/choice.h"

/* A flat kernel of more weights than this has a pass for each axis. */
#define MOST_PRODUCTS (2 * MIB)
enum { LEAST_ROWS = 256, MOST_ROWS = 1024 };
#define GOOD_BAND_BYTES (64 * MIB)

static bool is_wide(const pleat_filter_bank *bank)
{
    return bank->r * bank->s > MOST_PRODUCTS;
}

bool takes_passes(const pleat_filter_bank *bank, const pleat_filter_options *options)
{
    const char *const algo = options->algo;
    return bank->factored && (bank->is_3d || is_wide(bank)) &&
           (!algo || strcmp(algo, "auto") == 0 || strcmp(algo, "separable") == 0);
}

static pleat_status compute_rows(const raster *result, int64_t plane, range rows, char *to,
                                 int64_t row_bytes, pleat_error *error)
{
    early_pass *pass = (early_pass *)result;
    for (int64_t y = rows.first; y < rows.end; y += pass->band_rows) {
        const band_place place = {plane, {0, 1}, {y, min64(y + pass->band_rows, rows.end)}};
        TRY(band_fill(&pass->in, pass->image, place, pass->threads, error));
        filter_block block = band_block(&pass->in, place);
        block.out = to + (y - rows.first) * row_bytes;
        block.out_row = row_bytes / result->shape.value_bytes;
        TRY(filter_engine_run(pass->engine, &block, NULL, &(bool){false}, error));
    }
    return PLEAT_OK;
}

/* What a band takes beyond that of one row of results. */
static int64_t extra_bytes(const filter_problem *problem, int64_t rows)
{
    return band_bytes(problem, 1, rows) - band_bytes(problem, 1, 1);
}

/* Tall enough that the halo is not read too often, nor a file's strips decoded again. */
static int64_t rows_that_fit(const early_pass *pass, int64_t spare_bytes)
{
    const filter_problem *problem = &pass->problem;
    int64_t rows = min64(
        max64(clamp64(4 * problem->r, LEAST_ROWS, MOST_ROWS), pass->image->good_rows), problem->p);
    while (rows > 1 && extra_bytes(problem, rows) > spare_bytes)
        rows /= 2;
    return rows;
}

/* All passes share what a limit leaves once each has room for one row of results. */
static pleat_status create_bands(filter_passes *passes, const pleat_filter_options *options,
                                 pleat_error *error)
{
    const raster *const image = &passes->early[passes->count - 1].result;
    filter_problem last;
    TRY(problem_of(&image->shape, passes->last, options, &last, error));
    const int64_t spare =
        options->memory > 0
            ? (options->memory - image->buffer_bytes - least_direct_bytes(&last)) / 3
            : GOOD_BAND_BYTES;
    int64_t taken = 0;
    for (early_pass *pass = passes->early; pass < passes->early + passes->count; pass++) {
        pass->band_rows = rows_that_fit(pass, spare);
        taken += extra_bytes(&pass->problem, pass->band_rows);
        pass->result.buffer_bytes += taken;
        pass->result.good_rows =
            min64(max64(4 * pass->problem.r, pass->image->good_rows), pass->band_rows);
        TRY(band_create(&pass->problem, 1, pass->band_rows, &pass->in, error));
    }
    return PLEAT_OK;
}

/* `part` is some of the kernel's factors. The pass has no band yet, and counts one of one row. */
static pleat_status add_pass(const cpu_team *cpu, const raster *image,
                             const pleat_filter_bank *part, const pleat_filter_options *options,
                             filter_passes *passes, pleat_error *error)
{
    const raster *from = passes_image(passes, image);
    early_pass *pass = &passes->early[passes->count++];
    *pass = (early_pass){.image = from, .threads = cpu->threads};
    TRY(problem_of(&from->shape, part, options, &pass->problem, error));
    const filter_method method = {part->factored ? FILTER_SEPARABLE : FILTER_DIRECT,
                                  from->shape.value_bytes,
                                  1,
                                  part->r,
                                  part->s,
                                  .depth = 1};
    pass->result = (raster){problem_result_raster(&pass->problem), .read = compute_rows,
                            .buffer_bytes = from->buffer_bytes + band_bytes(&pass->problem, 1, 1) +
                                            filter_engine_bytes(&method, 1, cpu->threads)};
    pass->weights = memory_zeroed(method_weights(&method), sizeof(double));
    if (!pass->weights)
        return FAIL_MEMORY(error, 8 * method_weights(&method), "the filters");
    bank_write_filter(part, 0, part->factored, options->flip, pass->weights);
    return filter_engine_create(cpu, &method, pass->weights, 1, ENGINE_COMPUTES, &pass->engine,
                                error);
}

pleat_status passes_create(const cpu_team *cpu, const raster *image, const pleat_filter_bank *bank,
                           const pleat_filter_options *options, filter_passes *passes,
                           pleat_error *error)
{
    const int64_t t = bank->t, r = bank->r, s = bank->s;
    /* In the order of the factors. */
    const pleat_filter_bank *parts[3] = {&(pleat_filter_bank){1, 1, r, 1, .is_lone = true},
                                         &(pleat_filter_bank){1, 1, 1, s, .is_lone = true},
                                         &(pleat_filter_bank){1, t, 1, 1, true, .is_lone = true}};
    const pleat_filter_bank plane = {1, 1, r, s, .is_lone = true, .factored = true};
    parts[1] = is_wide(bank) ? parts[1] : &plane;
    const double *weights = bank->weights;
    for (int i = is_wide(bank) ? 0 : 1; i < 2 + bank->is_3d; i++) {
        if (passes->last)
            TRY(add_pass(cpu, image, passes->last, options, passes, error));
        free(passes->last);
        passes->last = NULL;
        TRY(bank_alloc(parts[i], &passes->last, error));
        memcpy(passes->last->weights, weights,
               (size_t)bank_filter_weights(parts[i]) * sizeof *weights);
        weights += bank_filter_weights(parts[i]);
    }
    return create_bands(passes, options, error);
}

void passes_destroy(filter_passes *passes)
{
    for (int i = 0; i < passes->count; i++) {
        filter_engine_destroy(passes->early[i].engine);
        free(passes->early[i].in.values);
        free(passes->early[i].weights);
    }
    free(passes->last);
}
