#include "harness/trial.h"

#include "harness/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

sinter_status trial_open(struct trial *trial, sinter_device *device, const struct scene *scene,
                         enum placement placement, int copies) {
    *trial = (struct trial){.device = device, .scene = scene, .copies = copies};
    TRY(homes_choose(scene, placement, &trial->homes));
    for (int pool = 0; pool < POOL_COUNT; pool++) {
        TRY(buffer_new(device, copies * trial->homes.pool_bytes[pool], &trial->pools[pool]));
        trial->pools[pool]->transient = pool == POOL_TRANSIENT;
    }
    for (int copy = 0; copy < copies; copy++)
        TRY(homes_apply(scene, &trial->homes, trial->pools, copy, &trial->graph));
    return SINTER_OK;
}

void trial_close(struct trial *trial) {
    for (int pool = 0; pool < POOL_COUNT; pool++)
        if (trial->pools[pool])
            buffer_free(trial->pools[pool]);
    graph_free(&trial->graph);
    free(trial->homes.of);
}

static sinter_status write_leaf(const struct trial *trial, const struct truth *truth, int index) {
    const struct node *leaf = &trial->graph.nodes[index];
    return buffer_write(leaf->buffer, leaf->home, truth->before[index % trial->scene->graph.count],
                        layout_span(&leaf->layout));
}

sinter_status trial_load(struct trial *trial, const struct truth *truth) {
    for (int pool = 0; pool < POOL_COUNT; pool++)
        TRY(buffer_fill(trial->pools[pool], 0, POISON, trial->copies * trial->homes.pool_bytes[pool]));
    for (int i = 0; i < trial->graph.count; i++)
        if (trial->graph.nodes[i].op == OP_NONE)
            TRY(write_leaf(trial, truth, i));
    return SINTER_OK;
}

// True if a later result has taken some of the root's bytes.
static bool is_overwritten(const struct trial *trial, int root) {
    for (int i = root + 1; i < trial->graph.count; i++)
        if (trial->graph.nodes[i].op != OP_NONE && homes_overlap(&trial->homes.of[root], &trial->homes.of[i]))
            return true;
    return false;
}

// Undoes a run. The other leaves are left alone, so that packed weights stay packed.
static sinter_status reload(const struct trial *trial, const struct truth *truth) {
    const struct graph *graph = &trial->graph;
    for (int i = 0; i < graph->count; i++)
        if (graph->nodes[i].op != OP_NONE && graph->nodes[i].buffer)
            TRY(buffer_fill(graph->nodes[i].buffer, graph->nodes[i].home, POISON, trial->homes.of[i].bytes));
    for (int i = 0; i < graph->count; i++)
        if (graph->nodes[i].op == OP_NONE && (root_is_written(graph, i) || is_overwritten(trial, i)))
            TRY(write_leaf(trial, truth, i));
    return SINTER_OK;
}

// Reads the roots that the graph writes, or else those that it must leave. Judges them unless `worst` is NULL.
static sinter_status read_roots(const struct trial *trial, const struct truth *truth, bool written, struct hash *bits,
                                double *worst) {
    for (int i = 0; i < trial->graph.count; i++) {
        const struct node *root = &trial->graph.nodes[i];
        if (root->root != i || !root->kept || root_is_written(&trial->graph, i) != written ||
            (root->op == OP_NONE && is_overwritten(trial, i)))
            continue;
        int64_t size = trial->homes.of[i].bytes;
        uint8_t *bytes = allocate(1, (size_t)size);
        sinter_status status = bytes ? buffer_read(root->buffer, root->home, bytes, size) : SINTER_NO_MEMORY;
        if (status == SINTER_OK && bits)
            hash_bytes(bits, bytes, (size_t)size);
        if (status == SINTER_OK && worst)
            status = truth_judge(truth, i, bytes, worst);
        free(bytes);
        TRY(status);
    }
    return SINTER_OK;
}

// Checks the poison from `start` up to the next home. `after` is the root that ends there, or NO_NODE.
static sinter_status check_guard(const struct trial *trial, int pool, int64_t start, int after) {
    uint8_t bytes[8192];
    struct home guard = {pool, start, min64(sizeof bytes, trial->homes.pool_bytes[pool] - start)};
    for (int i = 0; i < trial->graph.count; i++)
        if (homes_overlap(&guard, &trial->homes.of[i]))
            guard.bytes = max64(0, trial->homes.of[i].offset - start);
    TRY(buffer_read(trial->pools[pool], start, bytes, guard.bytes));
    for (int64_t i = 0; i < guard.bytes; i++)
        if (bytes[i] != POISON)
            return after == NO_NODE
                       ? FAIL(SINTER_INVALID, "the guard before the first tensor was written")
                       : blame_node(&trial->graph, after, "guard byte %" PRId64 " after it was written", i);
    return SINTER_OK;
}

static sinter_status check_guards(const struct trial *trial) {
    for (int pool = 0; pool < POOL_COUNT; pool++)
        TRY(check_guard(trial, pool, 0, NO_NODE));
    for (int i = 0; i < trial->graph.count; i++) {
        const struct home *home = &trial->homes.of[i];
        if (home->pool != NO_POOL)
            TRY(check_guard(trial, home->pool, home->offset + home->bytes, i));
    }
    return SINTER_OK;
}

