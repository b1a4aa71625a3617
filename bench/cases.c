#include "bench/cases.h"

#include "base/escape.h"
#include "fusion/group.h"
#include "harness/diffusion.h"
#include "harness/experts.h"
#include "harness/layer.h"

#include <stdio.h>
#include <string.h>

#define LIST_ADVICE "`sinter bench --full --list` names them all"

enum { PROMPT_TOKENS = 512, DECODE_KEYS = 256 };

static const struct layer llama_1b = {LLAMA, 2048, 32, 8, 64, 8192, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};
static const struct layer llama_8b = {LLAMA, 4096, 32, 8, 128, 14336, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};
static const struct layer qwen3_8b = {QWEN3, 4096, 32, 8, 128, 12288, SINTER_Q4_K, SINTER_Q6_K, 1, DECODE_KEYS, true};
static const struct experts qwen3_30b = {QWEN3_MOE, 2048, 768, 128, 8, SINTER_Q4_K, SINTER_Q6_K, 1};
static const struct experts gpt_oss_20b = {GPT_OSS, 2880, 2880, 32, 4, SINTER_MXFP4, SINTER_MXFP4, 1};

static struct layer with_tokens(struct layer layer, int tokens, int keys) {
    layer.tokens = tokens;
    layer.keys = keys;
    return layer;
}

static void fusions_of(struct scene *s, struct layer layer) {
    struct tensor_spec x = F32(layer.width, layer.tokens);
    CASE(s, "RMS_NORM_MUL", "width=%d,tokens=%d", layer.width, layer.tokens)
        layer_norm(s, input(s, x));
    CASE(s, "RMS_NORM_MUL_ADD", "width=%d,tokens=%d", layer.width, layer.tokens) {
        int normed = layer_norm(s, input(s, x));
        binary(s, OP_ADD, normed, input(s, x));
    }
    CASE(s, "CHAIN", "scale_tanh_scale_mul,width=%d,tokens=%d", layer.width, layer.tokens) {
        int capped = scale(s, unary(s, OP_TANH, scale(s, input(s, x), 0.5F, 0)), 2, 0);
        binary(s, OP_MUL, capped, input(s, x));
    }
    CASE(s, "NORM_MUL_MAT", "width=%d,tokens=%d", layer.width, layer.tokens) {
        int normed = layer_norm(s, input(s, x));
        mul_mat(s, weights(s, TENSOR(layer.type, layer.width, layer.width)), normed);
    }
    CASE(s, "QKV_ROPE_STORE", "width=%d,tokens=%d", layer.width, layer.tokens) {
        int qkv[3];
        layer_qkv(s, &layer, input(s, x), qkv);
    }
    CASE(s, "GATE_UP_GLU", "width=%d,tokens=%d", layer.width, layer.tokens)
        layer_gate_up(s, &layer, input(s, x));
    CASE(s, "MUL_MAT_ADD", "width=%d,tokens=%d", layer.width, layer.tokens) {
        int w = weights(s, TENSOR(layer.type, layer.width, layer.width)), y = mul_mat(s, w, input(s, x));
        binary(s, OP_ADD, y, input(s, x));
    }
}

static void fusions(struct scene *s) {
    s->full_only = false;
    fusions_of(s, llama_1b);
    CASE(s, "ROUTING", "experts=%d/%d,tokens=1", qwen3_30b.used, qwen3_30b.count) {
        int ids = NO_NODE;
        experts_route(s, &qwen3_30b, experts_spaced_logits(s, &qwen3_30b), &ids);
    }
    CASE(s, "BANDWIDTH", "rms_norm_mul,x=f32[4096,2048]")
        layer_norm(s, input(s, F32(4096, 2048)));
    s->full_only = true;
    CASE(s, "BANDWIDTH", "rms_norm_mul,x=f32[4096,16384]")
        layer_norm(s, input(s, F32(4096, 16384)));
    fusions_of(s, llama_8b);
    fusions_of(s, with_tokens(llama_8b, PROMPT_TOKENS, PROMPT_TOKENS));
}

static void language_blocks(struct scene *s) {
    struct experts prompt = qwen3_30b;
    prompt.tokens = PROMPT_TOKENS;
    s->full_only = false;
    layer_case(s, llama_1b);
    experts_case(s, qwen3_30b);
    s->full_only = true;
    layer_case(s, llama_8b);
    layer_case(s, qwen3_8b);
    layer_case(s, with_tokens(llama_8b, 1, 8192));
    layer_case(s, with_tokens(llama_8b, 4, DECODE_KEYS));
    layer_case(s, with_tokens(llama_1b, PROMPT_TOKENS, PROMPT_TOKENS));
    experts_case(s, gpt_oss_20b);
    experts_case(s, prompt);
    delta_net_case(s, PROMPT_TOKENS);
}

