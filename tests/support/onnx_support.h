/* Making ONNX files for tests, and importing them. */
#pragma once

#include "formats/onnx/writer.h"
#include "model/onnx/onnx.h"
#include "support.h"

/* Writes a graph whose input is `x`, of sizes such as "Nx3x8x8", where a letter is symbolic. Its
 * nodes are separated by ';', and the last gives the output:
 *
 *     y = Conv x conv.weight:4x3x1x1 pads=[0,0,1,1]; z = Clip y 0.0 6.0
 *
 * An input is a name, '-' for none, or a constant: [1,2] and 3 are integers, 6.0 is a float,
 * NAME:SIZES holds 1, 2, 3 and so on as floats, and NAME:SIZES:VALUES holds those. After a '!' they
 * are a Constant node. Attributes are such numbers and lists, or words. The writer is left open,
 * for changes. */
void sketch_graph(writer *w, int opset, const char *input, const char *nodes);

/* Saves the writer's model, and frees the writer. */
void save_sketch(writer *w, const char *path);

/* Sketches and saves, in opset 17. */
void save_graph(const char *path, const char *input, const char *nodes);

/* With a context, so that `notices` holds this import's notices and no others. */
pleat_status import_file(const char *path, tensor_shape input, pleat_model **model);

/* Sketches, saves and imports. */
pleat_status import_sketch(int opset, const char *input, const char *nodes, pleat_model **model);

/* The output for `n` images; free it. */
float *run_model(const pleat_model *model, float *images, int64_t n);

/* The lines of the description from "input" on, each ending in ';'. Valid until the next call. */
const char *layers_of(const pleat_model *model);
