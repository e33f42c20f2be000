#include "model/description.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "graph/op.h"

/* A key sets `count` consecutive fields; fewer values repeat, as in pad=1. */
typedef struct {
    const char *key;
    size_t offset;
    int count;
    enum { POSITIVE, COUNT, YES_NO, REAL, LAYER } kind;
    int version; /* the first that has it */
} setting;

#define AT(member) offsetof(attributes, member)
static const setting settings[] = {
    {"filters", AT(outputs), 1, POSITIVE, 1},
    {"outputs", AT(outputs), 1, POSITIVE, 1},
    {"kernel", AT(kernel), 2, POSITIVE, 1},
    {"size", AT(size), 2, POSITIVE, 1},
    {"stride", AT(stride), 2, POSITIVE, 1},
    {"pad", AT(pad), 4, COUNT, 1},
    {"dilation", AT(dilation), 2, POSITIVE, 1},
    {"groups", AT(groups), 1, POSITIVE, 1},
    {"bias", AT(bias), 1, YES_NO, 1},
    {"ceil", AT(ceil), 1, YES_NO, 1},
    {"count_pad", AT(count_pad), 1, YES_NO, 1},
    {"eps", AT(epsilon), 1, REAL, 1},
    {"momentum", AT(momentum), 1, REAL, 1},
    {"rate", AT(rate), 1, REAL, 1},
    {"weight_of", AT(tied_to[WEIGHT]), 1, LAYER, 2},
    {"transposed", AT(transposed), 1, YES_NO, 2},
    {"bias_of", AT(tied_to[BIAS]), 1, LAYER, 2},
    {"constant_weight", AT(constant[WEIGHT]), 1, YES_NO, 2},
    {"constant_bias", AT(constant[BIAS]), 1, YES_NO, 2},
};

typedef enum { NOT_TAKEN, OPTIONAL, REQUIRED } need;

static need need_of(const op *kind, const setting *s)
{
    for (slice rest = slice_of(kind->settings); rest.start;) {
        slice word = slice_cut(&rest, " ");
        if (slice_equals(slice_cut(&word, "!"), s->key))
            return word.start ? REQUIRED : OPTIONAL;
    }
    return NOT_TAKEN;
}

/* Empty at the end of the line. Blanks around '=' and after ',' do not end a word. */
static slice next_word(slice *rest)
{
    const slice line = slice_trim(*rest);
    int64_t end = 0;
    for (; end < line.length; end++) {
        const slice after = slice_trim((slice){line.start + end, line.length - end});
        const bool blank = after.start != line.start + end;
        if (blank && after.start[0] != '=' && !strchr("=,", line.start[end - 1]))
            break;
        end = after.start - line.start;
    }
    *rest = (slice){line.start + end, line.length - end};
    return (slice){line.start, end};
}

static pleat_status parse_value(const setting *s, slice value, const data_outline *data,
                                attributes *a, pleat_error *error)
{
    int64_t numbers[4];
    int count = 1;
    if (s->kind == REAL)
        return slice_to_real(value, (double *)((char *)a + s->offset))
                   ? PLEAT_OK
                   : FAIL(error, PLEAT_ERROR_ARGUMENT,
                          "%s takes a number such as 0.1 or 1e-5, not '%.*s'", s->key,
                          SLICE_ARGS(value));
    if (s->kind == YES_NO) {
        numbers[0] = slice_equals(value, "yes");
        if (!numbers[0] && !slice_equals(value, "no"))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is yes or no, not '%.*s'", s->key,
                        SLICE_ARGS(value));
    } else if (s->offset == AT(outputs) && slice_equals(value, "classes")) {
        numbers[0] = data->classes;
        if (numbers[0] == 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "%s=classes needs labelled data; give a number instead", s->key);
    } else {
        count = slice_to_sizes(value, numbers, s->count);
    }
    bool valid = count > 0 && s->count % count == 0;
    for (int i = 0; i < s->count && valid; i++) {
        ((int64_t *)((char *)a + s->offset))[i] = numbers[i % count];
        valid = s->kind != POSITIVE || numbers[i % count] > 0;
    }
    if (!valid)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s takes a whole number%s%s, not '%.*s'", s->key,
                    s->kind == POSITIVE ? " above 0" : "",
                    s->count == 4   ? ", or four as in 0x0x1x1"
                    : s->count == 2 ? ", or two as in 2x1"
                                    : "",
                    SLICE_ARGS(value));
    return PLEAT_OK;
}

