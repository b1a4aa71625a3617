#include "plugin/audit.h"

#include "backend/disk_cache.h"
#include "backend/judge.h"
#include "plugin/import.h"
#include "plugin/samples.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

enum { HOST_DEVICE_CPU = 0, CONTEXT_BYTES = 1 << 20, MOST_NAMES = 256, VALUE_STEPS = 96 };
// In squared differences over squares. The host looks some activations up in tables of halves.
static const double MOST_ERROR = 1e-5;

typedef void (*abort_callback)(const char *message);

static struct audit_functions {
    const char *(*commit)(void);
    const char *(*unary_op_name)(int32_t variant);
    const char *(*glu_op_name)(int32_t variant);
    any_function swiglu_clamp;
    abort_callback (*set_abort_callback)(abort_callback callback);
    void *(*init)(struct host_init_params options);
    void (*free)(void *context);
    struct host_tensor *(*new_tensor)(void *context, int32_t type, int dims, const int64_t *ne);
    struct host_cgraph *(*new_graph_custom)(void *context, size_t nodes, bool gradients);
    void (*build_forward_expand)(struct host_cgraph *graph, struct host_tensor *result);
    void (*fp32_to_fp16_row)(const float *values, void *halves, int64_t count);
    struct host_backend *(*backend_init_by_type)(int32_t kind, const char *options);
    void (*backend_free)(struct host_backend *stream);
    any_function (*backend_reg_get_proc_address)(struct host_backend_reg *registry, const char *name);
    bool (*backend_supports_op)(struct host_backend *stream, const struct host_tensor *op);
    enum host_status (*backend_graph_compute)(struct host_backend *stream, struct host_cgraph *graph);
} ggml;

// clang-format off
#define NEED(name) {"ggml_" #name, offsetof(struct audit_functions, name), false}
#define WANT(name) {"ggml_" #name, offsetof(struct audit_functions, name), true}
static const struct os_symbol symbols[] = {
    WANT(commit), NEED(unary_op_name), NEED(glu_op_name), WANT(swiglu_clamp), NEED(set_abort_callback), NEED(init),
    NEED(free), NEED(new_tensor), NEED(new_graph_custom), NEED(build_forward_expand), NEED(fp32_to_fp16_row),
    NEED(backend_init_by_type), NEED(backend_free), NEED(backend_reg_get_proc_address), NEED(backend_supports_op),
    NEED(backend_graph_compute),
};
// clang-format on

// The names of the ops that the host keeps, each after a space and before another. NULL until it is known.
static const char *_Atomic verdict;

