#include "claims.h"

#include <stdio.h>

#include "model/description.h"

#define REQUIRE(condition, ...)    \
    do {                           \
        if (!(condition))          \
            fail_msg(__VA_ARGS__); \
    } while (0)

/* That format is closed, so this list never grows. */
static bool is_in_version_1(const op *kind)
{
    char word[MAX_NAME];
    snprintf(word, sizeof word, " %s ", kind->name);
    return strstr(" conv dense batchnorm maxpool avgpool global_avgpool adaptive_avgpool relu "
                  "relu6 silu sigmoid tanh dropout add concat flatten ",
                  word);
}

static bool is_set_by_an_example(const op *kind, const setting *s)
{
    for (const op_example *x = definition_of(kind)->examples; x->inputs; x++)
        for (slice rest = slice_of(x->settings); x->result && rest.start;) {
            slice word = slice_cut(&rest, " ");
            if (slice_equals(slice_cut(&word, "="), s->key))
                return true;
        }
    return false;
}

static void check_setting(const op *kind, const setting *s)
{
    const bool is_own = s->offset >= offsetof(node, settings) &&
                        s->offset < offsetof(node, settings) + sizeof((node *)0)->settings;
    REQUIRE(setting_named(kind->settings, slice_of(s->key)) == s && strcmp(s->key, "from") != 0,
            "%s: the key '%s' is taken", kind->name, s->key);
    for (const setting *earlier = kind->settings; earlier < s; earlier++)
        REQUIRE(earlier->offset != s->offset, "%s: '%s' and '%s' are one member", kind->name,
                earlier->key, s->key);
    REQUIRE(s->version <= DESCRIPTION_VERSION, "%s: no description has the version of '%s'",
            kind->name, s->key);
    REQUIRE(!is_own || is_set_by_an_example(kind, s), "%s needs an example that sets '%s'",
            kind->name, s->key);
}

void check_row(const op *kind)
{
    REQUIRE(is_in_version_1(kind) ? kind->version <= 1
                                  : kind->version >= 2 && kind->version <= DESCRIPTION_VERSION,
            "%s: .version must be that of the first description format that has it; the newest is "
            "%d",
            kind->name, DESCRIPTION_VERSION);
    for (const setting *s = kind->settings; s && s->key; s++) {
        REQUIRE(s - kind->settings < MOST_SETTINGS, "%s has more than %d settings", kind->name,
                MOST_SETTINGS);
        check_setting(kind, s);
    }
    static const char *const kinds[] = {"a vector", "a signal", "an image", "a volume"};
    bool has_axes[COUNT_OF(kinds)] = {false};
    for (const op_example *x = definition_of(kind)->examples; x->inputs; x++) {
        int axes;
        slice inputs = slice_of(x->inputs);
        shape_from_text(slice_cut(&inputs, ","), &axes);
        has_axes[axes] = true;
    }
    for (int axes = 0; axes < COUNT_OF(kinds); axes++)
        REQUIRE(has_axes[axes], "%s needs an example on %s, with a result or a refusal", kind->name,
                kinds[axes]);
}

/* Some of the samples, and a region of each. */
typedef struct {
    range samples;
    tensor_region region;
} batch_part;

static bool is_inside(position p, batch_part part)
{
    const range channels = part.region.channels, *axes = part.region.axes;
    bool inside = p.n >= part.samples.first && p.n < part.samples.end && p.c >= channels.first &&
                  p.c < channels.end;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        inside = inside && p.along[axis] >= axes[axis].first && p.along[axis] < axes[axis].end;
    return inside;
}

static range random_range(int64_t size, rng *r)
{
    const int64_t first = rng_below(r, size);
    return (range){first, between(r, first + 1, size)};
}

