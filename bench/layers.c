#include "layers.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void give_up(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

void set_layer_problem(bench_layer *layer, const char *text)
{
    pleat_conv_problem *p = &layer->problem;
    conv_geometry *g = &layer->geometry;
    pleat_error error;
    pleat_conv_problem_init(p, sizeof *p);
    if (pleat_conv_problem_parse(text, p, &error) ||
        pleat_conv_get_shapes(p, &layer->shapes, &error) || geometry_from_problem(p, g, &error))
        give_up(layer->name, error.message);
    layer->text = geometry_format_as(g, p->transposed);
    layer->floats[mirrored_pass(PLEAT_FORWARD, p->transposed)] = g->n * geometry_y_size(g);
    layer->floats[mirrored_pass(PLEAT_GRAD_INPUT, p->transposed)] = g->n * geometry_x_size(g);
    layer->floats[PLEAT_GRAD_WEIGHT] = geometry_w_size(g);
}

/* After the suite and the name comes a problem in quotes, or a column for each of `keys`. */
static void parse_layer(char *line, bench_layer *layer)
{
    static const char *const keys[] = {"n", "c", "h",      "w",   "k",
                                       "r", "s", "stride", "pad", "groups"};
    snprintf(layer->suite, sizeof layer->suite, "%s", strsep(&line, ","));
    snprintf(layer->name, sizeof layer->name, "%s", line ? strsep(&line, ",") : "");
    if (line && line[0] == '"') {
        line++;
        set_layer_problem(layer, strsep(&line, "\""));
        return;
    }
    char text[256] = "";
    for (size_t i = 0; i < sizeof keys / sizeof keys[0] && line; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s=%s,", keys[i],
                 strsep(&line, ","));
    set_layer_problem(layer, text);
}

bool is_peers_weak_spot(const bench_layer *layer, pleat_pass pass)
{
    const conv_geometry *g = &layer->geometry;
    pass = mirrored_pass(pass, layer->problem.transposed);
    if (pass == PLEAT_GRAD_INPUT && g->c <= 3)
        return true;
    if (!geometry_is_depthwise(g) || pass == PLEAT_FORWARD)
        return false;
    return geometry_has_depth(g) || g->rows.dilation > 1 || g->cols.dilation > 1 ||
           g->cols.taps > (pass == PLEAT_GRAD_WEIGHT ? 3 : 15);
}

bool next_layer(FILE *csv, char **wanted, int wanted_count, bench_layer *layer)
{
    for (char line[256]; fgets(line, sizeof line, csv);) {
        if (strncmp(line, "suite,", 6) == 0 || !strchr(line, ','))
            continue;
        parse_layer(line, layer);
        bool chosen = wanted_count == 0;
        for (int i = 0; i < wanted_count; i++)
            chosen = chosen || strcmp(wanted[i], layer->suite) == 0 ||
                     strcmp(wanted[i], layer->name) == 0;
        if (chosen)
            return true;
    }
    return false;
}

float *noise_floats(int64_t count)
{
    static uint64_t state = 1;
    float *values = pleat_alloc(4 * count);
    if (!values)
        give_up("a tensor", "out of memory");
    /* Copying is quicker than drawing. The period is prime, so that no two rows are alike. */
    const int64_t period = min64(count, 100003);
    for (int64_t i = 0; i < period; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = (float)(int32_t)(state >> 40) * 0x1p-23F - 1;
    }
    for (int64_t at = period; at < count; at += period)
        memcpy(values + at, values, (size_t)min64(period, count - at) * sizeof *values);
    return values;
}

double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
