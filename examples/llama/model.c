#include "model.h"

#include "fail.h"

#include <math.h>
#include <string.h>

// Attention sees the cache in steps of this many keys, and a mask hides the excess. So one graph serves that many
// tokens of a reply, and is planned once.
enum { KEY_STEP = 256 };
enum { LARGEST_BATCH = 512, LARGEST_SIZE = 1 << 20, MOST_HEADS = 1 << 10 };

struct layer {
    sinter_tensor *attention_norm, *q, *k, *v, *attention_out;
    sinter_tensor *feed_norm, *gate, *up, *down;
    sinter_tensor *keys, *values; // [head size * kv heads, context]
};

// The graph for a number of new tokens and of visible keys.
struct pass {
    int count, keys;
    sinter_graph *graph;
    sinter_tensor *tokens, *positions, *mask, *logits;
};

struct model {
    sinter_device *device;
    int vocabulary, width, hidden, heads, kv_heads, head_size, rotated, layer_count;
    float epsilon, rope_base;
    sinter_tensor *embedding, *rope_factors, *output_norm, *output;
    struct layer *layers;

    sinter_tensor **weights; // in the file's order
    size_t weight_count;
    int context, position;
    struct pass pass;
    float *logits;
};

static void check(bool succeeded) {
    if (!succeeded)
        FAIL("%s", sinter_last_error());
}

// Loading -------------------------------------------------------------------------------------------------------------

void model_check(const struct gguf *gguf) {
    struct string architecture = gguf_string(gguf, "general.architecture", NULL);
    if (!string_is(architecture, "llama"))
        FAIL("the model's architecture is '%.*s'; only 'llama' is known", SHOWN(architecture));
    if (gguf_number(gguf, "split.count", 1) > 1)
        FAIL("the model is split over several files; join them with llama-gguf-split --merge");
    if (gguf_number(gguf, "llama.expert_count", 0) > 0)
        FAIL("the model is a mixture of experts; only dense ones are known");
    double stretch = gguf_number(gguf, "llama.rope.scaling.factor", gguf_number(gguf, "llama.rope.scale_linear", 1));
    if (stretch != 1 && stretch != 0)
        FAIL("the model scales its positions, which this program does not do");
}

static void read_sizes(struct model *model, const struct gguf *gguf) {
    model->layer_count = gguf_integer(gguf, "llama.block_count", NAN, 1, LARGEST_SIZE);
    model->width = gguf_integer(gguf, "llama.embedding_length", NAN, 1, LARGEST_SIZE);
    model->hidden = gguf_integer(gguf, "llama.feed_forward_length", NAN, 1, LARGEST_SIZE);
    model->heads = gguf_integer(gguf, "llama.attention.head_count", NAN, 1, MOST_HEADS);
    model->kv_heads = gguf_integer(gguf, "llama.attention.head_count_kv", model->heads, 1, model->heads);
    int even_share = model->width / model->heads;
    model->head_size = gguf_integer(gguf, "llama.attention.key_length", even_share, 1, LARGEST_SIZE);
    model->rotated = gguf_integer(gguf, "llama.rope.dimension_count", model->head_size, 1, model->head_size);
    model->epsilon = (float)gguf_number(gguf, "llama.attention.layer_norm_rms_epsilon", NAN);
    model->rope_base = (float)gguf_number(gguf, "llama.rope.freq_base", 10000);
}

static sinter_tensor *load_weight(struct model *model, const struct gguf *gguf, const char *name, int ne0, int ne1) {
    const struct gguf_tensor *stored = gguf_tensor(gguf, name);
    if (!stored)
        FAIL("the file has no tensor '%s'", name);
    if (stored->ne[0] != ne0 || stored->ne[1] != ne1 || stored->ne[2] != 1 || stored->ne[3] != 1)
        FAIL("tensor '%s' is not [%d, %d], as the file's settings say", name, ne0, ne1);
    sinter_tensor *weight = sinter_tensor_new(model->device, stored->type, ne0, ne1, 1, 1);
    check(weight && sinter_tensor_write(weight, stored->bytes.data, 0, stored->bytes.size) == SINTER_OK);
    return model->weights[stored - gguf->tensors] = sinter_tensor_named(weight, name);
}

