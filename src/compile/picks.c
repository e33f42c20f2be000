/* From the outputs back, each node that is still read takes the shortest way to its channels. Those
 * that it skips may then have no reader left. */
#include "base/memory.h"
#include "compile/passes.h"
#include "ops/moves/pick.h"

static pleat_status add_picks(rewriter *r, const net_setup *setup, bool *is_read,
                              pleat_error *error)
{
    const graph *from = r->from;
    for (int i = 0; i < graph_output_count(from); i++)
        is_read[graph_output_place(from, i)] = true;
    for (int place = from->count - 1; place >= 0; place--) {
        /* Only nodes without side effects go: an exchange may serve other ranks alone. */
        is_read[place] |= !from->nodes[place].op || !from->nodes[place].op->channel_source ||
                          from->nodes[place].share.runner;
        if (!is_read[place])
            continue;
        const node n = shortest_pick(from, place, &setup->device);
        for (int i = 0; i < n.input_count; i++)
            is_read[n.inputs[i]] = true;
    }
    for (int place = 0; place < from->count; place++) {
        if (!is_read[place])
            continue;
        node n = shortest_pick(from, place, &setup->device);
        n = rewritten(r, &n);
        TRY(rewriter_add(r, place, &n, error));
    }
    rewriter_finish(r);
    return PLEAT_OK;
}

pleat_status merge_picks(rewriter *r, const net_setup *setup, pleat_error *error)
{
    bool *is_read = memory_zeroed(r->from->count, sizeof *is_read);
    const pleat_status status =
        is_read ? add_picks(r, setup, is_read, error)
                : FAIL_MEMORY(error, (size_t)r->from->count, "planning the network");
    free(is_read);
    return status;
}
