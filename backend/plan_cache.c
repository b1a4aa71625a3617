#include "backend/plan_cache.h"

#include "backend/failure.h"
#include "backend/plan.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PLANNED_GROUPS = 16384, KEY_BYTES = offsetof(struct node, name) };

struct cached_plan {
    uint64_t uid, digest;
    bool fusion; // as asked for
    int node_count;
    char *key; // each node, without its name
    struct plan *plan;
};

// Rules out most plans without a look at their keys.
static uint64_t digest_of(const struct graph *graph) {
    struct hash hash = {0};
    if (graph->count)
        hash_bytes(&hash, &graph->nodes[graph->count - 1], KEY_BYTES);
    return hash.low;
}

static bool has_key(const struct cached_plan *entry, const struct graph *graph) {
    bool same = entry->node_count == graph->count;
    for (int i = 0; same && i < graph->count; i++)
        same = memcmp(entry->key + (size_t)i * KEY_BYTES, &graph->nodes[i], KEY_BYTES) == 0;
    return same;
}

struct plan *plans_find(sinter_device *device, const struct graph *graph, uint64_t uid, bool fusion) {
    uint64_t digest = digest_of(graph);
    for (int i = device->plan_count - 1; i >= 0; i--) {
        struct cached_plan *entry = &device->plans[i];
        if (entry->digest == digest && entry->fusion == fusion && has_key(entry, graph)) {
            entry->uid = uid;
            return entry->plan;
        }
    }
    return NULL;
}

struct plan *plans_find_uid(const sinter_device *device, uint64_t uid, bool fusion) {
    for (int i = 0; uid && i < device->plan_count; i++)
        if (device->plans[i].uid == uid && device->plans[i].fusion == fusion)
            return device->plans[i].plan;
    return NULL;
}

static void remove_plan(sinter_device *device, int index) {
    plan_free(device, device->plans[index].plan);
    free(device->plans[index].key);
    device->plans[index] = device->plans[--device->plan_count];
}

static void evict_for(sinter_device *device, const struct plan *newcomer) {
    while (device->plan_count) {
        int oldest = 0;
        int64_t groups = newcomer->schedule.count;
        for (int i = 0; i < device->plan_count; i++) {
            groups += device->plans[i].plan->schedule.count;
            oldest = device->plans[i].plan->last_use < device->plans[oldest].plan->last_use ? i : oldest;
        }
        if (device->plan_count < MAX_PLANS && groups <= MAX_PLANNED_GROUPS)
            return;
        remove_plan(device, oldest);
    }
}

sinter_status plans_add(sinter_device *device, struct plan *plan, const struct graph *graph, uint64_t uid,
                        bool fusion) {
    evict_for(device, plan);
    char *key = allocate((size_t)graph->count, KEY_BYTES);
    if (!key ||
        reserve(&device->plans, &device->plan_capacity, device->plan_count, sizeof *device->plans) != SINTER_OK) {
        free(key);
        plan_free(device, plan);
        return SINTER_NO_MEMORY;
    }
    for (int i = 0; i < graph->count; i++)
        memcpy(key + (size_t)i * KEY_BYTES, &graph->nodes[i], KEY_BYTES);
    device->plans[device->plan_count++] = (struct cached_plan){uid, digest_of(graph), fusion, graph->count, key, plan};
    return SINTER_OK;
}

static bool plan_uses(const struct plan *plan, const struct buffer *buffer) {
    for (int i = plan->buffer_count - 1; i >= 0; i--)
        if (plan->buffers[i] == buffer)
            return true;
    return false;
}

void plans_drop(sinter_device *device, const struct buffer *buffer) {
    device->plan_drops++;
    for (int i = device->plan_count - 1; i >= 0; i--)
        if (!buffer || plan_uses(device->plans[i].plan, buffer))
            remove_plan(device, i);
}

void plans_unbind(sinter_device *device, const struct buffer *buffer) {
    device->plan_drops++;
    for (struct cached_plan *entry = device->plans; entry < device->plans + device->plan_count; entry++) {
        struct plan *plan = entry->plan;
        if (!plan_uses(plan, buffer))
            continue;
        wait_for_idle(device);
        if (plan->recording)
            device->driver->discard(device, plan->recording);
        plan->recording = NULL;
        plan->runs = 0;
    }
}

bool plans_park(sinter_device *device, const struct buffer *buffer) {
    bool used = false;
    device->plan_drops++;
    for (struct cached_plan *entry = device->plans; entry < device->plans + device->plan_count; entry++) {
        if (plan_uses(entry->plan, buffer)) {
            used = true;
            entry->uid = 0;
        }
    }
    return used;
}
