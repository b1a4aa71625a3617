// Which results of a slice are written. Every tensor starts as NaN, so one that was fused away stays so.
#include "plugin/abi.h"
#include "tests/plugin/rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LENGTH = 64, ADDS = 8 };

// With x = 1, the results are 2, 6, 30 and 210.
struct chain {
    tensor *x, *a, *b, *c, *y;
};

// Only there may a result with bytes of its own be skipped.
static void allocate_for_compute(struct rig *rig) {
    allocate_all(rig);
    ggml_backend_buffer_set_usage(rig->buffer, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
}

static struct chain add_chain(struct rig *rig) {
    struct chain chain = {.x = new_row(rig, LENGTH)};
    chain.a = ggml_scale(rig->context, chain.x, 2);
    chain.b = ggml_scale(rig->context, chain.a, 3);
    chain.c = ggml_scale(rig->context, chain.b, 5);
    chain.y = ggml_scale(rig->context, chain.c, 7);
    ggml_build_forward_expand(rig->graph, chain.y);
    return chain;
}

static void run_chain(struct rig *rig, const struct chain *chain, int end, bool with_uid) {
    allocate_for_compute(rig);
    set_all(chain->x, 1);
    EXPECT(run_slice(rig, 0, end, with_uid) == GGML_STATUS_SUCCESS && holds(chain->y, 210));
}

static void private_results_are_fused_away(struct rig *rig) {
    struct chain chain = add_chain(rig);
    run_chain(rig, &chain, 4, true);
    EXPECT(holds(chain.a, NAN) && holds(chain.b, NAN) && holds(chain.c, HOST_HAS_UIDS ? NAN : 30));
}

static void results_with_bytes_of_their_own_are_written(struct rig *rig) {
    struct chain chain = add_chain(rig);
    allocate_all(rig);
    for (int whole = 0; whole < 2; whole++) {
        ggml_backend_buffer_clear(rig->buffer, 0xff);
        set_all(chain.x, 1);
        EXPECT((whole ? ggml_backend_graph_compute(rig->sinter, rig->graph) : run_all(rig)) == GGML_STATUS_SUCCESS);
        EXPECT(holds(chain.a, 2) && holds(chain.b, 6) && holds(chain.c, 30) && holds(chain.y, 210));
    }
}

static void an_allocator_without_a_scheduler_fuses(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *copy = ggml_cont(rig->context, x);
    tensor *y = ggml_scale(rig->context, ggml_cont(rig->context, copy), 3);
    ggml_set_input(x);
    ggml_set_output(x);
    ggml_build_forward_expand(rig->graph, y);
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(rig->sinter));
    EXPECT(ggml_gallocr_alloc_graph(allocator, rig->graph) && copy->data != y->data);
    ggml_backend_buffer_clear(x->buffer, 0xff);
    set_all(x, 1);
    EXPECT(ggml_backend_graph_compute(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS);
    EXPECT(holds(y, 3) && holds(copy, NAN));
    ggml_gallocr_free(allocator);
}

// As in an RPC server, the buffer is not marked, and results lie anywhere in it. Its bytes must end as on the CPU.
static void an_unmarked_buffer_ends_as_if_nothing_were_skipped(struct rig *rig) {
    enum { STEPS = 12, PLACES = 10, STRIDE = LENGTH / 2, SIZE = (PLACES + 1) * STRIDE };
    const char *setting = getenv("RANDOM_GRAPHS");
    for (long seed = 0; seed <= (setting ? strtol(setting, NULL, 10) / 4 : 0); seed++) {
        float found[2][SIZE];
        for (int side = 0; side < 2; side++) {
            rig_reset(rig);
            ggml_backend_t backend = side ? rig->cpu : rig->sinter;
            tensor *all = new_row(rig, SIZE), *results[STEPS + 1] = {new_row(rig, LENGTH)};
            rig->buffer = ggml_backend_alloc_ctx_tensors(rig->context, backend);
            set_seeded(all, 1);
            set_seeded(results[0], 2);
            uint64_t random = (uint64_t)seed;
            for (int i = 1; i <= STEPS; i++) {
                tensor *x = results[i - 1], *y = results[next_random(&random) % 4 ? 0 : next_random(&random) % i];
                char *place;
                do
                    place = (char *)all->data + next_random(&random) % PLACES * STRIDE * sizeof(float);
                while (llabs(place - (char *)x->data) == STRIDE * sizeof(float) ||
                       llabs(place - (char *)y->data) == STRIDE * sizeof(float));
                results[i] = ggml_add(rig->context, x, y);
                results[i]->buffer = rig->buffer;
                results[i]->data = place;
            }
            ggml_build_forward_expand(rig->graph, results[STEPS]);
            EXPECT(ggml_backend_graph_compute(backend, rig->graph) == GGML_STATUS_SUCCESS);
            ggml_backend_tensor_get(all, found[side], 0, sizeof found[side]);
        }
        if (!EXPECT(memcmp(found[0], found[1], sizeof found[0]) == 0))
            printf("  in graph %ld\n", seed);
    }
}

static void a_callback_may_read_the_last_sources(struct rig *rig) {
    struct chain chain = add_chain(rig);
    run_chain(rig, &chain, 4, false);
    EXPECT(holds(chain.b, NAN) && holds(chain.c, 30));
}

static void outputs_are_written(struct rig *rig) {
    struct chain chain = add_chain(rig);
    ggml_set_output(chain.a);
    run_chain(rig, &chain, 4, true);
    EXPECT(holds(chain.a, 2) && holds(chain.b, NAN));
}

static void an_output_view_keeps_its_root(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *a = ggml_scale(rig->context, x, 2);
    tensor *view = ggml_reshape_2d(rig->context, a, 8, 8), *y = ggml_scale(rig->context, view, 3);
    ggml_set_output(view);
    ggml_build_forward_expand(rig->graph, y);
    allocate_for_compute(rig);
    set_all(x, 1);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(view, 2) && holds(y, 6));
}

