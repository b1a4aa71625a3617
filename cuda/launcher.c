#include "cuda/launcher.h"

#include "cuda/branches.h"

#include <stdlib.h>
#include <string.h>

struct cuda_kernel {
    void *module, *function;
};

static sinter_status prepare_function(sinter_device *device, struct cuda_kernel *kernel, const struct launch *shape) {
    int max_threads = 0;
    TRY(CU(device, ModuleGetFunction, &kernel->function, kernel->module, "sinter_kernel"));
    TRY(CU(device, FuncGetAttribute, &max_threads, CU_FUNCTION_MAX_THREADS, kernel->function));
    if (max_threads < shape->threads)
        return FAIL(SINTER_UNSUPPORTED, "a kernel needs %d threads in a block, and can have %d", shape->threads,
                    max_threads);
    // Under PDL, two kernels can share an SM only if they divide its L1 cache alike. A GEMM reads its weights
    // through that cache.
    enum { SMALL_SHARED_BYTES = 32 << 10, SHARED_PERCENT = 50 };
    bool needs_cache = shape->choice.problem.work == WORK_GEMM || shape->choice.problem.work == WORK_EXPERTS;
    if ((shape->shared_bytes < SMALL_SHARED_BYTES || needs_cache) &&
        shape->shared_bytes <= shared_budget(&device->target, shape->blocks_per_sm * 100 / SHARED_PERCENT))
        TRY(CU(device, FuncSetAttribute, kernel->function, CU_FUNCTION_SHARED_CARVEOUT, SHARED_PERCENT));
    return CU(device, FuncSetAttribute, kernel->function, CU_FUNCTION_DYNAMIC_SHARED_BYTES, shape->shared_bytes);
}

sinter_status cuda_load_kernel(sinter_device *device, const struct blob *binary, const struct launch *shape,
                               void **handle) {
    struct cuda_kernel *kernel = allocate(1, sizeof *kernel);
    if (!kernel)
        return SINTER_NO_MEMORY;
    cuda_enter(device);
    sinter_status status = CU(device, ModuleLoadData, &kernel->module, binary->data);
    if (status == SINTER_OK) {
        status = prepare_function(device, kernel, shape);
        if (status != SINTER_OK)
            cu.ModuleUnload(kernel->module);
    }
    if (status == SINTER_OK)
        *handle = kernel;
    else
        free(kernel);
    return cuda_leave(status);
}

void cuda_unload_kernel(sinter_device *device, void *handle) {
    struct cuda_kernel *kernel = handle;
    cuda_enter(device);
    cu.ModuleUnload(kernel->module);
    cuda_leave(SINTER_OK);
    free(kernel);
}

bool cuda_choose_blas(sinter_device *device, struct blas_call *call) {
    int version = 0;
    if (cu.DriverGetVersion(&version) || !blas_load(version))
        return false;
    if (!device)
        return true;
    bool chosen = blas_choose(&cuda_enter(device)->blas, device->target.compute_capability, call);
    cuda_leave(SINTER_OK);
    return chosen;
}

// With PDL (programmatic dependent launch), the kernel may start while the one before it runs, and waits for it by
// itself.
static sinter_status launch_kernel(sinter_device *device, const struct launch *launch, bool pdl) {
    const struct cuda_state *state = device->state;
    if (!launch->kernel)
        return blas_run(&state->blas, launch, state->stream);
    uint64_t arguments[MAX_MEMORY + MAX_WORDS / 2 + 1];
    for (int i = 0; i < launch->memory_count; i++)
        arguments[i] = launch->memory[i].buffer->address + (uint64_t)launch->memory[i].offset;
    arguments[launch->memory_count + launch->word_count / 2] = 0;
    memcpy(arguments + launch->memory_count, launch->words, (size_t)launch->word_count * sizeof(uint32_t));
    struct cu_launch_attribute attributes[] = {{.id = CU_LAUNCH_PDL, .value.flag = 1},
                                               {.id = CU_LAUNCH_CLUSTER, .value.size = {2, 1, 1}}};
    struct cu_launch config = {.grid = {(unsigned)launch->blocks, 1, 1},
                               .block = {(unsigned)launch->threads, 1, 1},
                               .shared_bytes = (unsigned)launch->shared_bytes,
                               .stream = state->stream,
                               .attributes = attributes + !pdl,
                               .attribute_count = pdl + launch->clustered};
    const struct cuda_kernel *kernel = launch->kernel->handle;
    return CU_WORK(device, LaunchKernelEx, &config, kernel->function, (void *[]){arguments}, NULL);
}

static sinter_status launch_all(sinter_device *device, const struct plan *plan) {
    bool has_pdl = device->target.features & FEATURE_PDL;
    for (int i = 0; i < plan->launch_count; i++) {
        sinter_status status = launch_kernel(device, &plan->launches[i], has_pdl && i > 0);
        if (status != SINTER_OK)
            return FAIL(status, "%s (launching %s)", sinter_last_error(), plan->labels[plan->launches[i].group]);
    }
    return SINTER_OK;
}

