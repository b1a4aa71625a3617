// A stand-in driver, for one thread at a time. Its memory is the host's, and every kernel is the probe:
// x * rms_norm(x) on two values, from its first address to the next that differs.
// A stream does nothing until something waits for it, so that a missing wait gives a wrong answer.
#include "tests/stand_ins/stand_in.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define X(name, suffix, parameters) int cu##name parameters __asm__("cu" #name suffix);
CUDA_FUNCTIONS(X)
CUDA_12_FUNCTIONS(X)
#undef X

enum {
    MAX_BLOCKS = 256,
    MAX_RECORDED = 64,
    ALIGNMENT = 256,
    MAX_CARDS = STAND_IN_MAX_CARDS,
    MAX_STREAMS = 2,
    MAX_QUEUED = 256,
    LARGEST_OBJECT = 1 << 30
};

struct recording {
    int count;
    uint64_t addresses[MAX_RECORDED][3];
};

// A point in one of a card's streams.
struct event {
    int card, stream, kernels_launched;
    int64_t commands;
};

struct command {
    enum { COPY, FILL, ADD, KERNEL, FOLLOW } kind;
    void *to;
    const void *from;
    size_t size;
    int byte;
    struct event leader;
};

struct stream {
    struct context *context; // NULL if it is free
    struct command queue[MAX_QUEUED];
    int64_t sent, done;
};

static struct context {
    struct stream streams[MAX_STREAMS];
    bool reaches[MAX_CARDS];
    _Atomic bool stuck; // in a sum with a card that has faulted
    size_t allocated;
    _Atomic int pending_fault, fault;
} contexts[MAX_CARDS];

struct stand_in_state stand_in;
static struct block {
    uint64_t address;
    size_t size;
    struct context *context;
} blocks[MAX_BLOCKS];
static struct recording *capture;
static int context_users, kernels_launched;
static _Thread_local struct context *current;

// Most calls need a current context, and fail for good once a fault of one of its kernels has been seen.
#define REQUIRE_CONTEXT()           \
    if (!current || current->fault) \
    return current ? current->fault : STAND_IN_CUDA_ERROR_INVALID_CONTEXT

static int driver_version(void) {
    return stand_in_setting("STAND_IN_DRIVER", 13000);
}

static int card(void) {
    return stand_in_setting("STAND_IN_CARD", 86);
}

static int max_threads(void) {
    return stand_in_setting("STAND_IN_MAX_THREADS", 1024);
}

static size_t memory_bytes(void) {
    return (size_t)stand_in_setting("STAND_IN_MEBIBYTES", 1024) << 20;
}

// NOLINTNEXTLINE(misc-no-recursion): one stream may wait for another
static void run_until(struct stream *stream, int64_t commands) {
    while (stream->done < commands) {
        const struct command *command = &stream->queue[stream->done++ % MAX_QUEUED];
        const float *x = command->from;
        if (command->kind == COPY) {
            memmove(command->to, command->from, command->size);
        } else if (command->kind == FILL) {
            memset(command->to, command->byte, command->size);
        } else if (command->kind == ADD) {
            for (size_t i = 0; i < command->size / sizeof *x; i++)
                ((float *)command->to)[i] += x[i];
        } else if (command->kind == FOLLOW) {
            run_until(&contexts[command->leader.card].streams[command->leader.stream], command->leader.commands);
        } else {
            float norm = sqrtf((x[0] * x[0] + x[1] * x[1]) / 2);
            memcpy(command->to, (float[]){x[0] * x[0] / norm, x[1] * x[1] / norm}, 2 * sizeof(float));
            stand_in.queued_kernels--;
        }
    }
}

static bool counts_down_to_zero(int *count) {
    return *count > 0 && --*count == 0;
}

static void append(struct command command, struct stream *stream) {
    run_until(stream, stream->sent - MAX_QUEUED + 1);
    stream->queue[stream->sent++ % MAX_QUEUED] = command;
}

