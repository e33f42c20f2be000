#include "model/description.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "model/description_ends.h"
#include "model/description_words.h"
#include "ops/list.h"

static pleat_status parse_inputs(const graph *g, slice names, node *n, pleat_error *error)
{
    for (n->input_count = 0; names.start; n->input_count++) {
        if (n->input_count == MAX_INPUTS)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "a layer takes at most %d inputs", MAX_INPUTS);
        TRY(find_layer(g, slice_cut(&names, ","), &n->inputs[n->input_count], error));
    }
    return PLEAT_OK;
}

static pleat_status parse_tie(const graph *g, const setting *s, slice name, node *n,
                              pleat_error *error)
{
    int number;
    TRY(find_layer(g, name, &number, error));
    *setting_number(s, n) = number;
    return number >= g->input_count
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the input has no tensors to share");
}

static pleat_status unknown_setting(const op *kind, slice key, pleat_error *error)
{
    char keys[256] = "";
    for (const setting *s = kind->settings; s && s->key; s++)
        snprintf(keys + strlen(keys), sizeof keys - strlen(keys), "%s, ", s->key);
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s has no setting '%.*s'; it takes %sfrom",
                kind->name, SLICE_ARGS(key), keys);
}

static pleat_status unknown_op(slice word, pleat_error *error)
{
    char names[768] = "";
    for (int i = 0; op_at(i); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 op_at(i)->name);
    return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s' is not a kind of layer; there are %s",
                SLICE_ARGS(word), names);
}

/* A line's values, each with a NULL start until it is given. */
typedef struct {
    slice from, settings[MOST_SETTINGS]; /* in the order of the op's list */
} given_values;

static pleat_status split_line(slice rest, node *n, given_values *given, pleat_error *error)
{
    bool first = true;
    for (slice value; (value = next_word(&rest)).length > 0; first = false) {
        const slice key = slice_trim(slice_cut(&value, "="));
        if (!value.start && first) {
            TRY(copy_name(key, n->name, error));
            continue;
        }
        if (!value.start)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s' should be a setting, as in kernel=3",
                        SLICE_ARGS(key));
        const setting *s = setting_named(n->op->settings, key);
        if (!s && !slice_equals(key, "from"))
            return unknown_setting(n->op, key, error);
        slice *place = s ? &given->settings[s - n->op->settings] : &given->from;
        if (place->start)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%.*s is given twice", SLICE_ARGS(key));
        *place = value;
    }
    return PLEAT_OK;
}

/* Those for which a node's settings have a value. */
static int input_axes(const graph *g, const node *n)
{
    return g->nodes[n->inputs[0]].spatial_axes;
}

static pleat_status parse_layer(const op *kind, slice rest, const data_outline *data, graph *g,
                                pleat_error *error)
{
    node n = node_of(kind, g->count - 1);
    given_values given = {0};
    TRY(split_line(rest, &n, &given, error));
    if (given.from.start)
        TRY(parse_inputs(g, given.from, &n, error));
    for (const setting *s = kind->settings; s && s->key; s++) {
        const slice value = given.settings[s - kind->settings];
        if (value.start && s->kind == SETTING_NODE)
            TRY(parse_tie(g, s, value, &n, error));
        else if (value.start)
            TRY(setting_parse(s, slice_trim(value), input_axes(g, &n), data->classes, &n, error));
    }
    for (const setting *s = kind->settings; s && s->key; s++)
        if (s->is_required && !given.settings[s - kind->settings].start)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s needs %s=", kind->name, s->key);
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
    if (slice_equals(word, "input"))
        return parse_input_line(rest, g, error);
    if (slice_equals(word, "output"))
        return parse_output_line(rest, g, error);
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
    return parse_line(word, line, &(data_outline){0}, g, error);
}

int description_version(const graph *g)
{
    int64_t version = has_ends_of_version_1(g) ? 1 : 2;
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        version = max64(version, n->op->version);
        for (const setting *s = n->op->settings; s && s->key; s++)
            if (setting_is_set(s, n, input_axes(g, n)))
                version = max64(version, s->version);
    }
    return (int)version;
}

static void format_settings(const graph *g, const node *n, text_buffer *text)
{
    for (const setting *s = n->op->settings; s && s->key; s++)
        if (setting_is_set(s, n, input_axes(g, n)))
            text_append(text, " %s=%s", s->key,
                        s->kind == SETTING_NODE ? g->nodes[*setting_number(s, n)].name
                                                : setting_format(s, n, input_axes(g, n)).chars);
}

void description_format(const graph *g, text_buffer *text)
{
    text_append(text, "pleat-model %d\n", description_version(g));
    format_input_lines(g, text);
    for (int i = g->input_count; i < g->count; i++) {
        const node *n = &g->nodes[i];
        text_append(text, "%s %s", n->op->name, n->name);
        format_settings(g, n, text);
        for (int j = 0; j < n->input_count && (n->input_count > 1 || n->inputs[0] != i - 1); j++)
            text_append(text, "%s%s", j ? "," : " from=", g->nodes[n->inputs[j]].name);
        text_append(text, "\n");
    }
    format_output_lines(g, text);
}