// pytorch_blocks.py has twins of the full sizes.
static void diffusion_blocks(struct scene *s) {
    s->full_only = false;
    res_block_case(s, "VAE_RES", 32, 128);
    res_block_case(s, "UNET_RES", 16, 320);
    transformer_case(s, "UNET_TRANSFORMER", 256, 320, 8);
    transformer_case(s, "DIT", 128, 768, 6);
    s->full_only = true;
    res_block_case(s, "VAE_RES", 512, 128);
    res_block_case(s, "UNET_RES", 64, 320);
    transformer_case(s, "UNET_TRANSFORMER", 4096, 320, 8);
    transformer_case(s, "DIT", 4352, 3072, 24);
}

static void product(struct scene *s, bool by_default, struct tensor_spec w, int tokens) {
    s->full_only = !by_default;
    CASE(s, tokens > MATVEC_COLUMNS ? "GEMM" : "MAT_VEC", "w=%s,tokens=%d", SHOW(w), tokens) {
        int matrix = weights(s, w);
        mul_mat(s, matrix, input(s, F32(w.ne[0], tokens)));
    }
}

// Each weight type, at the shapes of an 8-billion-parameter Llama.
static void products(struct scene *s) {
    int width = llama_8b.width, ffn = llama_8b.ffn;
    for (sinter_type type = 0; (int)type < TYPE_LIMIT; type++) {
        if (!type_info(type) || is_integer(type))
            continue;
        bool everyday = type == SINTER_F16 || type == SINTER_Q8_0 || type == SINTER_Q4_K;
        product(s, everyday, TENSOR(type, width, width), 1);
        product(s, false, TENSOR(type, width, ffn), 1);
        product(s, false, TENSOR(type, ffn, width), 1);
        product(s, false, TENSOR(type, width, ffn), MATVEC_COLUMNS);
        product(s, false, TENSOR(type, width, ffn), PROMPT_TOKENS);
    }
}

// A layer so small that repeating it measures the host.
static void tiny_layers(struct scene *s, const char *found_by) {
    const struct layer tiny = {LLAMA, 256, 4, 2, 64, 512, SINTER_Q4_K, SINTER_Q6_K, 1, 32, true};
    s->full_only = true;
    CASE(s, "HOST", "layers=%d,plan=%s", HOST_LAYERS, found_by)
        layer_whole(s, &tiny, input(s, F32(tiny.width)));
}

static void repeated_layers(struct scene *s) {
    tiny_layers(s, "by_uid");
}

static void hashed_layers(struct scene *s) {
    tiny_layers(s, "by_hash");
}

static void long_chains(struct scene *s) {
    s->full_only = true;
    for (int nodes = 10000; nodes <= 100000; nodes *= 10) {
        CASE(s, "PLAN", "nodes=%d", nodes) {
            int x = filled(s, F32(64), VALUES(0));
            for (int i = 0; i < nodes; i++)
                x = scale(s, x, 1, 1);
        }
    }
}

// Adds a layer like the one whose nodes lie from `first` to `last`, which reads `x` in place of the node before those.
static int repeat_layer(struct graph *graph, int first, int last, int x) {
    enum { MOST_NODES = 128 };
    int copies[MOST_NODES];
    if (last - first + 1 >= MOST_NODES)
        graph_fail(graph, FAIL(SINTER_INVALID, "a layer has too many nodes to repeat"));
    copies[0] = x;
    for (int i = first; i <= last && graph->status == SINTER_OK; i++) {
        struct node node = graph->nodes[i];
        x = copies[i - first + 1] = node.op == OP_NONE ? i : graph->count;
        if (node.op == OP_NONE)
            continue;
        node.root = copies[node.root - first + 1];
        for (int s = 0; s < MAX_SOURCES; s++)
            node.sources[s] = node.sources[s] == NO_NODE ? NO_NODE : copies[node.sources[s] - first + 1];
        sinter_status status = reserve(&graph->nodes, &graph->capacity, graph->count, sizeof node);
        if (status == SINTER_OK)
            graph->nodes[graph->count++] = node;
        else
            graph_fail(graph, status);
    }
    return x;
}