static struct event end_of(const struct stream *stream) {
    return (struct event){(int)(stream->context - contexts), (int)(stream - stream->context->streams), kernels_launched,
                          stream->sent};
}

static int enqueue(struct command command, struct stream *stream) {
    REQUIRE_CONTEXT();
    if (stream->context != current)
        return STAND_IN_CUDA_ERROR_INVALID_HANDLE;
    if (command.kind != FOLLOW && (!command.to || (command.kind != FILL && !command.from)))
        return STAND_IN_CUDA_ERROR_INVALID_VALUE;
    if (command.kind != KERNEL && counts_down_to_zero(&stand_in.commands_until_refusal))
        return CU_OUT_OF_MEMORY;
    stand_in.side_copies += command.kind == COPY && stream != current->streams;
    append(command, stream);
    // A second stream runs as early as it may, and the first as late, so a missing wait between them shows either way.
    if (stream != current->streams && command.kind == COPY && stream->done == stream->sent - 1)
        run_until(stream, stream->sent);
    return 0;
}

// Freeing memory waits for every card.
static void run_everything(void) {
    for (int i = 0; i < MAX_CARDS; i++)
        for (struct stream *stream = contexts[i].streams; stream < contexts[i].streams + MAX_STREAMS; stream++)
            run_until(stream, stream->sent);
}

#ifdef _WIN32
#define posix_memalign(object, alignment, size) (!(*(object) = _aligned_malloc(size, alignment)))
#define free _aligned_free
#endif

static int create(void **object, size_t size) {
    bool refused = counts_down_to_zero(&stand_in.allocations_until_refusal);
    if (refused || size > LARGEST_OBJECT || posix_memalign(object, ALIGNMENT, size) != 0)
        return CU_OUT_OF_MEMORY;
    memset(*object, 0, size);
    stand_in.live_objects++;
    return 0;
}

static int destroy(void *object) {
    free(object);
    stand_in.live_objects--;
    return current ? current->fault : 0;
}

int cuInit(unsigned flags) {
    return card() ? 0 : CU_NO_DEVICE;
}

int cuDriverGetVersion(int *version) {
    *version = driver_version();
    return 0;
}

