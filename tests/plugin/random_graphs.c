// Seeded graphs through the host's scheduler, whose allocator recycles addresses as if nodes ran singly.
// Some nodes go to the host's CPU, or are watched by a callback, which cuts the graph into slices.
// RANDOM_GRAPHS sets how many; each new group costs a compile on a GPU.
#include "tests/plugin/rig.h"

#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 32, INPUTS = 2, STEPS = 24, RESULTS = 4, MAX_ROWS = 4, MAX_VALUES = WIDTH * MAX_ROWS, RUNS = 2 };
static const double BLOCK_LIMIT = 5e-3;

struct sample {
    uint64_t random;
    tensor *pool[INPUTS + STEPS], *weights[2], *gain, *results[RESULTS];
    int count;
    tensor *watched;
    float seen[RUNS][RESULTS + 1][MAX_VALUES];
    int run;
};

static int below(struct sample *sample, int limit) {
    return (int)(next_random(&sample->random) % (uint32_t)limit);
}

// Mostly the latest, so that chains form.
static tensor *pick(struct sample *sample) {
    return sample->pool[below(sample, 3) ? sample->count - 1 : below(sample, sample->count)];
}

// These two are spelled as stable-diffusion.cpp spells them, which is what the rewrites look for.
static tensor *attend(struct ggml_context *context, tensor *x, tensor *y, float factor) {
    int64_t rows = x->ne[1];
    tensor *q = ggml_cont(context, ggml_permute(context, ggml_reshape_3d(context, x, WIDTH / 4, 4, rows), 0, 2, 1, 3));
    tensor *heads = ggml_reshape_3d(context, ggml_tanh(context, y), WIDTH / 4, 4, rows);
    tensor *scores = ggml_mul_mat(context, ggml_cont(context, ggml_permute(context, heads, 0, 2, 1, 3)), q);
    scores = ggml_soft_max_inplace(context, ggml_scale_inplace(context, scores, factor));
    tensor *mixed = ggml_mul_mat(context, ggml_cont(context, ggml_permute(context, heads, 1, 2, 0, 3)), scores);
    return ggml_cont_2d(context, ggml_permute(context, mixed, 0, 2, 1, 3), WIDTH, rows);
}

static tensor *convolve(struct ggml_context *context, tensor *x, tensor *weights) {
    tensor *kernel = ggml_cast(context, ggml_view_4d(context, weights, 3, 3, 2, 2, 12, 36, 72, 0), GGML_TYPE_F16);
    tensor *image = ggml_reshape_3d(context, x, 4, WIDTH / 8 * x->ne[1], 2);
    return ggml_reshape(context, ggml_tanh(context, ggml_conv_2d(context, kernel, image, 1, 1, 1, 1, 1, 1)), x);
}

// A new factor at each step keeps a value from cancelling itself, which would leave only rounding to compare.
static tensor *random_step(struct ggml_context *context, struct sample *sample) {
    tensor *x = pick(sample), *y = sample->pool[below(sample, sample->count)];
    int64_t rows = x->ne[1];
    float factor = 0.3F + (float)below(sample, 4096) / 8192;
    tensor *half = ggml_view_2d(context, y, WIDTH / 2, rows, y->nb[1], 0);
    switch (below(sample, 16)) {
    case 0:
        return ggml_add(context, x, y);
    case 1:
        return ggml_sub(context, ggml_scale(context, y, factor), ggml_scale(context, x, factor + 0.9F));
    case 2:
        return ggml_mul(context, ggml_tanh(context, x), y);
    case 3:
        return ggml_mul(context, ggml_rms_norm(context, x, 0.01F), sample->gain);
    case 4:
        return ggml_scale(context, ggml_mul_mat(context, sample->weights[below(sample, 2)], x), 0.25F);
    case 5:
        y = ggml_mul_mat(context, sample->weights[0], x);
        return ggml_tanh(context, ggml_swiglu_split(context, y, ggml_mul_mat(context, sample->weights[1], x)));
    case 6:
        return clamp_in_place(context, ggml_scale(context, x, 1.9F), -1.3F, 1.1F);
    case 7:
        return ggml_add_inplace(context, ggml_scale(context, x, -factor), y);
    case 8:
        x = ggml_transpose(context, ggml_reshape_2d(context, x, 4, WIDTH / 4 * rows));
        return ggml_cont_2d(context, x, WIDTH, rows);
    case 9:
        return ggml_add(context, y, ggml_view_1d(context, x, WIDTH / 2, WIDTH / 2 * sizeof(float)));
    case 10:
        return attend(context, x, y, factor);
    case 11:
        return convolve(context, x, sample->weights[0]);
    case 12:
        return ggml_acc(context, x, half, x->nb[1], x->nb[2], x->nb[3], 20);
    case 13:
        return ggml_set_2d_inplace(context, ggml_scale(context, x, factor), half, x->nb[1], 8);
    case 14:
        return ggml_concat(context, ggml_cont(context, ggml_view_2d(context, x, WIDTH / 2, rows, x->nb[1], 4)), half,
                           0);
    default:
        return ggml_cpy(context, x, ggml_scale(context, y, 3));
    }
}

