#include "onnx_support.h"

#include <ctype.h>

static const char *text_of(writer *w, slice s)
{
    return writer_text(w, "%.*s", (int)s.length, s.start);
}

static onnx_shape parse_shape(slice sizes)
{
    onnx_shape shape = {0};
    while (sizes.start) {
        const char *size = slice_cut(&sizes, "x").start;
        shape.dims[shape.rank++] = isdigit(size[0]) ? strtoll(size, NULL, 10) : -1;
    }
    return shape;
}

static int parse_list(const char *text, int64_t *numbers)
{
    int count = 0;
    for (char *end; text[0] != ']' && text[1] != ']'; text = end)
        numbers[count++] = strtoll(text + 1, &end, 10);
    return count;
}

static bool is_number(const char *word)
{
    return isdigit(word[0]) || (word[0] == '-' && word[1]);
}

static bool is_float(const char *word)
{
    return is_number(word) && strpbrk(word, ".i");
}

static const char *sketch_weights(writer *w, slice word)
{
    const bool constant = word.start[0] == '!';
    const char *name = text_of(w, slice_cut(&word, ":")) + constant;
    const onnx_shape shape = parse_shape(slice_cut(&word, ":"));
    float *values = pool_alloc(&w->memory, shape_count(&shape), sizeof *values);
    for (int64_t i = 0; i < shape_count(&shape); i++)
        values[i] = word.start ? strtof(slice_cut(&word, ",").start, NULL) : (float)(i + 1);
    return constant ? write_constant(w, name, shape, values)
                    : write_tensor(w, name, ONNX_FLOAT, shape, values);
}

static const char *sketch_input(writer *w, const char *word)
{
    const char *name = writer_text(w, "constant%zu", w->graph.n_initializer);
    int64_t numbers[16];
    if (strchr(word, ':'))
        return sketch_weights(w, slice_of(word));
    if (word[0] == '[')
        return write_integers(w, name, numbers, parse_list(word, numbers));
    if (is_float(word))
        return write_scalar(w, name, strtof(word, NULL));
    if (!is_number(word))
        return word[0] == '-' ? "" : word;
    numbers[0] = strtoll(word, NULL, 10);
    return write_tensor(w, name, ONNX_INT64, (onnx_shape){0},
                        pool_copy(&w->memory, numbers, 1, sizeof *numbers));
}

static void sketch_attribute(writer *w, slice word)
{
    const char *name = text_of(w, slice_cut(&word, "=")), *text = text_of(w, word);
    int64_t numbers[16];
    if (text[0] == '[')
        write_ints(w, name, numbers, parse_list(text, numbers));
    else if (is_float(text))
        write_float(w, name, strtof(text, NULL));
    else
        write_int(w, name, strtoll(text, NULL, 10));
    if (isalpha(text[0])) {
        const Onnx__Node *last = w->graph.node[w->graph.n_node - 1];
        last->attribute[last->n_attribute - 1]->type = ATTRIBUTE_STRING;
        last->attribute[last->n_attribute - 1]->s = (char *)text;
    }
}

static const char *sketch_node(writer *w, slice words)
{
    const char *output = text_of(w, slice_trim(slice_cut(&words, "="))), *inputs[8];
    words = slice_trim(words);
    const char *op_type = text_of(w, slice_cut(&words, " "));
    int count = 0;
    for (slice rest = words; rest.start; words = rest) {
        const char *word = text_of(w, slice_cut(&rest, " "));
        if (strchr(word, '='))
            break;
        inputs[count++] = sketch_input(w, word);
    }
    write_node(w, op_type, output, output, inputs, count);
    while (words.start)
        sketch_attribute(w, slice_cut(&words, " "));
    return output;
}

void sketch_graph(writer *w, int opset, const char *input, const char *nodes)
{
    writer_start(w, 8, opset);
    write_graph_input(w, "x", parse_shape(slice_of(input)));
    const char *output = "x";
    for (slice rest = slice_of(nodes); rest.start;)
        output = sketch_node(w, slice_cut(&rest, ";"));
    write_graph_output(w, output, (onnx_shape){0});
}

void save_sketch(writer *w, const char *path)
{
    assert_false(w->memory.failed);
    ASSERT_OK(message_save(&w->model, NULL, 0, path, &last_error));
    pool_free(&w->memory);
}

void save_graph(const char *path, const char *input, const char *nodes)
{
    writer w;
    sketch_graph(&w, 17, input, nodes);
    save_sketch(&w, path);
}

pleat_status import_file(const char *path, tensor_shape input, pleat_model **model)
{
    pleat_context *context = test_context(1, true);
    reader in;
    notices[0] = '\0';
    *model = NULL;
    ASSERT_OK(reader_open(path, &in, &last_error));
    const pleat_status status =
        onnx_read(context, &in, (known_sizes){.image = input}, model, &last_error);
    reader_close(&in);
    pleat_context_destroy(context);
    return status;
}

pleat_status import_sketch(int opset, const char *input, const char *nodes, pleat_model **model)
{
    writer w;
    sketch_graph(&w, opset, input, nodes);
    save_sketch(&w, "sketch.onnx");
    return import_file("sketch.onnx", (tensor_shape){0}, model);
}

float *run_model(const pleat_model *model, float *images, int64_t n)
{
    const pleat_model_end *end = model->info.inputs;
    pleat_tensor input = {.rank = end->rank, .values = images};
    memcpy(input.shape, end->shape, sizeof input.shape);
    input.shape[0] = end->has_batch ? n : input.shape[0];
    pleat_context *context = test_context(1, true);
    pleat_predictor *predictor;
    float *output = floats_alloc(n * shape_values(graph_output(&model->graph)));
    ASSERT_OK(pleat_predictor_create(context, model, n, &predictor, &last_error));
    ASSERT_OK(pleat_predict_raw(predictor, &input, output, &last_error));
    pleat_predictor_destroy(predictor);
    pleat_context_destroy(context);
    return output;
}

const char *layers_of(const pleat_model *model)
{
    static char layers[16384];
    text_buffer text = {0};
    description_format(&model->graph, &text);
    assert_in_range(text.length, 1, sizeof layers - 1);
    memcpy(layers, text.chars, text.length + 1);
    free(text.chars);
    for (char *end = layers; (end = strchr(end, '\n'));)
        *end = ';';
    return strchr(layers, ';') + 1;
}