static void load_layer(struct model *model, const struct gguf *gguf, int index) {
    struct layer *layer = &model->layers[index];
    int width = model->width, q_width = model->head_size * model->heads, kv_width = model->head_size * model->kv_heads;
    const struct {
        sinter_tensor **weight;
        const char *name;
        int ne0, ne1;
    } parts[] = {{&layer->attention_norm, "attn_norm", width, 1},
                 {&layer->q, "attn_q", width, q_width},
                 {&layer->k, "attn_k", width, kv_width},
                 {&layer->v, "attn_v", width, kv_width},
                 {&layer->attention_out, "attn_output", q_width, width},
                 {&layer->feed_norm, "ffn_norm", width, 1},
                 {&layer->gate, "ffn_gate", width, model->hidden},
                 {&layer->up, "ffn_up", width, model->hidden},
                 {&layer->down, "ffn_down", model->hidden, width}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        char name[64];
        (void)snprintf(name, sizeof name, "blk.%d.%s.weight", index, parts[i].name);
        *parts[i].weight = load_weight(model, gguf, name, parts[i].ne0, parts[i].ne1);
    }
    layer->keys = sinter_tensor_new(model->device, SINTER_F16, kv_width, model->context, 1, 1);
    layer->values = sinter_tensor_new(model->device, SINTER_F16, kv_width, model->context, 1, 1);
    check(layer->keys && layer->values);
}

struct model *model_load(const struct gguf *gguf, sinter_device *device, int vocabulary, int context) {
    struct model *model = new_array(1, sizeof *model);
    *model = (struct model){.device = device, .vocabulary = vocabulary, .context = context};
    read_sizes(model, gguf);
    model->weight_count = gguf->tensor_count;
    model->weights = new_array(model->weight_count, sizeof(sinter_tensor *));
    model->layers = new_array((size_t)model->layer_count, sizeof *model->layers);
    model->logits = new_array((size_t)vocabulary, sizeof *model->logits);

    model->output = model->embedding = load_weight(model, gguf, "token_embd.weight", model->width, vocabulary);
    model->output_norm = load_weight(model, gguf, "output_norm.weight", model->width, 1);
    if (gguf_tensor(gguf, "output.weight"))
        model->output = load_weight(model, gguf, "output.weight", model->width, vocabulary);
    if (gguf_tensor(gguf, "rope_freqs.weight"))
        model->rope_factors = load_weight(model, gguf, "rope_freqs.weight", model->rotated / 2, 1);
    for (int i = 0; i < model->layer_count; i++)
        load_layer(model, gguf, i);
    // To ignore one, such as a bias, would be to run another model.
    for (size_t i = 0; i < model->weight_count; i++)
        if (!model->weights[i])
            FAIL("tensor '%.*s' is not part of a plain Llama", SHOWN(gguf->tensors[i].name));
    return model;
}

void model_free(struct model *model) {
    sinter_graph_free(model->pass.graph);
    for (size_t i = 0; i < model->weight_count; i++)
        sinter_tensor_free(model->weights[i]);
    for (int i = 0; i < model->layer_count; i++) {
        sinter_tensor_free(model->layers[i].keys);
        sinter_tensor_free(model->layers[i].values);
    }
    free((void *)model->weights);
    free(model->layers);
    free(model->logits);
    free(model);
}

// The graph -----------------------------------------------------------------------------------------------------------
// No call here is checked: the graph keeps its first failure for sinter_graph_compute().

static sinter_tensor *norm(const struct model *model, sinter_tensor *x, sinter_tensor *weight) {
    sinter_graph *graph = model->pass.graph;
    return sinter_mul(graph, sinter_rms_norm(graph, x, model->epsilon), weight);
}

// [width, tokens] to [head size, heads, tokens], turned by each token's position.
static sinter_tensor *rotated_heads(const struct model *model, sinter_tensor *x, int heads) {
    const struct pass *pass = &model->pass;
    x = sinter_reshape(pass->graph, x, model->head_size, heads, pass->count, 1);
    return sinter_rope(pass->graph, x, pass->positions, model->rope_factors, model->rotated, SINTER_ROPE_ADJACENT,
                       model->rope_base);
}

// Stores the new rows, and gives all that are visible as [head size, keys, kv heads].
static sinter_tensor *through_cache(const struct model *model, sinter_tensor *cache, sinter_tensor *rows) {
    const struct pass *pass = &model->pass;
    sinter_graph *graph = pass->graph;
    rows = sinter_reshape(graph, rows, sinter_tensor_ne(cache, 0), pass->count, 1, 1);
    cache = sinter_slice(graph, sinter_set_rows(graph, cache, rows, pass->positions), 1, 0, pass->keys);
    cache = sinter_reshape(graph, cache, model->head_size, model->kv_heads, pass->keys, 1);
    return sinter_permute(graph, cache, 0, 2, 1, 3);
}

