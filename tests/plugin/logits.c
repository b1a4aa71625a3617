// Records a model's logits on the devices of a llama.cpp host, and measures one recording against another.
#include <ggml-backend.h>
#include <llama.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "usage: logits run MODEL.gguf DEVICE OUT [TOKENS [no-flash]]\n"
    "         Evaluates seeded token ids as one prompt, and then one at a time. TOKENS is 64 unless given.\n"
    "         DEVICE is a name that the host lists, or `exact`: its CPU with an F32 cache and plain attention.\n"
    "         NAME=LAYERS,NAME=LAYERS... shares out the last layers, the output counting as one, and leaves the rest "
    "on\n"
    "         the CPU. The prompt is then cut into batches of 4, which the host pipelines if it can.\n"
    "         NAME+NAME... shares every layer among them, as -sm tensor does, in the ratio of any =SHARE.\n"
    "         RPC_SERVERS=HOST:PORT,... adds their devices, through the back end that GGML_RPC_LIBRARY names.\n"
    "         ON_HOST=REGEX keeps those weights in the host's memory.\n"
    "       logits compare BASELINE OURS [LIMIT]\n"
    "         Prints the sum of squared differences over the baseline's sum of squares. Fails above LIMIT.\n"
    "       logits contract BASELINE OURS PEER\n"
    "         Fails if the error of OURS is more than 1.25 times that of PEER.\n";

enum { DEFAULT_TOKENS = 64, MAX_TOKENS = 4096, PASSES = 2, MAX_DEVICES = 16, ALL_LAYERS = 9999, PIPELINED_BATCH = 4 };
static const double PEER_ALLOWANCE = 1.25;
static const char *const pass_names[PASSES] = {"prompt", "decode"};

// A file is this header, and then for each pass and token a row of F32 logits.
struct header {
    int32_t tokens, vocabulary;
};

struct split {
    ggml_backend_dev_t devices[MAX_DEVICES + 1];
    float layers[MAX_DEVICES];
    int count, all_layers;
    bool by_tensor;
};

static bool complain(const char *what, const char *subject) {
    (void)fprintf(stderr, "logits: %s: %s\n", what, subject);
    return false;
}

static void log_problems(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR || strstr(text, "sinter:") || strstr(text, "graph splits") ||
        strstr(text, "pipeline parallelism") || strstr(text, "KV buffer size") || strstr(text, "## SPLIT"))
        (void)fputs(text, stderr);
}