int cuGetErrorString(int code, const char **meaning) {
    *meaning = code == STAND_IN_CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : NULL;
    return *meaning ? 0 : STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuDeviceGetCount(int *count) {
    *count = stand_in_setting("STAND_IN_CARDS", 1);
    return *count <= MAX_CARDS ? 0 : STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    (void)snprintf(name, (size_t)size, "%s", getenv("STAND_IN_NAME") ? getenv("STAND_IN_NAME") : "Stand-in card");
    return 0;
}

int cuDeviceGetPCIBusId(char *id, int size, int device) {
    (void)snprintf(id, (size_t)size, "0000:%02X:00.0", 0xfe - device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int values[][2] = {
        {CU_DEVICE_SM_COUNT, stand_in_setting("STAND_IN_CORES", 28)},
        {CU_DEVICE_WATCHDOG, stand_in_setting("STAND_IN_WATCHDOG", 0)},
        {CU_DEVICE_INTEGRATED, stand_in_setting("STAND_IN_INTEGRATED", -1) == device},
        {CU_DEVICE_MAJOR, card() / 10},
        {CU_DEVICE_MINOR, card() % 10},
        {CU_DEVICE_SHARED_BYTES, stand_in_setting("STAND_IN_SHARED_KIB", card() < 70 ? 48 : 64) << 10}};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        *value = values[i][1];
        if (values[i][0] == attribute)
            return 0;
    }
    return STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &contexts[device];
    context_users++;
    stand_in.live_objects++;
    return 0;
}

int cuDevicePrimaryCtxRelease(int device) {
    stand_in.live_objects--;
    context_users--;
    for (int i = 0; !context_users && i < MAX_CARDS; i++)
        contexts[i].fault = contexts[i].pending_fault = 0;
    return 0;
}

// The stack of contexts is one deep.
int cuCtxPushCurrent(void *context) {
    current = current ? NULL : context;
    return current ? 0 : STAND_IN_CUDA_ERROR_INVALID_CONTEXT;
}

int cuCtxPopCurrent(void **context) {
    *context = current;
    current = NULL;
    return 0;
}

static bool peers_are(const char *way) {
    const char *behaviour = getenv("STAND_IN_PEERS");
    return behaviour && strcmp(behaviour, way) == 0;
}

int cuDeviceCanAccessPeer(int *can, int device, int peer) {
    *can = device != peer && !peers_are("none");
    return 0;
}

int cuCtxEnablePeerAccess(void *peer, unsigned flags) {
    REQUIRE_CONTEXT();
    bool *reaches = &current->reaches[(struct context *)peer - contexts], before = *reaches;
    *reaches = true;
    return before ? CU_PEER_ACCESS_ALREADY_ENABLED : 0;
}

int cuCtxDisablePeerAccess(void *peer) {
    REQUIRE_CONTEXT();
    current->reaches[(struct context *)peer - contexts] = false;
    return 0;
}

int cuStreamCreate(void **stream, unsigned flags) {
    REQUIRE_CONTEXT();
    struct stream *made = &current->streams[current->streams[0].context != NULL];
    if (counts_down_to_zero(&stand_in.allocations_until_refusal) || made->context)
        return CU_OUT_OF_MEMORY;
    made->context = current;
    *stream = made;
    stand_in.live_objects++;
    return 0;
}

int cuStreamDestroy(void *stream) {
    ((struct stream *)stream)->context = NULL;
    return destroy(NULL);
}

static int wait_for(struct event point) {
    struct context *context = &contexts[point.card];
    while (context->stuck)
        continue;
    run_until(&context->streams[point.stream], point.commands);
    context->fault = context->pending_fault;
    REQUIRE_CONTEXT();
    return 0;
}

static _Thread_local int capture_mode;

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

// This alone may come from another thread. It acts as if the host were capturing a graph of its own.
int cuStreamQuery(void *stream) {
    enum { CAPTURE_UNSUPPORTED = 900 };
    REQUIRE_CONTEXT();
    if (capture_mode != CU_CAPTURE_RELAXED)
        return CAPTURE_UNSUPPORTED;
    return current->pending_fault ? current->pending_fault : CU_NOT_READY;
}

int cuStreamSynchronize(void *stream) {
    stand_in.stream_waits++;
    return wait_for(end_of(stream));
}

int cuStreamWaitEvent(void *stream, void *event, unsigned flags) {
    return enqueue((struct command){.kind = FOLLOW, .leader = *(struct event *)event}, stream);
}

int cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    REQUIRE_CONTEXT();
    *total_bytes = memory_bytes();
    *free_bytes = *total_bytes - current->allocated;
    return 0;
}

int cuMemAlloc(uint64_t *address, size_t size) {
    REQUIRE_CONTEXT();
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        void *memory = NULL;
        if (block->size)
            continue;
        if (size > memory_bytes() - current->allocated || create(&memory, size))
            break;
        *block = (struct block){*address = (uintptr_t)memory, size, current};
        current->allocated += size;
        return 0;
    }
    return CU_OUT_OF_MEMORY;
}

int cuMemFree(uint64_t address) {
    run_everything();
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        if (block->size && block->address == address) {
            block->context->allocated -= block->size;
            *block = (struct block){0};
            return destroy((void *)(uintptr_t)address);
        }
    }
    return STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    REQUIRE_CONTEXT();
    return create(memory, size);
}

int cuMemFreeHost(void *memory) {
    run_everything();
    return destroy(memory);
}

// NULL unless the range lies within one allocation on that card.
static void *device_bytes(const struct context *context, uint64_t address, size_t size) {
    for (const struct block *block = blocks; block < blocks + MAX_BLOCKS; block++)
        if (address >= block->address && size <= block->size && address - block->address <= block->size - size)
            return block->context == context ? (void *)(uintptr_t)address : NULL;
    return NULL;
}

