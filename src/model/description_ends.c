#include "model/description_ends.h"

#include <string.h>

#include "model/description_words.h"

#define USUAL_INPUT "input"
#define NO_AXES "none"

/* What a line says after the end's name and sizes. */
typedef struct {
    graph_end end;
    slice shape, from;
} end_settings;

static pleat_status parse_setting(slice value, bool is_output, end_settings *s, pleat_error *error)
{
    const slice word = value, key = slice_trim(slice_cut(&value, "="));
    if (value.start) {
        value = slice_trim(value);
        if (slice_equals(key, "shape") || (is_output && slice_equals(key, "from"))) {
            *(slice_equals(key, "shape") ? &s->shape : &s->from) = value;
            return PLEAT_OK;
        }
        const bool yes = slice_equals(value, "yes"), is_choice = yes || slice_equals(value, "no");
        if (is_choice && slice_equals(key, "channels_last")) {
            s->end.channels_last = yes;
            return PLEAT_OK;
        }
        if (is_choice && slice_equals(key, "batch")) {
            s->end.has_no_batch = !yes;
            return PLEAT_OK;
        }
    }
    return FAIL(error, PLEAT_ERROR_ARGUMENT,
                "'%.*s' is not one of %schannels_last=yes, batch=no and shape=SIZES",
                SLICE_ARGS(word), is_output ? "from=LAYER, " : "");
}

static pleat_status parse_settings(slice rest, bool is_output, end_settings *s, pleat_error *error)
{
    *s = (end_settings){0};
    for (slice word; (word = next_word(&rest)).length > 0;)
        TRY(parse_setting(word, is_output, s, error));
    return PLEAT_OK;
}

static pleat_status declare_shape(end_settings *s, const node *n, pleat_error *error)
{
    if (!s->shape.start)
        return PLEAT_OK;
    int64_t sizes[PLEAT_MAX_RANK], count;
    const int rank = slice_to_sizes(s->shape, sizes, PLEAT_MAX_RANK - !s->end.has_no_batch);
    if ((rank == 0 && !slice_equals(s->shape, NO_AXES)) || !checked_product(sizes, rank, &count) ||
        count != shape_values(n->shape))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "shape=%.*s does not hold the %s values of '%s'",
                    SLICE_ARGS(s->shape), format_shape(n->shape).chars, n->name);
    graph_declare_end(&s->end, n, rank, sizes);
    return PLEAT_OK;
}

/* Takes the words before the first setting. Sizes may have blanks, as in 3 x 32 x 32. */
static slice cut_before_settings(slice *rest)
{
    const slice line = slice_trim(*rest);
    const char *end = line.start;
    for (slice after = line, word; (word = next_word(&after)).length > 0;) {
        if (memchr(word.start, '=', (size_t)word.length))
            break;
        end = word.start + word.length;
    }
    *rest = (slice){end, line.start + line.length - end};
    return (slice){line.start, end - line.start};
}

pleat_status parse_input_line(slice rest, graph *g, pleat_error *error)
{
    char name[MAX_NAME] = USUAL_INPUT;
    slice words = cut_before_settings(&rest);
    int64_t sizes[1 + SPATIAL_AXES];
    int count = slice_to_sizes(words, sizes, COUNT_OF(sizes));
    if (count == 0) {
        const slice first = next_word(&words);
        count = slice_to_sizes(words, sizes, COUNT_OF(sizes));
        if (count > 0)
            TRY(copy_name(first, name, error));
    }
    if (count == 0 || g->count > g->input_count || graph_find(g, name) >= 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "each input comes once, before the layers, as in 'input 3x32x32' and 'input "
                    "mask 1x32x32'");
    end_settings s;
    const node added = {.shape = shape_of_sizes(sizes, count), .spatial_axes = count - 1};
    TRY(parse_settings(rest, false, &s, error));
    TRY(declare_shape(&s, &added, error));
    TRY(graph_add_input(g, name, added.shape, added.spatial_axes, error));
    g->input_ends[g->input_count - 1] = s.end;
    return PLEAT_OK;
}

pleat_status parse_output_line(slice rest, graph *g, pleat_error *error)
{
    char name[MAX_NAME] = "";
    const slice words = cut_before_settings(&rest);
    int place = g->count - 1;
    end_settings s;
    if (g->count == g->input_count)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "an output comes after its layer");
    if (words.length > 0)
        TRY(copy_name(words, name, error));
    TRY(parse_settings(rest, true, &s, error));
    if (s.from.start)
        TRY(find_layer(g, s.from, &place, error));
    TRY(declare_shape(&s, &g->nodes[place], error));
    return graph_add_named_output(g, place, name, &s.end, error);
}

static bool has_usual_output(const graph *g)
{
    return graph_output_count(g) == 1 && graph_output_place(g, 0) == g->count - 1 &&
           !g->output_names[0][0] && end_is_plain(g->output_ends);
}

bool has_ends_of_version_1(const graph *g)
{
    return g->input_count == 1 && g->nodes[0].spatial_axes == 2 && end_is_plain(g->input_ends) &&
           strcmp(g->nodes[0].name, USUAL_INPUT) == 0 && has_usual_output(g);
}

static void format_settings(const graph_end *end, text_buffer *text)
{
    text_append(text, "%s%s", end->channels_last ? " channels_last=yes" : "",
                end->has_no_batch ? " batch=no" : "");
    if (end->is_reshaped)
        text_append(text, " shape=%s",
                    end->rank > 0 ? format_sizes(end->sizes, end->rank).chars : NO_AXES);
    text_append(text, "\n");
}

void format_input_lines(const graph *g, text_buffer *text)
{
    for (int i = 0; i < g->input_count; i++) {
        const node *n = &g->nodes[i];
        int64_t sizes[1 + SPATIAL_AXES];
        text_append(text, "input ");
        if (strcmp(n->name, USUAL_INPUT) != 0)
            text_append(text, "%s ", n->name);
        text_append(text, "%s", format_sizes(sizes, node_sizes(n, false, sizes)).chars);
        format_settings(&g->input_ends[i], text);
    }
}

void format_output_lines(const graph *g, text_buffer *text)
{
    for (int i = 0; i < graph_output_count(g) && !has_usual_output(g); i++) {
        const char *name = g->output_names[i];
        text_append(text, "output %s%sfrom=%s", name, name[0] ? " " : "",
                    g->nodes[graph_output_place(g, i)].name);
        format_settings(&g->output_ends[i], text);
    }
}
