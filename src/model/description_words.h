/* The words of a description's line. */
#pragma once

#include "graph/graph.h"

/* Empty at the end of the line. Blanks around '=' and after ',' do not end a word. */
slice next_word(slice *rest);

pleat_status copy_name(slice word, char name[MAX_NAME], pleat_error *error);
pleat_status find_layer(const graph *g, slice word, int *number, pleat_error *error);
