#include "conv/guard/factors.h"

enum { FACTOR_FLOATS = 10 /* for each channel */ };

int64_t weight_gradient_findings(const conv_plan *plan)
{
    const conv_geometry *g = &plan->whole.geometry;
    return round_up(FACTOR_FLOATS * (g->c + g->k) + 2 * (1 + g->groups), LINE);
}

static factor factor_of(const conv_geometry *g, const float *values, tensor_side side,
                        float *memory)
{
    const int64_t channels = side.channels;
    return (factor){.values = values,
                    .side = side,
                    .group_channels = channels / g->groups,
                    .errors = (double *)memory,
                    .sizes = (double *)memory + channels,
                    .scales = memory + 4 * channels,
                    .sums = memory + 5 * channels,
                    .squares = memory + 6 * channels,
                    .pixel = memory + 7 * channels,
                    .failures = memory + 8 * channels,
                    .doubtful = (bool *)(memory + 9 * channels)};
}

gradient_check check_of(const conv_plan *plan, const conv_call *call, float *findings)
{
    const conv_geometry *g = &plan->whole.geometry;
    double *rest = (double *)(findings + FACTOR_FLOATS * (g->c + g->k));
    return (gradient_check){plan,
                            call,
                            {factor_of(g, call->x, x_side(g), findings),
                             factor_of(g, call->dy, y_side(g), findings + FACTOR_FLOATS * g->c)},
                            rest,
                            rest + 1};
}

const bool *doubtful_channels(const conv_plan *plan, float *findings, int which)
{
    return check_of(plan, &(conv_call){0}, findings).factors[which].doubtful;
}

bool errors_are_finite(const gradient_check *check)
{
    double sum = 0;
    for (const factor *f = check->factors; f < check->factors + 2; f++)
        for (int64_t c = 0; c < f->side.channels; c++)
            sum += f->errors[c];
    return isfinite(sum);
}

bool inputs_are_finite(const conv_plan *plan, float *findings)
{
    const gradient_check check = check_of(plan, &(conv_call){0}, findings);
    return errors_are_finite(&check);
}

/* By Cauchy and Schwarz, the sum over stretches of x's squares times dy's is at most the product of
 * their two norms. */
static void find_errors_of(factor f, const tensor_survey *survey)
{
    const int64_t channels = f.side.channels;
    const double pixels = (double)min64(survey->stretch, survey->pixels);
    memset(f.errors, 0, (size_t)channels * sizeof *f.errors);
    for (int64_t i = 0; i < survey->stretches; i++) {
        const float *squares = survey->squares + i * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; c++)
            f.errors[c] += (double)squares[c] * squares[c];
    }
    const double underflow = pow(pixels * LEAST_SQUARE, 2) * (double)survey->stretches;
    for (int64_t c = 0; c < channels; c++) {
        const bool empty = f.errors[c] == 0;
        f.errors[c] = sqrt(sqrt((f.errors[c] + underflow) / pixels));
        f.scales[c] = isfinite(f.errors[c]) && !empty ? (float)(1 / f.errors[c]) : 0;
    }
}

void find_errors(const gradient_check *check)
{
    find_errors_of(check->factors[X], check->call->x_survey);
    find_errors_of(check->factors[DY], check->call->dy_survey);
}

/* Hölder's inequality also bounds that sum by one tensor's largest stretch times the other's total.
 * These are the factors of a channel in those two parts. On even data they equal the first. */
enum { BY_PEAK, BY_TOTAL };

static double other_error(const factor *f, const tensor_survey *survey, int64_t c, int part)
{
    const double pixels = (double)min64(survey->stretch, survey->pixels),
                 all = (double)survey->pixels;
    return part == BY_PEAK ? sqrt((f->squares[c] / pixels + LEAST_SQUARE) * sqrt(all))
                           : sqrt((f->sums[c] + all * LEAST_SQUARE) / sqrt(all));
}

/* The mean, for each part, of its factors over the present ones. */
static void compare_errors(const factor *f, const tensor_survey *survey, double ratios[2])
{
    const int64_t channels = f->side.channels;
    floats_zero(f->sums, 2 * channels);
    for (int64_t i = 0; i < survey->stretches; i++) {
        const float *squares = survey->squares + i * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; c++) {
            f->sums[c] += squares[c];
            f->squares[c] = squares[c] > f->squares[c] ? squares[c] : f->squares[c];
        }
    }
    for (int part = BY_PEAK; part <= BY_TOTAL; part++) {
        double sum = 0;
        for (int64_t c = 0; c < channels; c++)
            sum += f->scales[c] > 0 ? other_error(f, survey, c, part) * f->scales[c] : 1;
        ratios[part] = sum / (double)channels;
    }
}

void tighten_errors(const gradient_check *check)
{
    const double worthwhile = 0.8;
    const tensor_survey *surveys[] = {[X] = check->call->x_survey, [DY] = check->call->dy_survey};
    double ratios[2][2];
    for (int i = X; i <= DY; i++)
        compare_errors(&check->factors[i], surveys[i], ratios[i]);
    for (int even = X; even <= DY; even++) {
        if (!(ratios[even][BY_PEAK] * ratios[1 - even][BY_TOTAL] < worthwhile))
            continue;
        for (int i = X; i <= DY; i++) {
            const factor *f = &check->factors[i];
            for (int64_t c = 0; c < f->side.channels; c++) {
                if (!isfinite(f->errors[c]))
                    continue;
                f->errors[c] = other_error(f, surveys[i], c, i == even ? BY_PEAK : BY_TOTAL);
                f->scales[c] = f->scales[c] > 0 ? (float)(1 / f->errors[c]) : 0;
            }
        }
        return;
    }
}
