/* `plan PROBLEM`: the bounds and the tiling, for each fast memory. */
#include <inttypes.h>

#include "plan.h"

enum { MOST_LEVELS = 4, TERMS = 5 };
static const char *const term_names[TERMS] = {"compulsory", "footprint", "large_filter",
                                              "small_filter", "best"};

typedef struct {
    char name[16];
    int64_t bytes;
    pleat_conv_traffic *traffic;
} level;

static double term(const pleat_bound *b, int index)
{
    return (const double[TERMS]){b->compulsory, b->footprint, b->large_filter, b->small_filter,
                                 b->best}[index];
}

static const char *limiter(const pleat_conv_traffic *t)
{
    return t->memory_seconds > t->compute_seconds ? "memory" : "compute";
}

static json_t *bound_json(const pleat_bound *b, int64_t times)
{
    json_t *object = json_object();
    for (int i = 0; i < TERMS; i++)
        json_object_set_new(object, term_names[i], json_number(term(b, i) * (double)times));
    return object;
}

static json_t *tile_json(const pleat_conv_traffic *t)
{
    if (t->tile_words == 0)
        return json_null();
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:s, s:b, s:o, s:o}", "images",
                     (json_int_t)t->tile_images, "planes", (json_int_t)t->tile_planes, "rows",
                     (json_int_t)t->tile_rows, "cols", (json_int_t)t->tile_cols, "channels",
                     (json_int_t)t->tile_channels, "filters", (json_int_t)t->tile_filters, "stays",
                     t->filters_stay ? "filters" : "outputs", "is_run", (int)t->tile_is_run,
                     "words", json_number(t->tile_words), "ratio",
                     json_number(t->tile_words / t->per_rank.best));
}

static json_t *level_json(const level *l, int64_t ranks)
{
    const pleat_conv_traffic *t = l->traffic;
    json_t *vacuous = json_array();
    for (int i = 0; i < TERMS - 1; i++)
        if (term(&t->per_rank, i) == 0)
            json_array_append_new(vacuous, json_string(term_names[i]));
    return json_pack("{s:s, s:I, s:o, s:o, s:o, s:s, s:o, s:o, s:o}", "level", l->name,
                     "fast_memory_bytes", (json_int_t)l->bytes, "bound_words",
                     bound_json(&t->per_rank, 1), "sequential_words", bound_json(&t->sequential, 1),
                     "total_words", bound_json(&t->per_rank, ranks), "binding", t->per_rank.binding,
                     "vacuous", vacuous, "tile", tile_json(t), "limited_by",
                     json_string(limiter(t)));
}

/* The keys of the main level are also the object's own. */
static json_t *problem_json(const level *levels, int count, const level *main, int64_t ranks)
{
    json_t *object = level_json(main, ranks), *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, level_json(&levels[i], ranks));
    json_object_set_new(object, "ranks", json_integer(ranks));
    json_object_set_new(object, "multiplies", json_number(main->traffic->multiplies));
    json_object_set_new(object, "network_words", json_number(main->traffic->network_words));
    json_object_set_new(object, "levels", list);
    return object;
}

static void print_level(const level *l, int64_t ranks, bool volume)
{
    const pleat_conv_traffic *t = l->traffic;
    printf("\n%s, %.10g KiB\n  %-14s %16s %16s %16s\n", l->name, (double)l->bytes / 1024,
           "bound, words", "sequential", "per rank", "all ranks");
    for (int i = 0; i < TERMS - 1; i++) {
        const double words = term(&t->per_rank, i);
        printf("  %-14s %16.0f %16.0f %16.0f%s\n", term_names[i], term(&t->sequential, i), words,
               words * (double)ranks,
               words == 0                  ? "  vacuous"
               : words == t->per_rank.best ? "  binds"
                                           : "");
    }
    if (t->tile_words == 0) {
        puts("  no tile fits: this memory cannot hold one window and its weights");
        return;
    }
    printf("  tile: %" PRId64 "x", t->tile_images);
    if (volume)
        printf("%" PRId64 "x", t->tile_planes);
    printf("%" PRId64 "x%" PRId64 " output %s, %" PRId64 " channels, %" PRId64
           " filters; the %s stay%s\n",
           t->tile_rows, t->tile_cols, volume ? "voxels" : "pixels", t->tile_channels,
           t->tile_filters, t->filters_stay ? "filters" : "outputs",
           t->tile_is_run ? " (direct convolution runs this one)" : "");
    printf("  it moves %.0f words", t->tile_words);
    if (t->per_rank.best > 0)
        printf(", %.2f times the bound", t->tile_words / t->per_rank.best);
    printf("\n  limited by %s: %s of arithmetic, and %s if main memory supplies those words\n",
           limiter(t), duration(t->compute_seconds).chars, duration(t->memory_seconds).chars);
}

static void print_problem(const pleat_conv_problem *problem, const level *levels, int count,
                          int64_t ranks)
{
    const pleat_conv_traffic *t = levels[0].traffic;
    printf("%smultiply-adds on %" PRId64 " rank%s; a word is 4 bytes\n",
           figure(t->multiplies, " ").chars, ranks, ranks > 1 ? "s" : "");
    if (problem->transposed)
        puts("Tiles are those of its input gradient, which is an ordinary convolution.");
    for (int i = 0; i < count; i++)
        print_level(&levels[i], ranks, problem->d > 0);
    putchar('\n');
    if (ranks > 1)
        printf("Over the network, some rank must receive %.0f words%s.\n", t->network_words,
               t->network_words == 0 ? ": that bound is vacuous" : "");
    puts(
        "The bounds hold for all three passes of direct convolution. Only compulsory applies to\n"
        "Winograd and FFT, which may go under the others. Totals are for even shares of the work.");
}

static int list_levels(const arguments *args, level *levels)
{
    int count = 0;
    for (int i = 1; i <= MOST_LEVELS && args->fast_memory == NOT_GIVEN; i++) {
        levels[count].bytes = pleat_hardware_cache_bytes(i);
        snprintf(levels[count].name, sizeof levels[count].name, "L%d", i);
        count += levels[count].bytes > 0;
    }
    if (count == 0)
        levels[count++] = (level){"fast memory", given_or(args->fast_memory, 1 << 20), NULL};
    return count;
}

pleat_status plan_problem(const arguments *args, pleat_context *context,
                          const pleat_hardware *hardware, int64_t ranks, pleat_error *error)
{
    if (args->batch != NOT_GIVEN || args->report || args->parallel || args->params != NOT_GIVEN)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT,
                       "--batch, --parallel, --params and --report go with a MODEL, not a PROBLEM");
    pleat_conv_problem problem;
    TRY(read_problem(args->operands[0], &problem, NULL, error));
    level levels[MOST_LEVELS] = {0};
    const int count = list_levels(args, levels);
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < count && status == PLEAT_OK; i++)
        status = pleat_conv_count_traffic(context, &problem, levels[i].bytes, ranks, hardware,
                                          &levels[i].traffic, error);
    if (status == PLEAT_OK && args->json)
        status = print_json(problem_json(levels, count, &levels[count > 1], ranks), error);
    else if (status == PLEAT_OK)
        print_problem(&problem, levels, count, ranks);
    for (int i = 0; i < count; i++)
        pleat_free(levels[i].traffic);
    return status;
}
