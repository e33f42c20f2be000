#include "runtime/profile.h"

#include <math.h>
#include <stdio.h>

#include "base/memory.h"

static const char *activation_name(activation kind)
{
    for (int i = 0; op_at(i) && kind != ACTIVATION_NONE; i++)
        if (op_at(i)->function == kind)
            return op_at(i)->name;
    return NULL;
}

pleat_status profile_create(const net *network, int frames, profile *made, pleat_error *error)
{
    const int rows = network->step_count + (network->setup.training ? 2 : 0);
    *made = (profile){.rows = rows, .frames = frames, .is_timed = true, .pitch = round_up(rows, 8)};
    made->seconds = memory_zeroed(frames * made->pitch, sizeof *made->seconds);
    made->list = memory_zeroed(rows, sizeof *made->list);
    made->kinds = memory_zeroed(rows, sizeof *made->kinds);
    if (!made->seconds || !made->list || !made->kinds)
        return FAIL_MEMORY(error, rows * KIB, "the profile");
    for (int i = 0; i < rows; i++) {
        pleat_layer_time *row = &made->list[i];
        row->next = i + 1 < rows ? row + 1 : NULL;
        row->name = row->kind = i == 0 ? "input" : i == network->step_count ? "loss" : "optimizer";
        if (i == 0 || i >= network->step_count)
            continue;
        const layer *l = &network->steps[i].layer;
        const char *squash = activation_name(l->activation);
        const bool halo = l->op == l->node->share.runner;
        snprintf(made->kinds[i], sizeof made->kinds[i], "%s%s%s%s%s%s",
                 (halo ? l->node->op : l->op)->name, halo ? "+halo" : "",
                 l->norm ? "+batchnorm" : "",
                 l->op == &op_batchnorm && l->input_count > 1 ? "+add" : "", squash ? "+" : "",
                 squash ? squash : "");
        row->name = l->node->name;
        row->kind = made->kinds[i];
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