static int transfer(void *to, const void *from, size_t size, void *stream) {
    return enqueue((struct command){.kind = COPY, .to = to, .from = from, .size = size}, stream);
}

int cuMemcpyHtoDAsync(uint64_t to, const void *from, size_t size, void *stream) {
    return transfer(device_bytes(current, to, size), from, size, stream);
}

int cuMemcpyDtoHAsync(void *to, uint64_t from, size_t size, void *stream) {
    return transfer(to, device_bytes(current, from, size), size, stream);
}

int cuMemcpyDtoDAsync(uint64_t to, uint64_t from, size_t size, void *stream) {
    return transfer(device_bytes(current, to, size), device_bytes(current, from, size), size, stream);
}

int cuMemcpyPeerAsync(uint64_t to, void *to_context, uint64_t from, void *from_context, size_t size, void *stream) {
    bool direct = ((struct context *)from_context)->reaches[(struct context *)to_context - contexts];
    stand_in.peer_copies++;
    stand_in.direct_copies += direct;
    return transfer(device_bytes(to_context, to, size), device_bytes(from_context, from, size),
                    direct && peers_are("lossy") ? size / 2 : size, stream);
}

// The first rank adds up the others' values when they are ready, and they then fetch the result.
int stand_in_add_across(const struct stand_in_sum *sum) {
    size_t size = sum->count * sizeof(float);
    struct stream *first = sum->streams[0];
    for (int i = 0; i < sum->ranks; i++) {
        struct context *context = ((struct stream *)sum->streams[i])->context;
        if (context != &contexts[sum->cards[i]] || !device_bytes(context, (uintptr_t)sum->values[i], size))
            return STAND_IN_CUDA_ERROR_INVALID_VALUE;
        for (int other = 0; context->pending_fault && other < sum->ranks; other++)
            contexts[sum->cards[other]].stuck = other != i;
    }
    for (int i = 1; i < sum->ranks; i++) {
        append((struct command){.kind = FOLLOW, .leader = end_of(sum->streams[i])}, first);
        append((struct command){.kind = ADD, .to = sum->values[0], .from = sum->values[i], .size = size}, first);
    }
    for (int i = 1; i < sum->ranks; i++)
        append((struct command){.kind = COPY, .to = sum->values[i], .from = sum->values[0], .size = size}, first);
    for (int i = 1; i < sum->ranks; i++)
        append((struct command){.kind = FOLLOW, .leader = end_of(first)}, sum->streams[i]);
    return 0;
}

void stand_in_end_sums(int card) {
    contexts[card].stuck = false;
}

int cuMemsetD8Async(uint64_t to, unsigned char byte, size_t size, void *stream) {
    return enqueue((struct command){.kind = FILL, .to = device_bytes(current, to, size), .size = size, .byte = byte},
                   stream);
}

// Machine code runs on cards of its major generation from its own up, under any driver of its toolkit's major version
// or later. PTX runs on any later card, but the driver must be as new as the toolkit.
static int check_image(const struct stand_in_image *image) {
    // The real NVRTC's machine code is taken on trust.
    if (memcmp(image, "\177ELF", 4) == 0)
        return 0;
    if (image->end != STAND_IN_IMAGE_END)
        return STAND_IN_CUDA_ERROR_INVALID_IMAGE;
    if (image->generation > card() || (!image->is_ptx && image->generation / 10 != card() / 10))
        return STAND_IN_CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (image->is_ptx)
        return image->toolkit > driver_version() ? STAND_IN_CUDA_ERROR_UNSUPPORTED_PTX_VERSION : 0;
    return image->toolkit / 1000 > driver_version() / 1000 ? STAND_IN_CUDA_ERROR_INVALID_IMAGE : 0;
}

int cuModuleLoadData(void **module, const void *image) {
    REQUIRE_CONTEXT();
    int code = check_image(image);
    return code ? code : create(module, 1);
}