// The reader is in the next slice. So is its view of the result, if it has one, or else the view ends the first.
static void a_later_slice_may_read_a_result(struct rig *rig) {
    for (int views = 0; views < 3; views++) {
        rig_reset(rig);
        struct chain chain = add_chain(rig);
        ggml_set_output(chain.y);
        tensor *read = views ? ggml_view_1d(rig->context, chain.a, 8, 32) : chain.a;
        ggml_build_forward_expand(rig->graph, read);
        if (views == 2)
            ggml_build_forward_expand(rig->graph, ggml_scale(rig->context, chain.y, 1));
        int end = views == 2 ? 6 : 4;
        tensor *late = ggml_scale(rig->context, read, 11);
        ggml_build_forward_expand(rig->graph, late);
        run_chain(rig, &chain, end, true);
        EXPECT(run_slice(rig, end, ggml_graph_n_nodes(rig->graph), true) == GGML_STATUS_SUCCESS);
        EXPECT(holds(late, 22) && holds(chain.b, NAN));
    }
}

static void unread_results_and_views_are_not_dead(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *unread = ggml_scale(rig->context, x, 2), *a = ggml_scale(rig->context, x, 3);
    ggml_build_forward_expand(rig->graph, unread);
    ggml_build_forward_expand(rig->graph, ggml_reshape_2d(rig->context, a, 8, 8));
    ggml_build_forward_expand(rig->graph, ggml_scale(rig->context, a, 5));
    allocate_for_compute(rig);
    set_all(x, 1);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(unread, 2) && holds(a, 3));
}

static void without_use_counts_all_is_written(struct rig *rig) {
    struct chain chain = add_chain(rig);
    rig->graph = ggml_new_graph(rig->context);
    tensor *nodes[] = {chain.a, chain.b, chain.c, chain.y};
    for (int i = 0; i < COUNT_OF(nodes); i++)
        ggml_graph_add_node(rig->graph, nodes[i]);
    run_chain(rig, &chain, 4, true);
    EXPECT(holds(chain.a, 2) && holds(chain.b, 6) && holds(chain.c, 30));
}