static pleat_status copy_name(slice word, char name[MAX_NAME], pleat_error *error)
{
    bool valid = word.length > 0 && word.length < MAX_NAME;
    for (int64_t i = 0; i < word.length && valid; i++)
        valid = word.start[i] > ' ' && word.start[i] <= '~' && !strchr("=,#", word.start[i]);
    if (!valid)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "'%.*s' is not a name: use up to %d ASCII characters, without blanks, '=' or ','",
            SLICE_ARGS(word), MAX_NAME - 1);
    snprintf(name, MAX_NAME, "%.*s", (int)word.length, word.start);
    return PLEAT_OK;
}

static pleat_status find_layer(const graph *g, slice word, int *number, pleat_error *error)
{
    char name[MAX_NAME];
    TRY(copy_name(slice_trim(word), name, error));
    *number = graph_find(g, name);
    return *number >= 0 ? PLEAT_OK
                        : FAIL(error, PLEAT_ERROR_ARGUMENT, "no earlier layer is named '%s'", name);
}

static pleat_status parse_inputs(const graph *g, slice names, node *n, pleat_error *error)
{
    for (n->input_count = 0; names.start; n->input_count++) {
        if (n->input_count == MAX_INPUTS)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "a layer takes at most %d inputs", MAX_INPUTS);
        TRY(find_layer(g, slice_cut(&names, ","), &n->inputs[n->input_count], error));
    }
    return PLEAT_OK;
}

static pleat_status parse_tie(const graph *g, const setting *s, slice name, attributes *a,
                              pleat_error *error)
{
    int number;
    TRY(find_layer(g, name, &number, error));
    *(int64_t *)((char *)a + s->offset) = number;
    return number > 0 ? PLEAT_OK
                      : FAIL(error, PLEAT_ERROR_ARGUMENT, "the input has no tensors to share");
}

static pleat_status unknown_setting(const op *kind, slice key, pleat_error *error)
{
    char keys[256] = "";
    for (const setting *s = settings; s < settings + COUNT_OF(settings); s++)
        if (need_of(kind, s) != NOT_TAKEN)
            snprintf(keys + strlen(keys), sizeof keys - strlen(keys), "%s, ", s->key);
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has no setting '%.*s'; it takes %sfrom",
                kind->name, SLICE_ARGS(key), keys);
}

static pleat_status unknown_op(slice word, pleat_error *error)
{
    char names[256] = "";
    for (int i = 0; op_at(i); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 op_at(i)->name);
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s' is not a kind of layer; there are %s",
                SLICE_ARGS(word), names);
}

static pleat_status parse_layer(const op *kind, slice rest, const data_outline *data, graph *g,
                                pleat_error *error)
{
    node n = {.op = kind, .attributes = kind->defaults, .input_count = 1, .inputs = {g->count - 1}};
    bool seen[COUNT_OF(settings) + 1] = {false}; /* the last is for "from" */
    bool first = true;
    for (slice value; (value = next_word(&rest)).length > 0; first = false) {
        const slice key = slice_trim(slice_cut(&value, "="));
        if (!value.start && first) {
            TRY(copy_name(key, n.name, error));
            continue;
        }
        if (!value.start)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s' should be a setting, as in kernel=3",
                        SLICE_ARGS(key));
        int64_t index = 0;
        while (index < COUNT_OF(settings) && !(slice_equals(key, settings[index].key) &&
                                               need_of(kind, &settings[index]) != NOT_TAKEN))
            index++;
        if (index == COUNT_OF(settings) && !slice_equals(key, "from"))
            return unknown_setting(kind, key, error);
        if (seen[index])
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%.*s is given twice", SLICE_ARGS(key));
        seen[index] = true;
        if (index == COUNT_OF(settings))
            TRY(parse_inputs(g, value, &n, error));
        else if (settings[index].kind == LAYER)
            TRY(parse_tie(g, &settings[index], value, &n.attributes, error));
        else
            TRY(parse_value(&settings[index], slice_trim(value), data, &n.attributes, error));
    }
    for (int64_t i = 0; i < COUNT_OF(settings); i++)
        if (!seen[i] && need_of(kind, &settings[i]) == REQUIRED)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s needs %s=", kind->name, settings[i].key);
    return graph_add(g, &n, error);
}

static pleat_status parse_version(slice word, slice rest, pleat_error *error)
{
    int64_t version;
    if (!slice_equals(word, "pleat-model") || !slice_to_sizes(rest, &version, 1) || version == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a model description starts with 'pleat-model 1'");
    if (version > DESCRIPTION_VERSION)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "this is a description of version %" PRId64 "; it needs a newer pleat",
                    version);
    return PLEAT_OK;
}