int cuModuleUnload(void *module) {
    return destroy(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    *function = module;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute, void *function) {
    *value = max_threads();
    return attribute == CU_FUNCTION_MAX_THREADS ? 0 : STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

// The real NVRTC calls this, to reach the driver's cache.
int cuGetExportTable(const void **table, const void *id) {
    return STAND_IN_CUDA_ERROR_INVALID_VALUE;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    return 0;
}

static int start_kernel(const uint64_t addresses[3], void *stream) {
    const char *behaviour = getenv("STAND_IN_KERNELS");
    const float *x = device_bytes(current, addresses[0], 2 * sizeof(float));
    float *y = device_bytes(current, addresses[addresses[1] == addresses[0] ? 2 : 1], 2 * sizeof(float));
    if (counts_down_to_zero(&stand_in.commands_until_refusal))
        return CU_OUT_OF_MEMORY;
    kernels_launched++;
    if (behaviour && strcmp(behaviour, "fault") == 0)
        current->pending_fault = STAND_IN_CUDA_ERROR_ILLEGAL_ADDRESS;
    if (behaviour || !x || !y)
        return 0;
    stand_in.queued_kernels++;
    return enqueue((struct command){.kind = KERNEL, .to = y, .from = x}, stream);
}

int cuLaunchKernelEx(const struct cu_launch *launch, void *function, void **parameters, void **extra) {
    REQUIRE_CONTEXT();
    if (launch->block[0] > (unsigned)max_threads())
        return STAND_IN_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (capture && (capture->count == MAX_RECORDED || getenv("STAND_IN_NO_RECORDING")))
        return CU_OUT_OF_MEMORY;
    if (!capture)
        return start_kernel(parameters[0], launch->stream);
    memcpy(capture->addresses[capture->count++], parameters[0], sizeof *capture->addresses);
    return 0;
}

int cuEventCreate(void **event, unsigned flags) {
    REQUIRE_CONTEXT();
    int code = create(event, sizeof(struct event));
    if (!code)
        ((struct event *)*event)->card = (int)(current - contexts);
    return code;
}

int cuEventRecord(void *event, void *stream) {
    REQUIRE_CONTEXT();
    struct event *point = event;
    if (end_of(stream).card != point->card)
        return STAND_IN_CUDA_ERROR_INVALID_HANDLE;
    *point = end_of(stream);
    return 0;
}

int cuEventSynchronize(void *event) {
    return wait_for(*(struct event *)event);
}

// Every kernel takes a millisecond.
int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    REQUIRE_CONTEXT();
    *milliseconds = (float)(((struct event *)end)->kernels_launched - ((struct event *)start)->kernels_launched);
    return 0;
}

int cuEventDestroy(void *event) {
    return destroy(event);
}

int cuStreamBeginCapture(void *stream, int mode) {
    REQUIRE_CONTEXT();
    return create((void **)&capture, sizeof *capture);
}

// A recording is replayed in the order of its launches, whatever they wait for.
int cuStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id, void **graph, void *const **nodes,
                              size_t *count) {
    static void *const newest = NULL;
    *nodes = &newest;
    *count = 1;
    return 0;
}

int cuStreamUpdateCaptureDependencies(void *stream, void **nodes, size_t count, unsigned flags) {
    return 0;
}

int cuStreamEndCapture(void *stream, void **graph) {
    *graph = capture;
    capture = NULL;
    return 0;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    REQUIRE_CONTEXT();
    int code = create(executable, sizeof(struct recording));
    if (!code)
        memcpy(*executable, graph, sizeof(struct recording));
    return code;
}

int cuGraphLaunch(void *executable, void *stream) {
    REQUIRE_CONTEXT();
    const struct recording *recording = executable;
    int code = 0;
    for (int i = 0; !code && i < recording->count; i++)
        code = start_kernel(recording->addresses[i], stream);
    return code;
}

int cuGraphDestroy(void *graph) {
    return destroy(graph);
}

int cuGraphExecDestroy(void *executable) {
    return destroy(executable);
}