static llama_token token_at(int position, int vocabulary) {
    uint64_t mixed = (uint64_t)(position + 1) * 0x9e3779b97f4a7c15U;
    return (llama_token)(((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U >> 32) % (uint64_t)vocabulary);
}

static bool record_pass(struct llama_context *context, struct header header, int step, FILE *out) {
    struct llama_batch batch = llama_batch_init(step, 0, 1);
    bool ok = true;
    llama_memory_clear(llama_get_memory(context), true);
    for (int first = 0; ok && first < header.tokens; first += step) {
        batch.n_tokens = step;
        for (int i = 0; i < step; i++) {
            batch.token[i] = token_at(first + i, header.vocabulary);
            batch.pos[i] = first + i;
            batch.n_seq_id[i] = 1;
            batch.seq_id[i][0] = 0;
            batch.logits[i] = true;
        }
        ok = llama_decode(context, batch) == 0;
        for (int i = 0; ok && i < step; i++)
            ok = fwrite(llama_get_logits_ith(context, i), sizeof(float) * (size_t)header.vocabulary, 1, out) == 1;
    }
    llama_batch_free(batch);
    return ok;
}

static bool record(struct llama_context *context, struct header header, const char *path) {
    FILE *out = fopen(path, "wb");
    bool ok = out && fwrite(&header, sizeof header, 1, out) == 1 && record_pass(context, header, header.tokens, out) &&
              record_pass(context, header, 1, out);
    return (out && fclose(out) == 0 && ok) || complain("cannot record", path);
}

static bool add_rpc_servers(char *addresses) {
    const char *library = getenv("GGML_RPC_LIBRARY");
    ggml_backend_reg_t rpc = library ? ggml_backend_load(library) : NULL;
    if (!rpc)
        return complain("cannot load", "GGML_RPC_LIBRARY");
    ggml_backend_reg_t (*add_server)(const char *) =
        (ggml_backend_reg_t(*)(const char *))ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_add_server");
    for (const char *address; (address = strsep(&addresses, ","));) {
        ggml_backend_reg_t server = add_server(address);
        if (!server)
            return complain("no server answers", address);
        ggml_backend_register(server);
    }
    return true;
}

static bool find_devices(char *list, struct split *split) {
    split->by_tensor = strchr(list, '+');
    for (char *item; (item = strsep(&list, ",+")); split->count++) {
        const char *name = strsep(&item, "=");
        int layers = item ? (int)strtol(item, NULL, 10) : ALL_LAYERS;
        if (split->count == MAX_DEVICES || !(split->devices[split->count] = ggml_backend_dev_by_name(name)))
            return complain("no such device", name);
        split->layers[split->count] = (float)layers;
        split->all_layers += layers;
    }
    // The host pipelines only if every back end has events, and its BLAS has none.
    if (split->count > 1 && ggml_backend_reg_by_name("BLAS"))
        ggml_backend_unload(ggml_backend_reg_by_name("BLAS"));
    return true;
}

static bool run(const char *model_path, char *device_list, const char *path, long tokens, bool flash) {
    if (tokens < 1 || tokens > MAX_TOKENS)
        return complain("out of range", "TOKENS");
    llama_log_set(log_problems, NULL);
    ggml_backend_load_all();
    llama_backend_init();
    if (getenv("RPC_SERVERS") && !add_rpc_servers(getenv("RPC_SERVERS")))
        return false;
    bool exact = strcmp(device_list, "exact") == 0;
    struct split split = {0};
    if (!exact && strcmp(device_list, "CPU") != 0 && !find_devices(device_list, &split))
        return false;

    struct llama_model_params model_params = llama_model_default_params();
    model_params.devices = split.devices;
    model_params.tensor_split = split.layers;
    model_params.n_gpu_layers = split.by_tensor ? ALL_LAYERS : split.all_layers;
    model_params.split_mode = split.by_tensor ? LLAMA_SPLIT_MODE_TENSOR : LLAMA_SPLIT_MODE_LAYER;
    struct llama_model_tensor_buft_override on_host[] = {{getenv("ON_HOST"), ggml_backend_cpu_buffer_type()}, {0}};
    model_params.tensor_buft_overrides = on_host;
    struct llama_model *model = llama_model_load_from_file(model_path, model_params);
    if (!model)
        return complain("cannot load", model_path);

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = (uint32_t)tokens;
    if (split.count > 1 && !split.by_tensor)
        params.n_ubatch = PIPELINED_BATCH;
    const char *threads = getenv("LLAMA_ARG_THREADS"); // as the host's own tools read it
    params.n_threads = params.n_threads_batch =
        (int)(threads ? strtol(threads, NULL, 10) : sysconf(_SC_NPROCESSORS_ONLN));
    params.flash_attn_type = flash && !exact ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.type_k = params.type_v = exact ? GGML_TYPE_F32 : GGML_TYPE_F16;
    struct llama_context *context = llama_init_from_model(model, params);
    struct header header = {(int32_t)tokens, llama_vocab_n_tokens(llama_model_get_vocab(model))};
    bool ok = context ? record(context, header, path) : complain("cannot make a context", model_path);
    llama_free(context);
    llama_model_free(model);
    return ok;
}

static bool measure_pass(FILE *baseline, FILE *ours, struct header header, double *error) {
    double differences = 0, squares = 0;
    for (int64_t i = 0; i < (int64_t)header.tokens * header.vocabulary; i++) {
        float expected, found;
        if (fread(&expected, sizeof expected, 1, baseline) != 1 || fread(&found, sizeof found, 1, ours) != 1)
            return false;
        differences += pow((double)found - expected, 2);
        squares += pow(expected, 2);
    }
    *error = differences / squares;
    return true;
}

static bool measure(const char *baseline_path, const char *our_path, double errors[PASSES]) {
    FILE *baseline = fopen(baseline_path, "rb"), *ours = fopen(our_path, "rb");
    struct header header, other;
    bool ok = baseline && ours && fread(&header, sizeof header, 1, baseline) == 1 &&
              fread(&other, sizeof other, 1, ours) == 1 && memcmp(&header, &other, sizeof header) == 0;
    for (int pass = 0; ok && pass < PASSES; pass++)
        ok = measure_pass(baseline, ours, header, &errors[pass]);
    if (baseline)
        (void)fclose(baseline);
    if (ours)
        (void)fclose(ours);
    return ok || complain("missing, cut short or of another size than the baseline", our_path);
}

// A NaN is within no limit.
static bool compare(const char *baseline, const char *ours, const double limits[PASSES]) {
    double errors[PASSES];
    if (!measure(baseline, ours, errors))
        return false;
    bool within = true;
    for (int pass = 0; pass < PASSES; pass++) {
        printf("%s: error %.3e, limit %.3e\n", pass_names[pass], errors[pass], limits[pass]);
        within &= errors[pass] <= limits[pass];
    }
    return within;
}

static bool check_contract(const char *baseline, const char *ours, const char *peer) {
    double errors[PASSES];
    if (!measure(baseline, peer, errors))
        return false;
    printf("peer: prompt error %.3e, decode error %.3e\n", errors[0], errors[1]);
    return compare(baseline, ours, (double[]){PEER_ALLOWANCE * errors[0], PEER_ALLOWANCE * errors[1]});
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    bool no_flash = count == 7 && strcmp(words[6], "no-flash") == 0;
    if (strcmp(mode, "run") == 0 && (count == 5 || count == 6 || no_flash))
        return !run(words[2], words[3], words[4], count > 5 ? strtol(words[5], NULL, 10) : DEFAULT_TOKENS, !no_flash);
    if (strcmp(mode, "compare") == 0 && (count == 4 || count == 5)) {
        double limit = count == 5 ? strtod(words[4], NULL) : INFINITY;
        return !compare(words[2], words[3], (double[]){limit, limit});
    }
    if (strcmp(mode, "contract") == 0 && count == 5)
        return !check_contract(words[2], words[3], words[4]);
    (void)fputs(usage, stderr);
    return 2;
}
