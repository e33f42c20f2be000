#include "conv/bands/vectors.h"

#include "conv/bands/panels.h"

/* A task has about so many products, which repay handing it to another thread. */
enum { TASK_PRODUCTS = 8192, LEAST_ROWS = 4 };

typedef struct {
    const bands_kernels *kernels;
    const matrix_vectors *whole;
    band_function function;
    int64_t rows; /* of a task */
} vectors_job;

static void multiply_rows(const void *shared, int64_t item, int thread)
{
    const vectors_job *job = shared;
    const range rows = block_range(item, job->rows, job->whole->rows);
    matrix_vectors m = *job->whole;
    m.rows = range_size(rows);
    m.matrix += rows.first * m.cols;
    m.bias = m.bias ? m.bias + rows.first : NULL;
    m.y += rows.first;
    job->kernels->multiply_vectors(&m);
    apply_band_function(job->kernels, job->function, m.y, m.vectors, m.rows, m.y_vector);
}

void multiply_vectors(const cpu_team *cpu, const matrix_vectors *product, band_function function)
{
    const vectors_job job = {bands_kernels_for(cpu->kernels), product, function,
                             round_up(ceil_div(TASK_PRODUCTS, product->cols), LEAST_ROWS)};
    parallel_for_nearby(cpu->threads, ceil_div(product->rows, job.rows), multiply_rows, &job);
}