static void indices_are_written(struct rig *rig) {
    tensor *x = new_row(rig, 1), *table = ggml_new_tensor_2d(rig->context, GGML_TYPE_F32, LENGTH, 4);
    tensor *ids = ggml_cast(rig->context, x, GGML_TYPE_I32), *rows = ggml_get_rows(rig->context, table, ids);
    ggml_build_forward_expand(rig->graph, rows);
    allocate_for_compute(rig);
    set_all(x, 3);
    set_all(table, 5);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(rows, 5));
    int32_t id = 0;
    ggml_backend_tensor_get(ids, &id, 0, sizeof id);
    EXPECT(id == 3);
}

static void a_graph_may_be_cut_anywhere(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *one = new_row(rig, LENGTH), *sum = x;
    for (int i = 0; i < ADDS; i++)
        sum = ggml_add(rig->context, sum, one);
    ggml_build_forward_expand(rig->graph, sum);
    allocate_for_compute(rig);
    for (int cut = 1; cut < ADDS; cut++) {
        ggml_backend_buffer_clear(rig->buffer, 0xff);
        set_all(x, 0);
        set_all(one, 1);
        EXPECT(run_slice(rig, 0, cut, true) == GGML_STATUS_SUCCESS);
        EXPECT(holds(ggml_graph_node(rig->graph, cut - 1), (float)cut));
        EXPECT(run_slice(rig, cut, ADDS, true) == GGML_STATUS_SUCCESS && holds(sum, ADDS));
    }
}

static void writes_in_place_reach_their_root(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *state = new_row(rig, LENGTH), *a = ggml_scale(rig->context, x, 2);
    tensor *clamped = ggml_clamp(rig->context, a, 0, 1.5F), *stored = ggml_cpy(rig->context, clamped, state);
    tensor *y = ggml_scale(rig->context, ggml_scale_inplace(rig->context, stored, 4), 5);
    ggml_build_forward_expand(rig->graph, y);
    allocate_for_compute(rig);
    int nodes = ggml_graph_n_nodes(rig->graph);
    for (int cut = 0; cut < nodes; cut++) {
        ggml_backend_buffer_clear(rig->buffer, 0xff);
        set_all(x, 1);
        EXPECT(run_slice(rig, 0, cut, true) == GGML_STATUS_SUCCESS);
        EXPECT(run_slice(rig, cut, nodes, true) == GGML_STATUS_SUCCESS && holds(state, 6) && holds(y, 30));
    }
}

static void tensors_may_share_only_an_address(struct rig *rig) {
    struct chain chain = add_chain(rig);
    tensor *alias = new_row(rig, LENGTH), *late = ggml_scale(rig->context, alias, 11);
    ggml_build_forward_expand(rig->graph, late);
    allocate_for_compute(rig);
    alias->data = chain.b->data;
    set_all(chain.x, 1);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(late, 66) && holds(chain.y, 210));
}

static void a_node_may_be_listed_twice(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *doubled = ggml_scale_inplace(rig->context, x, 2);
    tensor *y = ggml_scale(rig->context, doubled, 3);
    ggml_build_forward_expand(rig->graph, y);
    ggml_graph_add_node(rig->graph, doubled);
    ggml_graph_add_node(rig->graph, y);
    allocate_for_compute(rig);
    set_all(x, 1);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(x, 4) && holds(y, 12));
}

#if HOST_SINCE_0_9(6)
static void unselected_branches_do_not_run(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH);
    tensor *branches[] = {ggml_scale(rig->context, x, 2), ggml_scale(rig->context, x, 3)};
    ggml_build_forward_select(rig->graph, branches, COUNT_OF(branches), 0);
    allocate_for_compute(rig);
    set_all(x, 1);
    EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(branches[0], 2) && holds(branches[1], NAN));
}
#endif

static void the_graph_is_left_unchanged(struct rig *rig) {
    struct chain chain = add_chain(rig);
    allocate_for_compute(rig);
    tensor *tensors[] = {chain.x, chain.a, chain.b, chain.c, chain.y};
    unsigned char before[COUNT_OF(tensors)][sizeof(tensor)];
    for (int i = 0; i < COUNT_OF(tensors); i++)
        memcpy(before[i], tensors[i], sizeof(tensor));
    for (int run = 1; run <= 3; run++) {
        set_all(chain.x, (float)run);
        EXPECT(run_all(rig) == GGML_STATUS_SUCCESS && holds(chain.y, 210 * (float)run));
    }
    for (int i = 0; i < COUNT_OF(tensors); i++)
        EXPECT(memcmp(before[i], (unsigned char *)tensors[i], sizeof(tensor)) == 0);
}

