/* The lines of a description that give its inputs and outputs. */
#pragma once

#include "graph/graph.h"

/* These take what follows the line's first word, and add the end to the graph. */
pleat_status parse_input_line(slice rest, graph *g, pleat_error *error);
pleat_status parse_output_line(slice rest, graph *g, pleat_error *error);

/* Whether the graph takes one image named "input", and gives its last layer's result as it is. */
bool has_ends_of_version_1(const graph *g);

void format_input_lines(const graph *g, text_buffer *text);
void format_output_lines(const graph *g, text_buffer *text);
