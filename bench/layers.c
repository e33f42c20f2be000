#include "layers.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void give_up(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static void parse_layer(char *line, bench_layer *layer)
{
    static const char *const keys[] = {"n", "c", "h",      "w",   "k",
                                       "r", "s", "stride", "pad", "groups"};
    char text[256] = "";
    snprintf(layer->suite, sizeof layer->suite, "%s", strsep(&line, ","));
    snprintf(layer->name, sizeof layer->name, "%s", line ? strsep(&line, ",") : "");
    for (size_t i = 0; i < sizeof keys / sizeof keys[0] && line; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s=%s,", keys[i],
                 strsep(&line, ","));
    pleat_conv_problem *p = &layer->problem;
    pleat_error error;
    pleat_conv_problem_init(p, sizeof *p);
    if (pleat_conv_problem_parse(text, p, &error) ||
        pleat_conv_output_size(p, &layer->p, &layer->q, &error))
        give_up(layer->name, error.message);
    layer->floats[PLEAT_FORWARD] = p->n * p->k * layer->p * layer->q;
    layer->floats[PLEAT_GRAD_INPUT] = p->n * p->c * p->h * p->w;
    layer->floats[PLEAT_GRAD_WEIGHT] = p->k * (p->c / p->groups) * p->r * p->s;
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
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = (float)(int32_t)(state >> 40) * 0x1p-23F - 1;
    }
    return values;
}

double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
