/* Pipeline parallelism, which pleat models and does not run. Each rank has a run of layers, and all
 * micro-batches go forward and then backward. */
#include <math.h>

#include "planner/planner.h"

static double layer_seconds(const node_price *c)
{
    return c->seconds[FORWARD] + c->seconds[BACKWARD];
}

static bool is_product(const pleat_planner *p, int number)
{
    return p->layers[number - p->graph.input_count]->flops > 0;
}

/* Marks the layers that begin stages of at most `limit` seconds, or shorter ones where ranks would
 * be left over. A stage begins with a product. Returns how many stages that makes. */
static int cut_stages(const pleat_planner *p, int stages, int products, double limit, bool *begins)
{
    const graph *g = &p->graph;
    int made = 0;
    double filled = 0;
    for (int i = g->input_count; i < g->count; i++) {
        begins[i] = false;
        if (!is_product(p, i))
            continue;
        double seconds = layer_seconds(&p->price.nodes[i]);
        for (int next = i + 1; next < g->count && !is_product(p, next); next++)
            seconds += layer_seconds(&p->price.nodes[next]);
        begins[i] = made > 0 && (filled + seconds > limit || made + products <= stages);
        made += begins[i] || made == 0;
        filled = begins[i] ? seconds : filled + seconds;
        products--;
    }
    return made;
}

/* Values of one image that are made before layer `first`, and used from there on. */
static double crossing_values(const graph *g, int first)
{
    bool crosses[MAX_NODES] = {false};
    double values = 0;
    for (const node *n = g->nodes + first; n < g->nodes + g->count; n++) {
        for (const int *source = n->inputs; source < n->inputs + n->input_count; source++) {
            if (*source < first && !crosses[*source])
                values += (double)shape_values(g->nodes[*source].shape);
            crosses[*source] = true;
        }
    }
    return values;
}

pleat_status estimate_pipeline(pleat_planner *p, int stages, pleat_step_estimate *e,
                               pleat_error *error)
{
    const graph *g = &p->graph;
    int products = 0;
    for (int i = g->input_count; i < g->count; i++)
        products += is_product(p, i);
    if (stages > products)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%d stages need as many convolutions or dense layers, and the model has %d",
                    stages, products);
    const int64_t batch = p->options.batch, usual = stages > 1 ? 4 * stages : 1;
    const int64_t images =
        ceil_div(batch, p->options.micro_batches ? p->options.micro_batches : usual);
    const double rounds = (double)ceil_div(batch, images);
    TRY(price_layers(p, (rank_split){1, 1, 1, 1}, images, DETAILED, error));

    bool begins[MAX_NODES + 1] = {false};
    double low = 0, high = 2 * (phase_seconds(p, FORWARD) + phase_seconds(p, BACKWARD));
    for (int i = 0; i < 30; i++) {
        const double middle = (low + high) / 2;
        *(cut_stages(p, stages, products, middle, begins) > stages ? &low : &high) = middle;
    }
    cut_stages(p, stages, products, high, begins);
    begins[g->count] = true;

    /* The slowest stage and the widest cut set the beat, and the first micro-batch needs a beat for
     * each stage. */
    *e = (pleat_step_estimate){.parallel = "pipeline"};
    const double beats = rounds + stages - 1, value_bytes = (double)p->options.activation_bytes;
    double seconds = 0, update = 0, memory = 0, widest = 0;
    for (int i = 0; i < g->count; i++) {
        node_price *c = &p->price.nodes[i];
        const double crossing = begins[i] ? 2 * value_bytes * crossing_values(g, i) : 0;
        widest = fmax(widest, crossing);
        p->links[i].bytes_sent = crossing * (double)batch;
        c->activation_bytes *= rounds;
        seconds += layer_seconds(c);
        update += c->seconds[UPDATE];
        memory += c->parameter_bytes + c->activation_bytes;
        e->compute_seconds = fmax(e->compute_seconds, beats * seconds + update);
        e->memory = fmax(e->memory, memory);
        if (begins[i + 1])
            seconds = update = memory = 0;
    }
    const link_time exchanged = link_time_of(p, stages, stages, beats * widest * (double)images,
                                             stages > 1 ? 2 * beats : 0);
    e->exchange_seconds = fmax(exchanged.latency + exchanged.wire, exchanged.host);
    finish_estimate(p, exchanged, e);
    return PLEAT_OK;
}
