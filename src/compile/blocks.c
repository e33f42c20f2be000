/* A block runs in the place of its last node, when its residual is ready. */
#include "base/memory.h"
#include "compile/passes.h"
#include "ops/block.h"
#include "ops/joined/search.h"

typedef struct {
    int *uses;
    bool *taken;
    int *starts; /* of the block that ends at each place, or 0 */
} marks;

static void count_uses(const graph *g, int *uses)
{
    for (const node *n = g->nodes; n < g->nodes + g->count; n++)
        for (int i = 0; i < n->input_count; i++)
            uses[n->inputs[i]]++;
    for (int i = 0; i < graph_output_count(g); i++)
        uses[graph_output_place(g, i)]++;
}

static int find_any(const graph *g, const net_setup *setup, const marks *m, int place, node *made)
{
    return g->nodes[place].learns
               ? find_joined(g, m->uses, place, &setup->device, setup->batch, made, m->taken)
               : find_block(g, m->uses, place, &setup->device, made, m->taken);
}

static pleat_status add_blocks(rewriter *r, const net_setup *setup, const marks *m,
                               pleat_error *error)
{
    const graph *from = r->from;
    const bool has_blocks = setup->layout == LAYOUT_NHWC && setup->arithmetic == VALUES_FP32;
    count_uses(from, m->uses);
    for (int place = 0; place < from->count; place++) {
        node n = from->nodes[place];
        if (has_blocks && !m->taken[place])
            m->starts[find_any(from, setup, m, place, &n)] = place;
        if (m->taken[place] && !m->starts[place])
            continue;
        if (m->taken[place])
            find_any(from, setup, m, m->starts[place], &n);
        n = rewritten(r, &n);
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return PLEAT_OK;
}

pleat_status merge_blocks(rewriter *r, const net_setup *setup, pleat_error *error)
{
    const int count = r->from->count;
    const marks m = {memory_zeroed(count, sizeof *m.uses), memory_zeroed(count, sizeof *m.taken),
                     memory_zeroed(count, sizeof *m.starts)};
    const pleat_status status =
        m.uses && m.taken && m.starts
            ? add_blocks(r, setup, &m, error)
            : FAIL_MEMORY(error, (size_t)count * sizeof(int), "planning the network");
    free(m.uses);
    free(m.taken);
    free(m.starts);
    return status;
}
