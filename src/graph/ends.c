#include "graph/ends.h"

#include <string.h>

int node_sizes(const node *n, bool channels_last, int64_t *sizes)
{
    const int axes = n->spatial_axes;
    sizes[channels_last ? axes : 0] = n->shape.c;
    for (int i = 0; i < axes; i++)
        sizes[i + !channels_last] = n->shape.size[SPATIAL_AXES - axes + i];
    return 1 + axes;
}

int end_sizes(const graph_end *end, const node *n, int64_t sizes[PLEAT_MAX_RANK])
{
    if (!end->is_reshaped)
        return node_sizes(n, end->channels_last, sizes);
    memcpy(sizes, end->sizes, sizeof end->sizes);
    return end->rank;
}

void graph_declare_end(graph_end *end, const node *n, int rank, const int64_t *sizes)
{
    const size_t bytes = (size_t)rank * sizeof *sizes;
    int64_t own[PLEAT_MAX_RANK];
    end->is_reshaped =
        node_sizes(n, end->channels_last, own) != rank || memcmp(own, sizes, bytes) != 0;
    end->rank = rank;
    memcpy(end->sizes, sizes, bytes);
}

tensor_shape shape_of_sizes(const int64_t *sizes, int count)
{
    tensor_shape shape = vector_shape(sizes[0]);
    for (int i = 1; i < count; i++)
        shape.size[SPATIAL_AXES - count + i] = sizes[i];
    return shape;
}