static void build(struct rig *rig, struct sample *sample, ggml_backend_t backend) {
    int rows = below(sample, 2) ? 1 : MAX_ROWS;
    for (int i = 0; i < COUNT_OF(sample->weights); i++)
        sample->weights[i] = ggml_new_tensor_2d(rig->context, GGML_TYPE_F32, WIDTH, WIDTH);
    sample->gain = new_row(rig, WIDTH);
    rig->buffer = ggml_backend_alloc_ctx_tensors(rig->context, backend);
    ggml_backend_buffer_set_usage(rig->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    set_seeded(sample->weights[0], 1);
    set_seeded(sample->weights[1], 2);
    set_seeded(sample->gain, 3);
    for (; sample->count < INPUTS; sample->count++) {
        sample->pool[sample->count] = ggml_new_tensor_2d(rig->context, GGML_TYPE_F32, WIDTH, rows);
        ggml_set_input(sample->pool[sample->count]);
    }
    for (; sample->count < INPUTS + STEPS; sample->count++)
        sample->pool[sample->count] = random_step(rig->context, sample);
    for (int i = 0; i < RESULTS; i++) {
        sample->results[i] = sample->pool[i == RESULTS - 1 ? sample->count - 1 : INPUTS + below(sample, STEPS)];
        ggml_set_output(sample->results[i]);
        ggml_set_output(sample->results[i]->view_src ? sample->results[i]->view_src : sample->results[i]);
        ggml_build_forward_expand(rig->graph, sample->results[i]);
    }
    sample->watched = below(sample, 4) ? NULL : sample->pool[INPUTS + below(sample, STEPS)];
}

static bool watch(tensor *x, bool asking, void *context) {
    struct sample *sample = context;
    if (!asking && x == sample->watched)
        ggml_backend_tensor_get(x, sample->seen[sample->run][RESULTS], 0, ggml_nbytes(x));
    return !asking || x == sample->watched;
}

static bool is_view(const tensor *x) {
    return x->op == GGML_OP_VIEW || x->op == GGML_OP_RESHAPE || x->op == GGML_OP_PERMUTE || x->op == GGML_OP_TRANSPOSE;
}

// The scheduler would copy such a view for the CPU before the CPU had written it, which in_place.c tests.
static bool reads_view_of_parted_op(struct rig *rig, ggml_backend_sched_t scheduler, tensor *node) {
    for (int s = 0; s < GGML_MAX_SRC; s++) {
        tensor *x = node->src[s];
        while (x && is_view(x))
            x = x->src[0];
        if (x != node->src[s] && x->view_src && ggml_backend_sched_get_tensor_backend(scheduler, x) == rig->cpu &&
            ggml_backend_sched_get_tensor_backend(scheduler, x->view_src) == rig->sinter)
            return true;
    }
    return false;
}

// In half of the graphs, a node that writes in place may be parted from its root.
static void send_some_to_the_cpu(struct rig *rig, struct sample *sample, ggml_backend_sched_t scheduler) {
    int share = below(sample, 3), parts = below(sample, 2);
    for (int i = 0; i < ggml_graph_n_nodes(rig->graph); i++) {
        tensor *node = ggml_graph_node(rig->graph, i);
        bool leaves = below(sample, parts ? 6 : 12) < share && !reads_view_of_parted_op(rig, scheduler, node);
        ggml_backend_t backend = leaves ? rig->cpu : rig->sinter;
        if (node->view_src && (!parts || is_view(node)))
            backend = ggml_backend_sched_get_tensor_backend(scheduler, node->view_src);
        if (backend)
            ggml_backend_sched_set_tensor_backend(scheduler, node, backend);
    }
}

static void evaluate(struct rig *rig, struct sample *sample, bool on_sinter) {
    ggml_backend_t backends[] = {on_sinter ? rig->sinter : rig->cpu, rig->cpu};
    rig_reset(rig);
    build(rig, sample, backends[0]);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 1 + on_sinter, 1024, false, false);
    if (on_sinter)
        send_some_to_the_cpu(rig, sample, scheduler);
    if (sample->watched)
        ggml_backend_sched_set_eval_callback(scheduler, watch, sample);
    EXPECT(ggml_backend_sched_alloc_graph(scheduler, rig->graph));
    for (sample->run = 0; sample->run < RUNS; sample->run++) {
        for (int i = 0; i < INPUTS; i++)
            if (sample->pool[i]->buffer)
                set_seeded(sample->pool[i], 10 * (uint64_t)sample->run + (uint64_t)i);
        EXPECT(ggml_backend_sched_graph_compute(scheduler, rig->graph) == GGML_STATUS_SUCCESS);
        for (int i = 0; i < RESULTS; i++)
            ggml_backend_tensor_get(sample->results[i], sample->seen[sample->run][i], 0,
                                    ggml_nbytes(sample->results[i]));
    }
    ggml_backend_sched_free(scheduler);
}

static void scheduled_graphs_match_the_cpu(struct rig *rig) {
    const char *setting = getenv("RANDOM_GRAPHS");
    long count = setting ? strtol(setting, NULL, 10) : 1;
    EXPECT(count > 0);
    for (long seed = 1; seed <= count; seed++) {
        struct sample ours = {.random = (uint64_t)seed << 32}, theirs = ours;
        evaluate(rig, &theirs, false);
        evaluate(rig, &ours, true);
        for (int run = 0; run < RUNS; run++)
            for (int i = 0; i <= RESULTS; i++)
                if (!EXPECT(error_of(ours.seen[run][i], theirs.seen[run][i], MAX_VALUES) <= BLOCK_LIMIT))
                    printf("  in graph %ld, run %d, result %d\n", seed, run, i);
    }
}

const struct test random_tests[] = {{"scheduled graphs match the CPU", scheduled_graphs_match_the_cpu}, {0}};
