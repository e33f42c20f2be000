#include "runtime/relay.h"

#include "base/memory.h"
#include "compile/stage_cuts.h"

/* A long message goes in several pieces, so those of two micro-batches may not share a tag. */
enum { TAGGED_MICRO_BATCHES = 2 * MAX_STAGES };
_Static_assert(TAGGED_MICRO_BATCHES <= 32768 / MAX_STAGE_OUTPUTS, "each has a tag that MPI takes");

static int tag_of(const stage_port *port, int64_t micro_batch)
{
    return (int)(micro_batch % TAGGED_MICRO_BATCHES) * MAX_STAGE_OUTPUTS + port->index;
}

static int64_t bytes_of(const stage_port *port, int64_t n)
{
    return value_bytes(port->type, n * port->values);
}

static int64_t inbox_floats(const relay *r, const stage_port *port)
{
    return round_up(floats_holding(port->type, r->net->setup.batch * port->values), LINE);
}

/* A slot's transfers are its outputs, their gradients, and the gradients of its inputs. */
static int transfers_of_slot(const relay *r)
{
    return 2 * r->stage->out_count + r->stage->in_count;
}

static transfer *slot_transfers(const relay *r, int slot)
{
    return r->transfers + r->stage->in_count + (int64_t)slot * transfers_of_slot(r);
}

static int transfer_count(const relay *r)
{
    return r->stage->in_count + r->net->setup.stage.slots * transfers_of_slot(r);
}

pleat_status relay_create(const pipeline_stage *stage, const net *network, const comm *stages,
                          relay *made, pleat_error *error)
{
    *made = (relay){.stage = stage, .net = network, .stages = stages};
    int64_t floats = 0;
    for (int i = 0; i < stage->in_count; i++)
        floats += inbox_floats(made, &stage->ins[i]);
    made->inbox = floats_alloc(floats);
    made->transfers = memory_zeroed(transfer_count(made), sizeof *made->transfers);
    return made->inbox && made->transfers
               ? PLEAT_OK
               : FAIL_MEMORY(error, float_bytes(floats), "the messages between stages");
}

void relay_free(relay *r)
{
    free(r->inbox);
    free(r->transfers);
    *r = (relay){0};
}

void relay_expect_inputs(const relay *r, int64_t micro_batch, int64_t n)
{
    float *box = r->inbox;
    for (int i = 0; i < r->stage->in_count; i++) {
        const stage_port *port = &r->stage->ins[i];
        comm_receive(r->stages, box, bytes_of(port, n), port->peer, tag_of(port, micro_batch),
                     &r->transfers[i]);
        box += inbox_floats(r, port);
    }
}

static transfer *first_running(transfer *list, int count)
{
    for (int i = 0; i < count; i++)
        if (list[i].running)
            return &list[i];
    return NULL;
}

/* Forward writes over all that the slot's last micro-batch had. */
transfer *relay_delays_forward(const relay *r, int slot)
{
    transfer *input = first_running(r->transfers, r->stage->in_count);
    return input ? input : first_running(slot_transfers(r, slot), transfers_of_slot(r));
}

/* Backward may write over the outputs. */
transfer *relay_delays_backward(const relay *r, int slot)
{
    return first_running(slot_transfers(r, slot), 2 * r->stage->out_count);
}

void relay_take_inputs(const relay *r, const net_frame *frame)
{
    pleat_traffic *traffic = &r->stages->fabric->traffic;
    const double start = clock_seconds(), earlier = traffic->communicating_seconds;
    const float *box = r->inbox;
    for (int i = 0; i < r->stage->in_count; i++) {
        const stage_port *port = &r->stage->ins[i];
        if (port->values > 0)
            device_copy(&r->net->setup.device, port->type, box,
                        net_input(r->net, frame, stage_first_in(r->stage) + i),
                        frame->n * port->values);
        box += inbox_floats(r, port);
    }
    if (r->stage->in_count > 0)
        traffic->communicating_seconds = earlier + clock_seconds() - start;
}

void relay_send_outputs(const relay *r, const net_frame *frame, int64_t micro_batch)
{
    transfer *sends = slot_transfers(r, frame->copy);
    for (int i = 0; i < r->stage->out_count; i++) {
        const stage_port *port = &r->stage->outs[i];
        comm_send(r->stages, net_output(r->net, frame, i), bytes_of(port, frame->n), port->peer,
                  tag_of(port, micro_batch), &sends[i]);
    }
}

void relay_expect_gradients(const relay *r, const net_frame *frame, int64_t micro_batch)
{
    transfer *receipts = slot_transfers(r, frame->copy) + r->stage->out_count;
    for (int i = 0; i < r->stage->out_count; i++) {
        const stage_port *port = &r->stage->outs[i];
        if (port->has_gradient)
            comm_receive(r->stages, net_output_gradient(r->net, frame, i), bytes_of(port, frame->n),
                         port->peer, tag_of(port, micro_batch), &receipts[i]);
    }
}

void relay_send_gradients(const relay *r, const net_frame *frame, int64_t micro_batch)
{
    transfer *sends = slot_transfers(r, frame->copy) + (int64_t)2 * r->stage->out_count;
    for (int i = 0; i < r->stage->in_count; i++) {
        const stage_port *port = &r->stage->ins[i];
        if (port->has_gradient)
            comm_send(r->stages, net_input_gradient(r->net, frame, stage_first_in(r->stage) + i),
                      bytes_of(port, frame->n), port->peer, tag_of(port, micro_batch), &sends[i]);
    }
}

void relay_finish(const relay *r)
{
    for (int i = 0; i < transfer_count(r); i++)
        comm_wait(&r->transfers[i]);
}
