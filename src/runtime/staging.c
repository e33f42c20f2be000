#include "runtime/staging.h"

/* A smaller copy would not reach the speed of the bus. */
#define LEAST_PIECE_FLOATS (128 * KIB)

pleat_status staging_create(const compute_device *device, buckets *b, staging *made,
                            pleat_error *error)
{
    *made = (staging){.device = *device, .buckets = b};
    if (b->count > 0)
        made->floats = (range){b->items[b->count - 1].floats.first, b->items[0].floats.end};
    return device_mirror_on_host(device, NULL, made->floats.end, "summing the gradients",
                                 &made->host, error);
}

void staging_free(staging *s)
{
    for (int i = 0; i < MAX_PIECES; i++)
        device_free_event(&s->device, &s->pieces[i].arrival);
    device_free_mirror(&s->device, s->host);
    *s = (staging){0};
}

void staging_begin(staging *s, float *gradient)
{
    s->gradient = gradient;
    s->fetched = s->arrived = 0;
    buckets_begin(s->buckets, s->host ? s->host : gradient);
}

static void fetch(staging *s, int64_t first, int64_t least)
{
    const int64_t end = s->fetched > 0 ? s->pieces[s->fetched - 1].first : s->floats.end;
    if (end - first < least)
        return;
    s->pieces[s->fetched].first = first;
    device_fetch(&s->device, s->host + first, s->gradient + first, end - first,
                 &s->pieces[s->fetched++].arrival);
}

static void hand_over(staging *s)
{
    while (s->arrived < s->fetched &&
           device_has_reached(&s->device, &s->pieces[s->arrived].arrival))
        buckets_settle(s->buckets, s->pieces[s->arrived++].first);
    comm_poll(s->buckets->data.fabric);
}

void staging_settle(void *user, int64_t offset)
{
    staging *s = user;
    if (!s->host) {
        buckets_settle(s->buckets, offset);
        return;
    }
    fetch(s, max64(offset, s->floats.first),
          max64(LEAST_PIECE_FLOATS, ceil_div(range_size(s->floats), MAX_PIECES - 1)));
    hand_over(s);
}

void staging_finish(staging *s)
{
    if (!s->host) {
        buckets_finish(s->buckets);
        return;
    }
    fetch(s, s->floats.first, 1);
    /* MPI moves nothing by itself, so the host sleeps only while no bucket is on its way. */
    while (s->arrived < s->fetched) {
        if (!s->buckets->data.fabric->active)
            device_wait(&s->device, &s->pieces[s->arrived].arrival, NULL);
        hand_over(s);
    }
    buckets_finish(s->buckets);
    device_send(&s->device, s->gradient + s->floats.first, s->host + s->floats.first,
                range_size(s->floats), SEND_IN_ORDER);
}