static sinter_tensor *attend(const struct model *model, const struct layer *layer, sinter_tensor *x) {
    const struct pass *pass = &model->pass;
    sinter_graph *graph = pass->graph;
    sinter_tensor *q = rotated_heads(model, sinter_mul_mat(graph, layer->q, x), model->heads);
    sinter_tensor *k = rotated_heads(model, sinter_mul_mat(graph, layer->k, x), model->kv_heads);
    sinter_tensor *v = sinter_mul_mat(graph, layer->v, x);
    k = through_cache(model, layer->keys, k);
    v = through_cache(model, layer->values, v);
    x = sinter_attention(graph, sinter_permute(graph, q, 0, 2, 1, 3), k, v, pass->mask, 1 / sqrtf(model->head_size), 0);
    x = sinter_reshape(graph, x, model->head_size * model->heads, pass->count, 1, 1);
    return sinter_mul_mat(graph, layer->attention_out, x);
}

static sinter_tensor *feed_forward(sinter_graph *graph, const struct layer *layer, sinter_tensor *x) {
    sinter_tensor *gate = sinter_mul_mat(graph, layer->gate, x), *up = sinter_mul_mat(graph, layer->up, x);
    return sinter_mul_mat(graph, layer->down, sinter_swiglu(graph, gate, up));
}

static void build_pass(struct model *model, int count, int keys) {
    struct pass *pass = &model->pass;
    sinter_graph_free(pass->graph);
    sinter_graph *graph = sinter_graph_new(model->device);
    check(graph != NULL);
    *pass = (struct pass){.count = count, .keys = keys, .graph = graph};
    pass->tokens = sinter_graph_input(graph, SINTER_I32, count, 1, 1, 1);
    pass->positions = sinter_graph_input(graph, SINTER_I32, count, 1, 1, 1);
    pass->mask = sinter_graph_input(graph, SINTER_F32, keys, count, 1, 1);

    sinter_tensor *x = sinter_get_rows(graph, model->embedding, pass->tokens);
    for (const struct layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        x = sinter_add(graph, x, attend(model, layer, norm(model, x, layer->attention_norm)));
        x = sinter_add(graph, x, feed_forward(graph, layer, norm(model, x, layer->feed_norm)));
    }
    x = norm(model, sinter_slice(graph, x, 1, count - 1, 1), model->output_norm);
    pass->logits = sinter_mul_mat(graph, model->output, x);
    check(pass->logits != NULL);
}

// Running -------------------------------------------------------------------------------------------------------------

static void fill(sinter_tensor *input, const void *data) {
    check(sinter_tensor_write(input, data, 0, sinter_tensor_bytes(input)) == SINTER_OK);
}

static void read_batch(struct model *model, const int32_t *tokens, int count) {
    const struct pass *pass = &model->pass;
    int keys = (model->position + count + KEY_STEP - 1) / KEY_STEP * KEY_STEP;
    keys = keys < model->context ? keys : model->context;
    if (count != pass->count || keys != pass->keys)
        build_pass(model, count, keys);

    int32_t positions[LARGEST_BATCH];
    float *mask = new_array((size_t)count * (size_t)keys, sizeof *mask);
    for (int i = 0; i < count; i++) {
        positions[i] = model->position++;
        for (int later = model->position; later < keys; later++)
            mask[(size_t)i * (size_t)keys + (size_t)later] = -INFINITY;
    }
    fill(pass->tokens, tokens);
    fill(pass->positions, positions);
    fill(pass->mask, mask);
    free(mask);
    check(sinter_graph_compute(pass->graph) == SINTER_OK);
}

const float *model_read(struct model *model, const int32_t *tokens, int count) {
    if (count > model->context - model->position)
        FAIL("the context of %d tokens is full", model->context);
    for (int done = 0; done < count; done += LARGEST_BATCH)
        read_batch(model, tokens + done, count - done < LARGEST_BATCH ? count - done : LARGEST_BATCH);
    sinter_tensor *logits = model->pass.logits;
    check(sinter_tensor_read(logits, model->logits, 0, sinter_tensor_bytes(logits)) == SINTER_OK);
    return model->logits;
}