// The second run has no use counts, so an import writes every result. What follows an older host's graph is no uid.
static void only_a_repeated_uid_is_not_imported(struct rig *rig) {
    struct chain chain = add_chain(rig);
    struct host_cgraph slice;
    memcpy(&slice, rig->graph, sizeof slice);
    slice.size = 0;
    slice.uid = (uint64_t)1 << 50;
    allocate_for_compute(rig);
    for (int run = 1; run <= 2; run++) {
        set_all(chain.x, (float)run);
        EXPECT(ggml_backend_graph_compute(rig->sinter, (struct ggml_cgraph *)&slice) == GGML_STATUS_SUCCESS);
        EXPECT(holds(chain.y, 210 * (float)run) && holds(chain.a, run == 1 || HOST_HAS_UIDS ? NAN : 4));
        slice.use_counts = NULL;
    }
}

// The scheduler keeps its uid through each change.
static void a_scheduled_graph_may_change_between_runs(struct rig *rig) {
    tensor *x = new_row(rig, LENGTH), *other = new_row(rig, LENGTH), *spare = new_row(rig, LENGTH);
    allocate_all(rig);
    set_all(x, 4);
    set_all(other, 7);
    set_all(spare, 9);
    tensor *view = ggml_view_1d(rig->context, x, LENGTH, 0), *y = ggml_scale(rig->context, view, 2);
    tensor *z = ggml_add(rig->context, y, other);
    ggml_build_forward_expand(rig->graph, z);
    ggml_backend_sched_t scheduler = new_scheduler(rig);
    static const float sums[] = {15, 15, 27, 13, 15, 29, 101, 101, 153};
    for (int run = 0; run < COUNT_OF(sums); run++) {
        if (run == 2)
            memcpy(y->op_params, &(float){5}, sizeof(float));
        if (run == 3)
            z->op = GGML_OP_SUB;
        if (run == 4)
            z->op = GGML_OP_ADD, memcpy(y->op_params, &(float){2}, sizeof(float));
        if (run == 5)
            other->data = spare->data, memcpy(y->op_params, &(float){5}, sizeof(float));
        if (run == 6)
            set_all(other, 81);
        if (run == 8)
            view->data = spare->data, z->src[1] = x, memcpy(y->op_params + 1, &(float){-256}, sizeof(float));
        EXPECT(ggml_backend_sched_graph_compute(scheduler, rig->graph) == GGML_STATUS_SUCCESS && holds(z, sums[run]));
    }
    ggml_backend_sched_free(scheduler);
}

// Every input is live from the start. The best of three runs is taken, as other programs may have the cores.
static double seconds_to_plan(struct rig *rig, int inputs) {
    size_t nodes = 2 * (size_t)inputs;
    double best = INFINITY;
    for (int run = 0; run < 3; run++) {
        struct ggml_context *context = ggml_init((struct ggml_init_params){
            nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(nodes, false), NULL, true});
        struct ggml_cgraph *graph = ggml_new_graph_custom(context, nodes, false);
        tensor *first = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4), *sum = first;
        for (int i = 1; i < inputs; i++) {
            sum = ggml_add(context, sum, ggml_new_tensor_1d(context, GGML_TYPE_F32, 4));
            ggml_build_forward_expand(graph, sum);
        }
        ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, rig->sinter);
        ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
        ggml_backend_buffer_clear(buffer, 0);
        set_all(first, 3);
        clock_t start = clock();
        EXPECT(ggml_backend_graph_compute(rig->sinter, graph) == GGML_STATUS_SUCCESS && holds(sum, 3));
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
        ggml_backend_buffer_free(buffer);
        ggml_free(context);
    }
    return best;
}