// What is captured next follows the launches that the mask counts back from `index`, and no others.
static bool follow(void *stream, void *const nodes[RECENT_LAUNCHES], int index, uint32_t mask) {
    void *followed[RECENT_LAUNCHES];
    size_t count = 0;
    for (int back = 1; back < RECENT_LAUNCHES && back <= index; back++)
        if (mask >> back & 1)
            followed[count++] = nodes[(index - back) % RECENT_LAUNCHES];
    return !cu.StreamUpdateCaptureDependencies(stream, count ? followed : NULL, count, CU_CAPTURE_SET_DEPENDENCIES);
}

static bool capture_launches(sinter_device *device, const struct plan *plan) {
    void *stream = ((const struct cuda_state *)device->state)->stream, *nodes[RECENT_LAUNCHES];
    bool has_pdl = device->target.features & FEATURE_PDL;
    struct branches branches = {0};
    for (int i = 0; i < plan->launch_count; i++) {
        uint32_t waits = direct_waits(&branches, plan, i);
        void *const *newest = NULL;
        size_t count = 0;
        int capturing = 0;
        if (!follow(stream, nodes, i, waits) ||
            launch_kernel(device, &plan->launches[i], has_pdl && waits) != SINTER_OK ||
            cu.StreamGetCaptureInfo(stream, &capturing, NULL, NULL, &newest, &count) || count != 1)
            return false;
        nodes[i % RECENT_LAUNCHES] = *newest;
    }
    return follow(stream, nodes, plan->launch_count, ~0U); // a capture must end with its branches joined
}

// Gives NULL on any trouble, such as another thread synchronising the device: the plan is then launched directly.
static void *record(sinter_device *device, const struct plan *plan) {
    const struct cuda_state *state = device->state;
    void *graph = NULL, *executable = NULL;
    if (cu.StreamBeginCapture(state->stream, CU_CAPTURE_RELAXED))
        return NULL;
    bool captured = capture_launches(device, plan);
    captured &= !cu.StreamEndCapture(state->stream, &graph);
    if (captured && cu.GraphInstantiateWithFlags(&executable, graph, 0))
        executable = NULL;
    if (graph)
        cu.GraphDestroy(graph);
    return executable;
}

sinter_status cuda_run(sinter_device *device, struct plan *plan) {
    struct cuda_state *state = cuda_enter(device);
    sinter_status status =
        plan->recording ? CU_WORK(device, GraphLaunch, plan->recording, state->stream) : launch_all(device, plan);
    state->busy = true;
    // A plan is recorded once it repeats, while the card is busy with it, and ever more rarely if that fails.
    bool due = plan->runs && !(plan->runs & (plan->runs - 1));
    if (status == SINTER_OK && !plan->recording && due && plan->launch_count > 1) {
        os_lock(&state->capturing);
        plan->recording = record(device, plan);
        os_unlock(&state->capturing);
    }
    return cuda_leave(status);
}

void cuda_discard(sinter_device *device, void *recording) {
    cuda_enter(device);
    cu.GraphExecDestroy(recording);
    cuda_leave(SINTER_OK);
}

// Event i lies between launches i - 1 and i.
static sinter_status launch_between_events(sinter_device *device, const struct plan *plan, void **events,
                                           struct span *spans) {
    const struct cuda_state *state = device->state;
    for (int i = 0; i <= plan->launch_count; i++)
        TRY(CU(device, EventCreate, &events[i], 0));
    TRY(CU_WORK(device, EventRecord, events[0], state->stream));
    for (int i = 0; i < plan->launch_count; i++) {
        TRY(launch_kernel(device, &plan->launches[i], false));
        TRY(CU_WORK(device, EventRecord, events[i + 1], state->stream));
    }
    TRY(CU_WORK(device, StreamSynchronize, state->stream));
    for (int i = 0; i < plan->launch_count; i++) {
        float milliseconds = 0;
        TRY(CU_WORK(device, EventElapsedTime, &milliseconds, events[i], events[i + 1]));
        spans[i].start = i ? spans[i - 1].end : 0;
        spans[i].end = spans[i].start + milliseconds * 1e-3;
    }
    return SINTER_OK;
}

sinter_status cuda_run_timed(sinter_device *device, struct plan *plan, struct span *spans) {
    void **events = allocate((size_t)plan->launch_count + 1, sizeof(void *));
    if (!events)
        return SINTER_NO_MEMORY;
    cuda_enter(device)->busy = true;
    sinter_status status = launch_between_events(device, plan, events, spans);
    for (int i = 0; i <= plan->launch_count && events[i]; i++)
        cu.EventDestroy(events[i]);
    free((void *)events);
    return cuda_leave(status);
}