// The layers share their weights and caches, so the model takes the memory of one.
static void whole_model(struct scene *s) {
    const struct layer layer = with_tokens(llama_8b, 8, DECODE_KEYS);
    s->full_only = true;
    CASE(s, "PLAN", "layers=%d,width=%d,tokens=%d", HOST_LAYERS, layer.width, layer.tokens) {
        int first = input(s, F32(layer.width, layer.tokens)) + 1, last = layer_whole(s, &layer, first - 1);
        for (int i = 1, x = last; i < HOST_LAYERS; i++)
            x = repeat_layer(&s->graph, first, last, x);
    }
}

static const struct section {
    void (*cases)(struct scene *s);
    enum method method;
} sections[] = {
    {fusions, FUSED_AND_UNFUSED}, {language_blocks, FUSED_AND_UNFUSED}, {diffusion_blocks, FUSED_AND_UNFUSED},
    {products, FUSED_ALONE},      {repeated_layers, HOST_REPEATING},    {hashed_layers, HOST_HASHING},
    {long_chains, PLANNING},      {whole_model, PLANNING_ALONE},
};

struct walk {
    const struct selection *selection;
    enum method method;
    case_visitor *visit;
    void *context;
    int count;
};

static bool is_selected(struct scene *scene) {
    struct walk *walk = scene->visitor;
    const struct selection *selection = walk->selection;
    const struct filter beyond_default = {.ops = text_string(&selection->beyond_default)};
    bool listed = !scene->full_only || selection->full || filter_accepts(&beyond_default, scene->name);
    bool selected = listed && filter_accepts(&selection->filter, scene->name);
    walk->count += selected;
    return selected && walk->visit;
}

static void visit_case(struct scene *scene) {
    const struct walk *walk = scene->visitor;
    walk->visit(walk->context, scene, walk->method);
}

int each_case(const struct selection *selection, case_visitor *visit, void *context) {
    struct walk walk = {.selection = selection, .visit = visit, .context = context};
    struct scene scene = {.wanted = is_selected, .visit = visit_case, .visitor = &walk};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        walk.method = sections[i].method;
        sections[i].cases(&scene);
    }
    return walk.count;
}

static void layer_in(struct scene *s, sinter_type type, sinter_type fine_type, int tokens, int keys) {
    struct layer layer = with_tokens(llama_8b, tokens, keys);
    layer.type = type;
    layer.fine_type = fine_type;
    layer_case(s, layer);
}

// Q4_K_M gets every bucket of tokens. The other types, longer caches and experts get a token and a whole prompt.
static void common_models(struct scene *s) {
    static const sinter_type types[] = {SINTER_Q4_K, SINTER_Q4_0, SINTER_Q8_0, SINTER_F16};
    enum { SHORT_CACHE = 1024, LONG_CACHE = 8192 };
    for (int tokens = 1; tokens <= PROMPT_TOKENS; tokens *= 2) {
        layer_in(s, llama_8b.type, llama_8b.fine_type, tokens, SHORT_CACHE);
        if (tokens != 1 && tokens != PROMPT_TOKENS)
            continue;
        for (int keys = PROMPT_TOKENS; keys <= LONG_CACHE; keys *= 2)
            layer_in(s, llama_8b.type, llama_8b.fine_type, tokens, keys);
        for (int i = 0; i < COUNT_OF(types); i++)
            layer_in(s, types[i], types[i], tokens, SHORT_CACHE);
        struct experts experts = qwen3_30b;
        experts.tokens = tokens;
        experts_case(s, experts);
    }
}

void each_common_model(case_visitor *visit, void *context) {
    struct walk walk = {.method = FUSED_AND_UNFUSED, .visit = visit, .context = context};
    common_models(&(struct scene){.visit = visit_case, .visitor = &walk});
}

static sinter_status settle_name(void *context, const char *name) {
    struct selection *selection = context;
    if (!each_case(&(struct selection){.filter.ops = name, .full = true}, NULL, NULL))
        return FAIL(SINTER_INVALID, "no case matches '%s': " LIST_ADVICE, name);
    struct selection alone = {.filter = selection->filter};
    alone.filter.ops = name;
    if (!each_case(&alone, NULL, NULL))
        text_printf(&selection->beyond_default, "%s,", name);
    return selection->beyond_default.failed ? SINTER_NO_MEMORY : SINTER_OK;
}

sinter_status selection_settle(struct selection *selection) {
    TRY(filter_each_name(&selection->filter, settle_name, selection));
    if (!each_case(selection, NULL, NULL))
        selection->full = true;
    if (each_case(selection, NULL, NULL))
        return SINTER_OK;
    return FAIL(SINTER_INVALID, "no case matches: " LIST_ADVICE);
}

void selection_free(struct selection *selection) {
    filter_free(&selection->filter);
    text_free(&selection->beyond_default);
}