// Planning is the same on every device, and the others would take far longer to run so many nodes.
static void planning_grows_with_the_graph(struct rig *rig) {
    int most = strcmp(ggml_backend_name(rig->sinter), "SINTER_CPU") == 0 ? 100000 : 2000;
    double few = seconds_to_plan(rig, most / 10), many = seconds_to_plan(rig, most);
    if (!EXPECT(many < 40 * few))
        printf("  %.3f s for %d inputs, and %.3f s for a tenth of them\n", many, most, few);
}

static void a_scheduled_graph_may_be_built_again(struct rig *rig) {
    struct chain chain = add_chain(rig);
    tensor *other = ggml_scale(rig->context, chain.x, 11);
    allocate_for_compute(rig);
    set_all(chain.x, 1);
    ggml_backend_sched_t scheduler = new_scheduler(rig);
    EXPECT(ggml_backend_sched_reserve(scheduler, rig->graph));
    EXPECT(ggml_backend_graph_compute(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS && holds(chain.y, 210));
    ggml_graph_clear(rig->graph);
    ggml_build_forward_expand(rig->graph, other);
    EXPECT(ggml_backend_graph_compute(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS && holds(other, 11));
    ggml_backend_sched_free(scheduler);
}

static bool ran_whole(struct rig *rig) {
    return ggml_backend_graph_compute(rig->sinter, rig->graph) == GGML_STATUS_SUCCESS;
}

// Each change leaves the list of nodes as it was.
static void a_whole_graph_may_change_between_runs(struct rig *rig) {
    struct chain chain = add_chain(rig);
    tensor *other = ggml_dup_tensor(rig->context, chain.x);
    allocate_for_compute(rig);
    set_all(chain.x, 1);
    set_all(other, 2);
    for (int run = 0; run < 2; run++)
        EXPECT(ran_whole(rig) && holds(chain.y, 210) && holds(chain.a, NAN));
    ggml_set_output(chain.a);
    EXPECT(ran_whole(rig) && holds(chain.a, 2));
    memcpy(chain.a->op_params, &(float){4}, sizeof(float));
    EXPECT(ran_whole(rig) && holds(chain.y, 420));
    chain.x->data = other->data;
    EXPECT(ran_whole(rig) && holds(chain.y, 840));
}

static void an_accepted_op_may_change(struct rig *rig) {
    tensor *x = new_row(rig, 8), *y = ggml_scale(rig->context, x, 2);
    EXPECT(ggml_backend_supports_op(rig->sinter, y) && ggml_backend_supports_op(rig->sinter, y));
    y->op_params[5] = 1;
    EXPECT(!ggml_backend_supports_op(rig->sinter, y));
    y->op_params[5] = 0;
    x->type = GGML_TYPE_F64;
    EXPECT(!ggml_backend_supports_op(rig->sinter, y));
}

enum { HEAD = 64, HEADS = 2, WIDTH = HEAD * HEADS, TOKENS = 3, MASK_ROWS = 64, CELLS = 600 };

struct step {
    int first_cell, keys;
    bool keeps_mask;
};

// Appends to the cache as whisper.cpp does. Each query sees another third of the earlier cells, and its own.
static void attend_to_cache(ggml_backend_t backend, tensor *cache, struct step step, float *result) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_cgraph *graph = ggml_new_graph(context);
    tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, TOKENS), *rows = ggml_scale(context, x, 2);
    tensor *mask = ggml_new_tensor_2d(context, GGML_TYPE_F32, step.keys, MASK_ROWS);
    tensor *cast = ggml_cast(context, mask, GGML_TYPE_F16);
    tensor *cells = ggml_view_1d(context, cache, ggml_nelements(x), cache->nb[1] * (size_t)step.first_cell);
    tensor *keys = ggml_view_3d(context, cache, HEAD, step.keys, HEADS, cache->nb[1], cache->nb[0] * HEAD, 0);
    tensor *q = ggml_permute(context, ggml_reshape_3d(context, x, HEAD, HEADS, TOKENS), 0, 2, 1, 3);
    tensor *y = ggml_scale(context, ggml_flash_attn_ext(context, q, keys, keys, cast, 0.25F, 0, 0), 3);
    if (step.keeps_mask)
        ggml_set_output(cast);
    ggml_build_forward_expand(graph, ggml_cpy(context, rows, cells));
    ggml_build_forward_expand(graph, y);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    static float bias[MASK_ROWS * CELLS];
    for (int i = 0; i < MASK_ROWS * step.keys; i++)
        bias[i] = i % step.keys % 3 == i / step.keys % 3 || i % step.keys == step.first_cell + i / step.keys
                      ? 0.5F
                      : -INFINITY;
    ggml_backend_tensor_set(mask, bias, 0, ggml_nbytes(mask));
    set_seeded(x, (uint64_t)step.keys);
    EXPECT(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(y, result, 0, ggml_nbytes(y));
    ggml_fp16_t first = ggml_fp32_to_fp16(0.5F);
    if (step.keeps_mask)
        ggml_backend_tensor_get(cast, &first, 0, sizeof first);
    EXPECT(ggml_fp16_to_fp32(first) == 0.5F);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
}

// The last step's keys are too near the cache's end to be padded.
static void a_cache_may_grow_by_copies(struct rig *rig) {
    static const struct step steps[] = {{0, 3, false},     {3, 6, false},     {1, 6, false},    {6, 9, true},
                                        {253, 256, false}, {256, 259, false}, {590, 593, false}};
    static float found[WIDTH * TOKENS], expected[WIDTH * TOKENS];
    struct ggml_context *context = ggml_init((struct ggml_init_params){ggml_tensor_overhead(), NULL, true});
    tensor *cache = ggml_new_tensor_2d(rig->context, GGML_TYPE_F16, WIDTH, CELLS),
           *hosts = ggml_dup_tensor(context, cache);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, rig->cpu);
    allocate_all(rig);
    set_seeded(hosts, 1);
    for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
        // The cells that no step has reached hold NaN.
        size_t start = cache->nb[1] * (size_t)(step == steps ? 0 : step[-1].keys),
               end = cache->nb[1] * (size_t)step->keys;
        ggml_backend_tensor_set(cache, (char *)hosts->data + start, start, end - start);
        attend_to_cache(rig->sinter, cache, *step, found);
        attend_to_cache(rig->cpu, hosts, *step, expected);
        EXPECT(error_of(found, expected, COUNT_OF(found)) < 5e-4);
    }
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
}