/* A part that the row says can be computed on its own. */
static batch_part random_part(const node *n, int64_t samples, bool learns, rng *r)
{
    const op_split *split = &n->op->split;
    const bool whole_channels = learns && split->sums_over_batch;
    batch_part part = {whole_channels ? (range){0, samples} : random_range(samples, r),
                       whole_region(n->shape)};
    if (split->by_channels || split->input_region)
        part.region.channels = random_range(n->shape.c, r);
    for (int axis = 0; axis < SPATIAL_AXES && !whole_channels && !split->sums_over_pixels; axis++)
        if (split->by_pixels || split->input_region)
            part.region.axes[axis] = random_range(n->shape.size[axis], r);
    return part;
}

typedef struct {
    const graph *graph;
    batch_part result;
    rng *r;
} region_test;

static void change_what_is_not_read(void *user, int place, fp64_tensor x)
{
    const region_test *test = user;
    const node *n = output_node(test->graph, 0);
    for (int i = 0; i < n->input_count; i++) {
        if (n->inputs[i] != place)
            continue;
        const batch_part read = {
            test->result.samples,
            node_input_region(n, shapes_read_by(test->graph, n).of, i, test->result.region)};
        FOR_EACH (p, x)
            if (!is_inside(p, read))
                *at(x, p) = (double)between(test->r, -1000, 1000);
    }
}

static void check_regions(const trial *t, reference_setup setup, fp64_tensor y)
{
    enum { REGIONS = 24 };
    const node *n = output_node(&t->graph, 0);
    rng r = {8};
    for (int i = 0; i < REGIONS; i++) {
        region_test test = {&t->graph, random_part(n, t->n, setup.training, &r), &r};
        setup.after_node = change_what_is_not_read;
        setup.user = &test;
        reference_pass changed = reference_forward(&setup);
        FOR_EACH (p, y)
            REQUIRE(!is_inside(p, test.result) || *at(changed.results[n->number], p) == *at(y, p),
                    "the result at (%d, %d, %d, %d, %d) reads more than split.input_region and "
                    "split.sums_over_batch say, in\n%s",
                    (int)p.n, (int)p.c, (int)p.d, (int)p.h, (int)p.w, t->title);
        reference_free(&changed);
    }
}

static bool holds(fp64_tensor x, double value)
{
    for (int64_t i = 0; i < tensor_count(x); i++)
        if (x.values[i] == value)
            return true;
    return false;
}

static value_range range_of(fp64_tensor x)
{
    value_range all = {0};
    for (int64_t i = 0; i < tensor_count(x); i++)
        all = (value_range){fmin(all.low, x.values[i]), fmax(all.high, x.values[i])};
    return all;
}

static void check_range(const trial *t, const node *n, const reference_pass *pass)
{
    value_range inputs[MAX_INPUTS];
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = range_of(pass->results[n->inputs[i]]);
    const value_range claimed = n->op->result_range(n, t->weights, inputs),
                      found = range_of(pass->results[n->number]);
    const double rounding = 0x1p-24 * (found.high - found.low);
    REQUIRE(claimed.low <= found.low + rounding && claimed.high >= found.high - rounding,
            "result_range gives %g to %g, but the results span %g to %g, in\n%s", claimed.low,
            claimed.high, found.low, found.high, t->title);
}

void check_claims(const trial *t)
{
    const node *n = output_node(&t->graph, 0);
    for (int training = 0; training < 2; training++) {
        const trial_mode mode = {.training = training};
        const reference_setup setup = trial_reference(t, &mode);
        reference_pass pass = reference_forward(&setup);
        const fp64_tensor x = pass.results[n->inputs[0]], y = pass.results[n->number];
        check_regions(t, setup, y);
        REQUIRE(!node_is_identity(&t->graph, n, training) ||
                    (same_shape(x.shape, y.shape) &&
                     memcmp(x.values, y.values, (size_t)tensor_count(y) * sizeof(double)) == 0),
                "is_identity is wrong in\n%s", t->title);
        for (int64_t i = 0; i < tensor_count(y) && n->op->picks_values && !training; i++)
            REQUIRE(holds(x, y.values[i]), "picks_values is wrong in\n%s", t->title);
        if (n->op->result_range && !training)
            check_range(t, n, &pass);
        reference_free(&pass);
        free((double *)setup.weights);
    }
}