static struct hash hash_nodes(const struct graph *graph) {
    struct hash hash = {0};
    hash_bytes(&hash, graph->nodes, (size_t)graph->count * sizeof *graph->nodes);
    return hash;
}

static sinter_status run_and_check(struct trial *trial, const struct truth *truth, bool fusion, double *worst) {
    struct hash first = {0}, nodes = hash_nodes(&trial->graph);
    TRY(trial_load(trial, truth));
    TRY(device_compute(trial->device, &trial->graph, 0, fusion));
    TRY(read_roots(trial, truth, true, &first, worst));
    int64_t plans = trial->device->counters.plans;
    for (int run = 2; run <= trial->scene->runs; run++) {
        struct hash again = {0};
        TRY(reload(trial, truth));
        TRY(device_compute(trial->device, &trial->graph, 0, fusion));
        TRY(read_roots(trial, truth, true, &again, NULL));
        if (!hash_equal(first, again)) {
            bool right = read_roots(trial, truth, true, NULL, worst) == SINTER_OK;
            return FAIL(SINTER_INVALID, "run %d differs from the first: %s", run,
                        right ? "both are within the limit" : sinter_last_error());
        }
    }
    if (trial->device->counters.plans != plans)
        return FAIL(SINTER_INVALID, "a repeated graph was planned again");
    if (!hash_equal(nodes, hash_nodes(&trial->graph)))
        return FAIL(SINTER_INVALID, "the caller's graph was changed");
    TRY(read_roots(trial, truth, false, NULL, worst));
    return check_guards(trial);
}

sinter_status check_on_device(sinter_device *device, const struct scene *scene, const struct truth *truth,
                              enum placement placement, bool fusion, double *worst_error) {
    struct trial trial;
    struct truth tightened = *truth;
    tightened.limits = allocate((size_t)scene->graph.count, sizeof *tightened.limits);
    if (!tightened.limits)
        return SINTER_NO_MEMORY;
    sinter_status status = trial_open(&trial, device, scene, placement, 1);
    if (status == SINTER_OK)
        status = find_limits(&tightened, truth->for_any_device ? NULL : device);
    if (status == SINTER_OK)
        status = run_and_check(&trial, &tightened, fusion, worst_error);
    trial_close(&trial);
    free(tightened.limits);
    if (status != SINTER_OK)
        set_message("%s%s: %s", fusion ? "fused" : "unfused", placement == PLACE_RECYCLED ? ", recycled memory" : "",
                    sinter_last_error());
    return status;
}

bool scene_fits(const struct scene *scene, sinter_device *device) {
    struct homes homes;
    bool placed = homes_choose(scene, PLACE_APART, &homes) == SINTER_OK;
    free(homes.of);
    size_t host_free, device_free, total;
    os_memory(&host_free, &total);
    device_memory(device, &device_free, &total);
    int64_t on_device = homes.pool_bytes[POOL_LASTING];
    int64_t on_host = truth_bytes(scene) + (device->info.shares_host_memory ? on_device : 0);
    set_message("it needs %" PRId64 " MiB in one buffer, and %" PRId64 " MiB on the host", on_device >> 20,
                on_host >> 20);
    return !placed ||
           (on_device <= min64(device->max_buffer_size, (int64_t)device_free) && on_host <= (int64_t)host_free);
}

static const char *refusal_of(const struct schedule *schedule, const char *name) {
    for (int i = 0; i < schedule->graph.count; i++)
        if (schedule->refusals[i] && strcmp(schedule->graph.nodes[i].name, name) == 0)
            return schedule->refusals[i];
    return NULL;
}

static sinter_status check_schedule(const struct scene *scene, const struct schedule *schedule) {
    for (const struct note *note = scene->notes; note < scene->notes + scene->note_count; note++) {
        const char *refusal =
            note->kind == NOTE_REFUSAL ? refusal_of(schedule, scene->graph.nodes[note->node].name) : NULL;
        if (note->kind == NOTE_REFUSAL && !(refusal && strstr(refusal, note->reason)))
            return blame_node(&scene->graph, note->node, "expected a refusal with \"%s\", but got: %s", note->reason,
                              refusal ? refusal : "none");
    }
    if (schedule->count >= scene->fewest_groups && schedule->count <= scene->most_groups)
        return SINTER_OK;
    struct text groups = {0};
    text_clear(&groups);
    for (int i = 0; i < schedule->count; i++) {
        text_add(&groups, "; ");
        group_describe(&schedule->groups[i], &schedule->graph, &groups);
    }
    set_message("expected %s%d groups, but got %d%s", scene->fewest_groups < scene->most_groups ? "at most " : "",
                scene->most_groups, schedule->count, groups.failed ? "" : groups.data);
    text_free(&groups);
    return SINTER_INVALID;
}

sinter_status check_fusion(const struct scene *scene, int *groups) {
    struct fused_scene fused;
    sinter_status status = fuse_scene(&fused, scene, PLACE_APART, true);
    if (status == SINTER_OK)
        status = check_schedule(scene, &fused.schedule);
    *groups = fused.schedule.count;
    schedule_free(&fused.schedule);
    return status;
}