const struct test slice_tests[] = {
    {"private results are fused away", private_results_are_fused_away},
    {"results with bytes of their own are written", results_with_bytes_of_their_own_are_written},
    {"an allocator without a scheduler fuses", an_allocator_without_a_scheduler_fuses},
    {"an unmarked buffer ends as if nothing were skipped", an_unmarked_buffer_ends_as_if_nothing_were_skipped},
    {"a callback may read the last node's sources", a_callback_may_read_the_last_sources},
    {"outputs are written", outputs_are_written},
    {"an output view keeps its root", an_output_view_keeps_its_root},
    {"a later slice may read a result", a_later_slice_may_read_a_result},
    {"unread results and views are not dead", unread_results_and_views_are_not_dead},
    {"without use counts, all is written", without_use_counts_all_is_written},
    {"indices are written", indices_are_written},
    {"a graph may be cut anywhere", a_graph_may_be_cut_anywhere},
    {"writes in place reach their root", writes_in_place_reach_their_root},
    {"tensors may share only an address", tensors_may_share_only_an_address},
    {"a node may be listed twice", a_node_may_be_listed_twice},
#if HOST_SINCE_0_9(6)
    {"unselected branches do not run", unselected_branches_do_not_run},
#endif
    {"the host's graph is left unchanged", the_graph_is_left_unchanged},
    {"only a repeated uid is not imported", only_a_repeated_uid_is_not_imported},
    {"a scheduled graph may change between runs", a_scheduled_graph_may_change_between_runs},
    {"planning grows with the graph", planning_grows_with_the_graph},
    {"a scheduled graph may be built again", a_scheduled_graph_may_be_built_again},
    {"a whole graph may change between runs", a_whole_graph_may_change_between_runs},
    {"an accepted op may change", an_accepted_op_may_change},
    {"a cache may grow by copies", a_cache_may_grow_by_copies},
    {0},
};