static bool lists(const char *names, const char *name) {
    size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at++)
        if (at > names && at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

sinter_status audit_permits(const struct host_tensor *op) {
    const char *names = verdict;
    if (names && lists(names, host.op_desc(op)))
        return FAIL(SINTER_UNSUPPORTED, "it has another meaning in ggml %s", host.version());
    return SINTER_OK;
}

// The host does not check the range of a number that it is asked to name, so the search ends at the last name known.
static int32_t number_of(const char *name, const char *(*name_of)(int32_t), const char *last) {
    for (int32_t number = 0; number < MOST_NAMES; number++) {
        if (strcmp(name_of(number), name) == 0)
            return number;
        if (strcmp(name_of(number), last) == 0)
            break;
    }
    return -1;
}

// False if the host has no such op.
static bool set_op(struct host_tensor *op, const struct sample *sample) {
    static const char *const families[FAMILY_COUNT] = {[FAMILY_UNARY] = "UNARY", [FAMILY_GLU] = "GLU"};
    memcpy(op->op_params, sample->params, sizeof op->op_params);
    op->op = number_of(families[sample->family] ? families[sample->family] : sample->name, host.op_name, "GLU");
    if (sample->family == FAMILY_UNARY)
        op->op_params[0] = number_of(sample->name, ggml.unary_op_name, "TRUNC");
    if (sample->family == FAMILY_GLU)
        op->op_params[0] =
            number_of(sample->name, ggml.glu_op_name, ggml.swiglu_clamp ? "SWIGLU_CLAMP" : "GEGLU_QUICK");
    return op->op >= 0 && (sample->family == FAMILY_PLAIN || op->op_params[0] >= 0);
}

// Floats lie on a grid that holds zero and halves, and the first 97 all differ. Indices count up, and wrap.
static struct host_tensor *new_tensor(void *context, const struct sample_tensor *shape, int seed) {
    int64_t ne[4], count = 1;
    for (int d = 0; d < 4; d++)
        count *= ne[d] = shape->ne[d] ? shape->ne[d] : 1;
    struct host_tensor *tensor = ggml.new_tensor(context, (int32_t)shape->type, 4, ne);
    bool usual = shape->least == 0 && shape->most == 0;
    float least = usual ? -3 : shape->least, width = usual ? 6 : shape->most - least;
    for (int64_t i = 0; i < count; i++) {
        float value = least + width * (float)((37 * i + 11 * seed) % (VALUE_STEPS + 1)) / VALUE_STEPS;
        if (shape->type == SINTER_F32)
            ((float *)tensor->data)[i] = value;
        else if (shape->type == SINTER_F16)
            ggml.fp32_to_fp16_row(&value, (uint16_t *)tensor->data + i, 1);
        else if (shape->type == SINTER_I32)
            ((int32_t *)tensor->data)[i] = (int32_t)least + (int32_t)(i % ((int64_t)width + 1));
    }
    return tensor;
}

static struct host_tensor *build(void *context, const struct sample *sample) {
    struct host_tensor *op = new_tensor(context, &sample->result, MAX_SAMPLE_SOURCES);
    for (int s = 0; s < MAX_SAMPLE_SOURCES; s++)
        op->src[s] = sample->sources[s].ne[0] ? new_tensor(context, &sample->sources[s], s) : NULL;
    const struct op_mapping *mapping = set_op(op, sample) ? find_mapping(op) : NULL;
    if (mapping && mapping->destination_source) {
        op->view_src = op->src[mapping->destination_source];
        op->data = op->view_src->data;
    }
    return mapping ? op : NULL;
}

static uint8_t *new_bytes(void *context, int64_t count) {
    return (uint8_t *)ggml.new_tensor(context, SINTER_I8, 1, &count)->data;
}

// Computes the op that was just imported, on copies of its sources.
static sinter_status our_answer(void *context, const struct importer *importer, const struct host_tensor *op,
                                const uint8_t **answer) {
    const struct graph *graph = &importer->graph;
    uint8_t **memory = (uint8_t **)new_bytes(context, graph->count * (int64_t)sizeof *memory);
    for (int i = 0; i < graph->count; i++)
        memory[i] = graph->nodes[i].root == i ? new_bytes(context, layout_span(&graph->nodes[i].layout)) : NULL;
    for (int i = 0; i < importer->ledger.count; i++) {
        const struct entry *entry = &importer->ledger.entries[i];
        if (entry->node != NO_NODE && graph->nodes[entry->node].op == OP_NONE)
            memcpy(memory[entry->node], (const void *)entry->tensor->data, host.nbytes(entry->tensor));
    }
    for (int i = 0; i < graph->count; i++)
        if (node_has_work(graph, i))
            TRY(cpu_judge.compute(graph, memory, i));
    *answer = memory[graph->nodes[ledger_find(&importer->ledger, op)->node].root];
    return SINTER_OK;
}

static _Thread_local jmp_buf *escape;
static abort_callback hosts_callback;

// The host asserts what it expects of an op, and a sample may no longer meet that. Other threads' aborts go on.
static void on_abort(const char *message) {
    if (escape)
        longjmp(*escape, 1); // NOLINT(cert-err52-cpp)
    if (hosts_callback)
        hosts_callback(message);
    else
        host_log(HOST_ERROR, "%s", message);
}

static bool host_answers(struct host_backend *cpu, void *context, struct host_tensor *op) {
    jmp_buf here;
    volatile bool answered = false;
    escape = &here;
    if (setjmp(here) == 0) {
        struct host_cgraph *graph = ggml.new_graph_custom(context, HOST_MAX_SRC + 1, false);
        ggml.build_forward_expand(graph, op);
        answered = ggml.backend_supports_op(cpu, op) && ggml.backend_graph_compute(cpu, graph) == HOST_STATUS_SUCCESS;
    }
    escape = NULL;
    return answered;
}

static bool answers_agree(const struct host_tensor *op, const uint8_t *ours) {
    sinter_type type = (sinter_type)op->type;
    double differences = 0, squares = 0;
    for (size_t at = 0, size = host.nbytes(op); at < size; at += op->nb[0]) {
        double a = cpu_judge.decode(type, ours + at, 0), b = cpu_judge.decode(type, (uint8_t *)op->data + at, 0);
        differences += a == b ? 0 : (a - b) * (a - b);
        squares += isfinite(a) ? a * a : 0;
    }
    return differences <= MOST_ERROR * squares;
}

// A form that Sinter declines anyway needs no verdict.
static sinter_status try_sample(struct host_backend *cpu, struct importer *importer, const struct sample *sample,
                                void *memory, bool *agrees) {
    void *context = ggml.init((struct host_init_params){CONTEXT_BYTES, memory, false});
    if (!context)
        return FAIL(SINTER_NO_MEMORY, "the host could not make a context");
    struct host_tensor *op = sample->since <= host_release() ? build(context, sample) : NULL;
    sinter_status status = op ? import_check(importer, op) : SINTER_UNSUPPORTED;
    const uint8_t *ours = NULL;
    if (op && status != SINTER_OK)
        log_info("the sample of %s is declined: %s", sample->name, sinter_last_error());
    if (status == SINTER_OK)
        status = our_answer(context, importer, op, &ours);
    *agrees = status != SINTER_OK || (host_answers(cpu, context, op) && answers_agree(op, ours));
    ggml.free(context);
    return status == SINTER_NO_MEMORY ? status : SINTER_OK;
}

static sinter_status try_samples(struct host_backend *cpu, struct text *names) {
    // An abort can be caught only on this thread.
    struct host_backend_reg *registry = device_fields(backend_fields(cpu)->device)->reg;
    any_function set_threads = ggml.backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    if (set_threads)
        ((void (*)(struct host_backend *, int))set_threads)(cpu, 1);
    struct importer importer = {0};
    void *memory = allocate(CONTEXT_BYTES, 1);
    sinter_status status = memory ? SINTER_OK : SINTER_NO_MEMORY;
    text_add(names, " ");
    hosts_callback = ggml.set_abort_callback(on_abort);
    for (int i = 0; status == SINTER_OK && !names->failed && i < sample_count; i++) {
        bool agrees = true;
        status = try_sample(cpu, &importer, &samples[i], memory, &agrees);
        if (!agrees && !lists(names->data, samples[i].name))
            text_printf(names, "%s ", samples[i].name);
    }
    ggml.set_abort_callback(hosts_callback);
    importer_free(&importer);
    free(memory);
    return names->failed ? SINTER_NO_MEMORY : status;
}

// A build between releases keeps the version, so the files count too: ggml's, its CPU back end's and Sinter's.
static bool find_key(const struct host_backend *cpu, struct hash *key) {
    hash_string(key, host.version());
    hash_string(key, ggml.commit ? ggml.commit() : "");
    return os_hash_object(key, (any_function)ggml.new_tensor) && os_hash_object(key, cpu->words[0]) &&
           os_hash_object(key, (any_function)audit_host);
}

static sinter_status reach_verdict(struct host_backend *cpu) {
    static const char title[] = "The ops that an untested ggml keeps for itself:";
    struct hash key = {0};
    struct blob saved = {0};
    bool has_key = find_key(cpu, &key);
    char identity[40];
    (void)snprintf(identity, sizeof identity, "%016" PRIx64 "%016" PRIx64, key.high, key.low);
    if (!has_key || !disk_cache_read(identity, title, &saved)) {
        struct text names = {0};
        sinter_status status = try_samples(cpu, &names);
        if (status != SINTER_OK) {
            text_free(&names);
            return status;
        }
        saved = (struct blob){names.data, names.length + 1};
        if (has_key)
            disk_cache_write(identity, title, &saved);
    }
    verdict = saved.data;
    if (strlen(verdict) > 1)
        host_log(HOST_WARNING, "ggml %s gives other results for%sand will run them itself", host.version(), verdict);
    return SINTER_OK;
}

void audit_host(void) {
    static os_mutex lock = OS_MUTEX_INIT;
    static atomic_bool finished;
    if (finished)
        return;
    os_lock(&lock);
    if (!finished && (host_was_tested() || host_find(symbols, COUNT_OF(symbols), &ggml) != SINTER_OK)) {
        if (!host_was_tested())
            log_info("the host's answers cannot be checked: %s", sinter_last_error());
        finished = true;
    }
    struct host_backend *cpu = finished ? NULL : ggml.backend_init_by_type(HOST_DEVICE_CPU, NULL);
    if (cpu) {
        finished = reach_verdict(cpu) == SINTER_OK;
        ggml.backend_free(cpu);
    }
    os_unlock(&lock);
}
