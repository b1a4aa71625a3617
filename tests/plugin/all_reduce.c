// Has the plugin add up a tensor across devices, as ggml's meta back end does, and prints who did the sum.
// Each share is x * rms_norm(x) on two values, which the stand-in CUDA driver can compute.
// usage: all-reduce DEVICE...
#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <math.h>
#include <stdio.h>

enum { MAX_DEVICES = 8, ROUNDS = 3 };

struct rank {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    struct ggml_tensor *input;
    ggml_gallocr_t allocator;
};

static ggml_backend_t backends[MAX_DEVICES];
static struct rank ranks[MAX_DEVICES];
static struct ggml_tensor *shares[MAX_DEVICES];

static void *offered(const char *name) {
    return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(ggml_backend_get_device(backends[0])), name);
}

static bool start_rank(int i, const char *name) {
    struct rank *rank = &ranks[i];
    backends[i] = ggml_backend_init_by_name(name, NULL);
    rank->context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    rank->input = ggml_new_tensor_1d(rank->context, GGML_TYPE_F32, 2);
    shares[i] = ggml_mul(rank->context, rank->input, ggml_rms_norm(rank->context, rank->input, 1e-8F));
    rank->graph = ggml_new_graph(rank->context);
    ggml_build_forward_expand(rank->graph, shares[i]);
    ggml_set_output(rank->input); // so that it keeps its own bytes
    rank->allocator = backends[i] ? ggml_gallocr_new(ggml_backend_get_default_buffer_type(backends[i])) : NULL;
    return rank->allocator && ggml_gallocr_alloc_graph(rank->allocator, rank->graph);
}

// In the last round, the first device has nothing to compute, and still holds the sum before.
static const char *sum_once(void *communicator, int count, int round) {
    bool (*all_reduce)(void *, struct ggml_tensor **) = offered("ggml_backend_comm_allreduce_tensor");
    float expected = 0, found[2];
    if (round == ROUNDS - 1)
        shares[0]->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    for (int i = round == ROUNDS - 1; i < count; i++) {
        float value = (float)((round + 1) << i);
        expected += value;
        ggml_backend_tensor_set(ranks[i].input, (float[]){value, value}, 0, sizeof found);
        if (ggml_backend_graph_compute_async(backends[i], ranks[i].graph) != GGML_STATUS_SUCCESS)
            return "a graph failed";
    }
    if (!all_reduce(communicator, shares))
        return "a sum was declined";
    for (int i = count - 1; i >= 0; i--) {
        ggml_backend_tensor_get(shares[i], found, 0, sizeof found);
        if (!(fabsf(found[0] - expected) + fabsf(found[1] - expected) < 1e-4F))
            return "a sum is wrong";
    }
    return NULL;
}

int main(int count, char **words) {
    ggml_backend_load_all();
    const char *fault = --count < 1 || count > MAX_DEVICES ? "usage: all-reduce DEVICE..." : NULL;
    for (int i = 0; !fault && i < count; i++)
        fault = start_rank(i, words[i + 1]) ? NULL : "there is no such device";
    if (fault)
        return puts(fault), 1;
    void *(*open)(ggml_backend_t *, size_t) = offered("ggml_backend_comm_init");
    void (*close)(void *) = offered("ggml_backend_comm_free");
    void *communicator = open(backends, (size_t)count);
    for (int round = 0; communicator && !fault && round < ROUNDS; round++)
        fault = sum_once(communicator, count, round);
    if (communicator)
        close(communicator);
    for (int i = 0; i < count; i++) {
        if (!fault && ggml_backend_graph_compute(backends[i], ranks[i].graph) != GGML_STATUS_SUCCESS)
            fault = "a device was lost";
        if (!fault && communicator &&
            ggml_backend_dev_host_buffer_type(ggml_backend_get_device(backends[i])) !=
                ggml_backend_dev_host_buffer_type(ggml_backend_get_device(backends[0])))
            fault = "the cards have different types of pinned memory";
    }
    for (int i = 0; i < count; i++) {
        ggml_gallocr_free(ranks[i].allocator);
        ggml_free(ranks[i].context);
        ggml_backend_free(backends[i]);
    }
    puts(fault ? fault : communicator ? "the plugin sums" : "the host sums");
    return fault != NULL;
}
