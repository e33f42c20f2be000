#include "runtime/profile.h"

#include <math.h>

#include "base/memory.h"

pleat_status profile_create(const net *network, int frames, profile *made, pleat_error *error)
{
    const int rows = network->graph.count + (network->setup.training ? 2 : 0);
    *made = (profile){.rows = rows, .frames = frames, .is_timed = true, .pitch = round_up(rows, 8)};
    made->seconds = memory_zeroed(frames * made->pitch, sizeof *made->seconds);
    made->list = memory_zeroed(rows, sizeof *made->list);
    made->kinds = memory_zeroed(rows, sizeof *made->kinds);
    if (!made->seconds || !made->list || !made->kinds)
        return FAIL_MEMORY(error, rows * KIB, "the profile");
    const int inputs = network->graph.input_count;
    for (int i = 0; i < rows; i++) {
        pleat_layer_time *row = &made->list[i];
        row->next = i + 1 < rows ? row + 1 : NULL;
        row->name = row->kind = i < inputs                  ? "input"
                                : i == network->graph.count ? "loss"
                                                            : "optimizer";
        if (i < inputs || i >= network->graph.count)
            continue;
        const layer *l = &network->layers[i];
        made->kinds[i] = kind_of(l->node);
        row->name = l->node->name;
        row->kind = made->kinds[i].chars;
        memcpy(row->algos, l->algos, sizeof row->algos);
    }
    return PLEAT_OK;
}

void profile_free(profile *p)
{
    free(p->seconds);
    free(p->list);
    free(p->kinds);
    *p = (profile){0};
}

const pleat_layer_time *profile_list(const profile *p)
{
    for (int i = 0; i < p->rows; i++) {
        p->list[i].forward_seconds = p->list[i].backward_seconds = p->is_timed ? 0 : NAN;
        for (int frame = 0; frame < p->frames; frame++) {
            p->list[i].forward_seconds += p->seconds[frame * p->pitch + i][0] / p->frames;
            p->list[i].backward_seconds += p->seconds[frame * p->pitch + i][1] / p->frames;
        }
    }
    return p->list;
}
