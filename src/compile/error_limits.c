#include "compile/error_limits.h"

#include <math.h>

void count_later_products(const graph *g, later_products *later)
{
    for (int place = 0; place < g->count; place++) {
        later->fewest[place] = INT16_MAX;
        later->most[place] = 0;
    }
    for (int i = 0; i < graph_output_count(g); i++)
        later->fewest[graph_output_place(g, i)] = 0;
    for (int place = g->count - 1; place >= g->input_count; place--) {
        const node *n = &g->nodes[place];
        const int own = n->params[WEIGHT].fan_in > 0;
        for (const int *input = n->inputs; input < n->inputs + n->input_count; input++) {
            later->fewest[*input] =
                (int16_t)min64(later->fewest[*input], later->fewest[place] + own);
            later->most[*input] = (int16_t)max64(later->most[*input], later->most[place] + own);
        }
    }
}

/* A classifier averages errors away, unless they grow in layers that no shortcut passes: by the
 * root of pi / (pi - 1) in each that has a norm and a ReLU. An output with pixels shows even the
 * slower growth in a ResNet's blocks. */
double error_limit(const later_products *later, int place, bool has_pixels)
{
    const double at_the_output = 200, of_small_tiles = 10;
    const double growth =
        has_pixels ? pow(1.08, later->most[place]) : pow(1.21, later->fewest[place]);
    return fmax(at_the_output / growth, of_small_tiles);
}
