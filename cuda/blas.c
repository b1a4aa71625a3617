#include "cuda/blas.h"

#include "cuda/nvrtc_files.h"

#include <stdio.h>
#include <string.h>

static struct blas_library {
#define X(name, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    LT_FUNCTIONS(X)
#undef X
} lt;

bool blas_load(int driver_version) {
    enum { NEWEST_MAJOR = 13, OLDEST_MAJOR = 12 };
    static const struct os_symbol symbols[] = {
#define X(name, parameters) {"cublasLt" #name, offsetof(struct blas_library, name), false},
        LT_FUNCTIONS(X)
#undef X
    };
    static os_mutex lock = OS_MUTEX_INIT;
    static bool sought, loaded;
    os_lock(&lock);
    for (int64_t major = min64(driver_version / 1000, NEWEST_MAJOR); !sought && !loaded && major >= OLDEST_MAJOR;
         major--) {
        double start = os_seconds();
        char name[32], path[PATH_SIZE];
        (void)snprintf(name, sizeof name, BY_SYSTEM("libcublasLt.so.%d", "cublasLt64_%d.dll"), (int)major);
        const char *names[] = {name, locate_in_toolkits(name, path) ? path : NULL, NULL};
        loaded = os_load_library(names, symbols, COUNT_OF(symbols), &lt) == SINTER_OK;
        log_info("cuda: %s %s, in %.0f ms", loaded ? "loaded" : "did not find", name, (os_seconds() - start) * 1e3);
    }
    sought = true;
    os_unlock(&lock);
    return loaded;
}

struct descriptors {
    void *operation, *weights, *input, *dots;
};

// The library's matrices are column-major, so the weights are a transposed one. Gives its status.
static int describe(const struct blas_call *call, struct descriptors *made) {
    int type = call->type == SINTER_F16       ? LT_F16
               : call->type == SINTER_BF16    ? LT_BF16
               : call->type == SINTER_F8_E4M3 ? LT_E4M3
                                              : LT_F32;
    int compute = type != LT_F32 ? LT_COMPUTE_F32 : call->exact ? LT_COMPUTE_ONLY_F32 : LT_COMPUTE_TF32;
    uint64_t rows = (uint64_t)call->rows, columns = (uint64_t)call->columns, depth = (uint64_t)call->depth;
    int code = lt.MatmulDescCreate(&made->operation, compute, LT_F32);
    code = code ? code : lt.MatmulDescSetAttribute(made->operation, LT_TRANSPOSE_A, &(int32_t){LT_TRANSPOSED}, 4);
    code = code ? code : lt.MatrixLayoutCreate(&made->weights, type, depth, rows, call->weight_stride);
    code = code ? code : lt.MatrixLayoutCreate(&made->input, type, depth, columns, call->depth);
    return code ? code : lt.MatrixLayoutCreate(&made->dots, LT_F32, rows, columns, call->dot_stride);
}

static void forget(const struct descriptors *made) {
    void *layouts[] = {made->weights, made->input, made->dots};
    for (int i = 0; i < COUNT_OF(layouts) && layouts[i]; i++)
        lt.MatrixLayoutDestroy(layouts[i]);
    if (made->operation)
        lt.MatmulDescDestroy(made->operation);
}

// Splits of the depth are added up by a launch of their own, and so in a fixed order.
static int make_preferences(void **preferences) {
    int code = lt.MatmulPreferenceCreate(preferences);
    code = code
               ? code
               : lt.MatmulPreferenceSetAttribute(*preferences, LT_MOST_WORKSPACE, &(uint64_t){BLAS_WORKSPACE_BYTES}, 8);
    code = code ? code
                : lt.MatmulPreferenceSetAttribute(*preferences, LT_REDUCTIONS, &(uint32_t){LT_REDUCE_IN_WORKSPACE}, 4);
    for (int matrix = 0; !code && matrix < 4; matrix++)
        code = lt.MatmulPreferenceSetAttribute(*preferences, LT_ALIGNMENT_A + matrix, &(uint32_t){BLAS_ALIGNMENT}, 4);
    return code;
}

// A library from before Blackwell would run an older card's kernels on it.
static bool open_handle(struct blas *blas, int compute_capability) {
    int major = 0, minor = 0;
    bool knows_card = !lt.GetProperty(0, &major) && !lt.GetProperty(1, &minor) &&
                      (compute_capability < 100 || major > 12 || minor >= 8);
    if (!knows_card || lt.Create(&blas->handle)) {
        log_info("cuda: cuBLASLt %d.%d cannot serve this card", major, minor);
        *blas = (struct blas){.failed = true};
    }
    return !blas->failed;
}

bool blas_choose(struct blas *blas, int compute_capability, struct blas_call *call) {
    if (blas->failed || (!blas->handle && !open_handle(blas, compute_capability)))
        return false;
    struct descriptors made = {0};
    struct lt_heuristic best = {0};
    void *preferences = NULL;
    int count = 0;
    bool found = !describe(call, &made) && !make_preferences(&preferences) &&
                 !lt.MatmulAlgoGetHeuristic(blas->handle, made.operation, made.weights, made.input, made.dots,
                                            made.dots, preferences, 1, &best, &count) &&
                 count && !best.status;
    if (preferences)
        lt.MatmulPreferenceDestroy(preferences);
    forget(&made);
    call->algorithm = best.algorithm;
    return found;
}

sinter_status blas_run(const struct blas *blas, const struct launch *launch, void *stream) {
    struct blas_call call;
    struct descriptors made = {0};
    void *at[BLAS_SLOTS];
    memcpy(&call, launch->words, sizeof call);
    for (int i = 0; i < BLAS_SLOTS; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        at[i] = (void *)(uintptr_t)(launch->memory[i].buffer->address + (uint64_t)launch->memory[i].offset);
    int code = describe(&call, &made);
    if (!code)
        code = lt.Matmul(blas->handle, made.operation, &(float){1}, at[BLAS_WEIGHTS], made.weights, at[BLAS_INPUT],
                         made.input, &(float){0}, at[BLAS_DOTS], made.dots, at[BLAS_DOTS], made.dots, &call.algorithm,
                         at[BLAS_WORKSPACE], BLAS_WORKSPACE_BYTES, stream);
    forget(&made);
    return code ? FAIL(SINTER_DEVICE_FAILED, "cublasLtMatmul failed with code %d; SINTER_CUBLAS=0 avoids it", code)
                : SINTER_OK;
}

void blas_close(struct blas *blas) {
    if (blas->handle)
        lt.Destroy(blas->handle);
}
