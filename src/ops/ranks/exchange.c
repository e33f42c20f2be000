#include "ops/ranks/exchange.h"

#include "base/memory.h"

/* Side 0 is before the exchange, and side 1 after it. */
static tensor_region region_on_side(const exchange_plan *plan, int side, int part)
{
    const rank_split split = plan->grid->split;
    return side ? spread_region(&plan->to, split, part) : cut_region(&plan->from, split, part);
}

/* Each value that a part wants and lacks comes from exactly one other. */
part_messages exchange_messages(const exchange_plan *plan, int part)
{
    const tensor_region wanted = region_on_side(plan, 1, part);
    if (region_values(wanted) == 0)
        return (part_messages){0};
    const int64_t lacking = region_values(wanted) -
                            region_values(region_overlap(wanted, region_on_side(plan, 0, part)));
    return (part_messages){lacking, ceil_div(lacking, region_values(region_on_side(plan, 0, 0)))};
}

exchange exchange_create(const exchange_plan *plan, const cpu_team *cpu, int tag,
                         exchange_piece *room)
{
    const int own = plan->grid->parts.rank, parts = plan->grid->parts.size;
    exchange e = {.cpu = *cpu, .parts = &plan->grid->parts, .tag = tag};
    for (int i = 0; i < 2; i++) {
        exchange_side *side = &e.sides[i];
        *side = (exchange_side){region_on_side(plan, i, own), room, 0};
        /* Each starts with a different neighbour, so that no rank gets all messages at once. */
        for (int distance = 1; distance < parts; distance++) {
            const int peer = (own + (i ? parts - distance : distance)) % parts;
            const tensor_region values = region_overlap(side->held, region_on_side(plan, !i, peer));
            if (region_values(values) == 0 ||
                !cut_serves(&plan->from, plan->grid->split, i ? peer : own, i ? own : peer))
                continue;
            side->pieces[side->count++] = (exchange_piece){.peer = peer, .values = values};
            e.scratch_floats += region_values(values);
        }
        room += side->count;
    }
    return e;
}

void exchange_keep_channels(exchange *e, range channels)
{
    e->sides[0].held.channels = channels;
    e->scratch_floats = 0;
    for (const exchange_side *side = e->sides; side < e->sides + 2; side++) {
        for (exchange_piece *piece = side->pieces; piece < side->pieces + side->count; piece++) {
            piece->values.channels = channels;
            e->scratch_floats += region_values(piece->values);
        }
    }
}

/* A piece that is all of a side's tensor needs no packing. */
static bool is_whole(const exchange_side *side, const exchange_piece *piece)
{
    return region_values(piece->values) == region_values(side->held);
}

void exchange_start(const exchange *e, const exchange_call *call)
{
    const bool backward = call->direction != EXCHANGE_VALUES;
    const exchange_side *out = &e->sides[backward], *in = &e->sides[!backward];
    const double start = clock_seconds();
    pleat_traffic *traffic = &e->parts->fabric->traffic;
    const double earlier = traffic->communicating_seconds;
    float *packed = call->scratch;
    for (exchange_piece *piece = in->pieces; piece < in->pieces + in->count; piece++) {
        const int64_t floats = call->n * region_values(piece->values);
        comm_receive(e->parts, packed, float_bytes(floats), piece->peer, e->tag, &piece->message);
        packed += floats;
    }
    for (exchange_piece *piece = out->pieces; piece < out->pieces + out->count; piece++) {
        const int64_t floats = call->n * region_values(piece->values);
        if (!is_whole(out, piece))
            region_move(&e->cpu, call->n, piece->values,
                        (region_array){(float *)call->source, out->held},
                        (region_array){packed, piece->values}, REGION_COPY);
        comm_send(e->parts, is_whole(out, piece) ? call->source : packed, float_bytes(floats),
                  piece->peer, e->tag, &piece->message);
        packed += floats;
    }
    traffic->communicating_seconds = earlier + clock_seconds() - start;
}

void exchange_finish(const exchange *e, const exchange_call *call)
{
    const bool backward = call->direction != EXCHANGE_VALUES;
    const exchange_side *out = &e->sides[backward], *in = &e->sides[!backward];
    const region_array result = {call->result, in->held};
    const tensor_region kept = region_overlap(out->held, in->held);
    pleat_traffic *traffic = &e->parts->fabric->traffic;
    const double start = clock_seconds(),
                 earlier = traffic->communicating_seconds + traffic->waiting_seconds;

    if (call->direction == EXCHANGE_GRADIENT && region_values(kept) < region_values(in->held))
        region_zero(&e->cpu, call->n, in->held, result);
    region_move(&e->cpu, call->n, kept, (region_array){(float *)call->source, out->held}, result,
                call->direction == EXCHANGE_ADD_GRADIENT ? REGION_ADD : REGION_COPY);
    float *packed = call->scratch;
    for (exchange_piece *piece = in->pieces; piece < in->pieces + in->count; piece++) {
        comm_wait(&piece->message);
        region_move(&e->cpu, call->n, piece->values, (region_array){packed, piece->values}, result,
                    backward ? REGION_ADD : REGION_COPY);
        packed += call->n * region_values(piece->values);
    }
    for (exchange_piece *piece = out->pieces; piece < out->pieces + out->count; piece++)
        comm_wait(&piece->message);
    traffic->communicating_seconds = earlier + clock_seconds() - start - traffic->waiting_seconds;
}