static pleat_status parse_line(slice word, slice rest, const data_outline *data, graph *g,
                               pleat_error *error)
{
    if (slice_equals(word, "input")) {
        int64_t sizes[3];
        if (g->count > 0 || slice_to_sizes(rest, sizes, 3) != 3)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "input comes once, before the layers, as in 'input 3x32x32'");
        return graph_start(g, image_shape(sizes[0], sizes[1], sizes[2]), error);
    }
    const op *kind = op_named(word);
    if (!kind)
        return unknown_op(word, error);
    if (g->count == 0 && shape_values(data->input) == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "without images of one size, the layers need a line such as 'input 3x32x32' "
                    "before them");
    if (g->count == 0)
        TRY(graph_start(g, data->input, error));
    return parse_layer(kind, rest, data, g, error);
}

static pleat_status parse_lines(slice text, const data_outline *data, graph *g, pleat_error *error)
{
    bool versioned = false;
    for (int64_t number = 1; text.start; number++) {
        slice line = slice_cut_line(&text);
        slice rest = slice_trim(slice_cut(&line, "#"));
        if (rest.length > MAX_DESCRIPTION_LINE)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "line %" PRId64 " is longer than %d characters", number,
                        MAX_DESCRIPTION_LINE);
        const slice word = next_word(&rest);
        if (word.length == 0)
            continue;
        const pleat_status status =
            versioned ? parse_line(word, rest, data, g, error) : parse_version(word, rest, error);
        if (status != PLEAT_OK) {
            error_prefix(error, "line %" PRId64, number);
            return status;
        }
        versioned = true;
    }
    return graph_finish(g, error);
}

pleat_status description_parse(slice text, const data_outline *data, graph *g, pleat_error *error)
{
    *g = (graph){0};
    const pleat_status status = parse_lines(text, data, g, error);
    if (status != PLEAT_OK)
        graph_free(g);
    return status;
}

pleat_status description_add_layer(slice line, graph *g, pleat_error *error)
{
    const slice word = next_word(&line);
    return op_named(word) ? parse_layer(op_named(word), line, &(data_outline){0}, g, error)
                          : unknown_op(word, error);
}

static bool is_set(const node *n, const setting *s)
{
    return memcmp((const char *)&n->attributes + s->offset,
                  (const char *)&n->op->defaults + s->offset,
                  (size_t)s->count * sizeof(int64_t)) != 0 &&
           need_of(n->op, s) != NOT_TAKEN;
}

int description_version(const graph *g)
{
    int version = g->nodes[g->count - 1].op == &op_softmax ? 2 : 1;
    for (const node *n = g->nodes + 1; n < g->nodes + g->count; n++)
        for (const setting *s = settings; s < settings + COUNT_OF(settings); s++)
            if (s->version > version && is_set(n, s))
                version = s->version;
    return version;
}

static void format_setting(const graph *g, const node *n, const setting *s, text_buffer *text)
{
    const void *field = (const char *)&n->attributes + s->offset;
    const int64_t *values = field;
    const size_t size = (size_t)s->count * sizeof *values;
    if (!is_set(n, s))
        return;
    const bool alike = memcmp(values, values + 1, size - sizeof *values) == 0;
    if (s->kind == YES_NO)
        text_append(text, " %s=%s", s->key, values[0] ? "yes" : "no");
    else if (s->kind == LAYER)
        text_append(text, " %s=%s", s->key, g->nodes[values[0]].name);
    else if (s->kind == REAL)
        text_append(text, " %s=%s", s->key, format_real(*(const double *)field).chars);
    else
        text_append(text, " %s=%s", s->key, format_sizes(values, alike ? 1 : s->count).chars);
}

void description_format(const graph *g, text_buffer *text)
{
    text_append(text, "pleat-model %d\ninput %s\n", description_version(g),
                format_shape(g->nodes[0].shape).chars);
    for (int i = 1; i < g->count; i++) {
        const node *n = &g->nodes[i];
        text_append(text, "%s %s", n->op->name, n->name);
        for (int64_t j = 0; j < COUNT_OF(settings); j++)
            format_setting(g, n, &settings[j], text);
        for (int j = 0; j < n->input_count && (n->input_count > 1 || n->inputs[0] != i - 1); j++)
            text_append(text, "%s%s", j ? "," : " from=", g->nodes[n->inputs[j]].name);
        text_append(text, "\n");
    }
}
