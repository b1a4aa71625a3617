// CUDA devices and their memory.
#include "backend/slices.h"
#include "base/ascii.h"
#include "cuda/branches.h"
#include "cuda/compiler.h"
#include "cuda/landing.h"
#include "cuda/launcher.h"
#include "cuda/lower.h"
#include "cuda/nccl.h"
#include "cuda/peers.h"
#include "cuda/targets.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STAGING_BYTES = 4 << 20 };

static sinter_status describe(int ordinal, struct device_info *info) {
    int device, integrated;
    TRY(CU(NULL, DeviceGet, &device, ordinal));
    TRY(CU(NULL, DeviceGetName, info->description, (int)sizeof info->description, device));
    TRY(CU(NULL, DeviceGetAttribute, &integrated, CU_DEVICE_INTEGRATED, device));
    if (cu.DeviceGetPCIBusId(info->bus_id, (int)sizeof info->bus_id, device))
        info->bus_id[0] = '\0';
    for (char *letter = info->bus_id; *letter; letter++)
        *letter = ascii_lower(*letter);
    info->ordinal = device;
    info->is_gpu = true;
    info->shares_host_memory = integrated;
    return SINTER_OK;
}

static sinter_status cuda_list(struct device_info infos[MAX_DRIVER_DEVICES], int *count) {
    TRY(cuda_load());
    TRY(CU(NULL, DeviceGetCount, count));
    *count = (int)min64(*count, MAX_DRIVER_DEVICES);
    for (int i = 0; i < *count; i++)
        TRY(describe(i, &infos[i]));
    return SINTER_OK;
}

static sinter_status read_limits(sinter_device *device) {
    int major, minor, sm_count, shared_bytes, watchdog, version, card = device->info.ordinal;
    char compiler[256];
    TRY(CU(device, DriverGetVersion, &version));
    TRY(CU(device, DeviceGetAttribute, &major, CU_DEVICE_MAJOR, card));
    TRY(CU(device, DeviceGetAttribute, &minor, CU_DEVICE_MINOR, card));
    TRY(CU(device, DeviceGetAttribute, &sm_count, CU_DEVICE_SM_COUNT, card));
    TRY(CU(device, DeviceGetAttribute, &shared_bytes, CU_DEVICE_SHARED_BYTES, card));
    TRY(CU(device, DeviceGetAttribute, &watchdog, CU_DEVICE_WATCHDOG, card));
    TRY(cuda_compiler_open(version, 10 * major + minor, compiler, sizeof compiler));
    struct target *target = &device->target;
    TRY(cuda_target_of_card(10 * major + minor, sm_count, device->info.description, target));
    // A card that has no row of its own may have less.
    target->shared_bytes = (int)min64(target->shared_bytes, shared_bytes);
    // Even without tensor cores, an SM is this much faster than the slowest GPU's core.
    target->slice_work = watchdog ? 8 * SAFE_WORK_PER_SM * sm_count : 0;
    target->choose_blas = switch_is_on("SINTER_CUBLAS", true) ? cuda_choose_blas : NULL;
    device->max_buffer_size = MAX_TENSOR_SIZE;
    (void)snprintf(device->identity, sizeof device->identity, "%s, sm_%d%d, driver for CUDA %d.%d, %s",
                   device->info.description, major, minor, version / 1000, version % 1000 / 10, compiler);
    device->card_length = (int)(strlen(device->identity) - strlen(compiler));
    return SINTER_OK;
}

static void cuda_close(sinter_device *device) {
    struct cuda_state *state = cuda_enter(device);
    landing_close(&state->landing);
    if (state->stream) {
        cu.StreamSynchronize(state->stream);
        cu.StreamDestroy(state->stream);
    }
    blas_close(&state->blas);
    if (state->handover.handle)
        cu.EventDestroy(state->handover.handle);
    if (state->staging)
        cu.MemFreeHost(state->staging);
    cuda_leave(SINTER_OK);
    cu.DevicePrimaryCtxRelease(device->info.ordinal);
    free(state);
    device->state = NULL;
}

static sinter_status cuda_open(sinter_device *device) {
    TRY(read_limits(device));
    struct cuda_state *state = allocate(1, sizeof *state);
    if (!state)
        return SINTER_NO_MEMORY;
    sinter_status status = CU(device, DevicePrimaryCtxRetain, &state->context, device->info.ordinal);
    if (status != SINTER_OK) {
        free(state);
        return status;
    }
    device->state = state;
    state->handover.device = device;
    state->capturing = (os_mutex)OS_MUTEX_INIT;
    cuda_enter(device);
    status = CU(device, StreamCreate, &state->stream, CU_QUEUE_NON_BLOCKING);
    if (status == SINTER_OK)
        status = CU(device, MemHostAlloc, (void **)&state->staging, STAGING_BYTES, 0);
    if (cuda_leave(status) != SINTER_OK)
        cuda_close(device);
    return status;
}

static void cuda_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    cuda_enter(device);
    if (cu.MemGetInfo(free_bytes, total_bytes))
        *free_bytes = *total_bytes = 0;
    // There the driver counts the page cache as used. The host's own figure applies instead.
    if (device->info.shares_host_memory)
        *free_bytes = *total_bytes;
    cuda_leave(SINTER_OK);
}

static sinter_status synchronise(sinter_device *device) {
    struct cuda_state *state = device->state;
    TRY(CU_WORK(device, StreamSynchronize, state->stream));
    state->busy = false;
    state->staged = 0;
    state->launches_finished = device->counters.launches;
    state->reads_end = 0;
    return SINTER_OK;
}

static sinter_status cuda_wait(sinter_device *device) {
    if (!((struct cuda_state *)device->state)->busy)
        return SINTER_OK;
    cuda_enter(device);
    return cuda_leave(synchronise(device));
}

static sinter_status cuda_allocate(struct buffer *buffer) {
    cuda_enter(buffer->device);
    sinter_status status = cuda_leave(CU(buffer->device, MemAlloc, &buffer->address, (size_t)buffer->size));
    return status == SINTER_OK ? status : FAIL(status, "%s, for %" PRId64 " bytes", sinter_last_error(), buffer->size);
}

static void cuda_release(struct buffer *buffer) {
    struct cuda_state *state = cuda_enter(buffer->device);
    if (state->staged)
        cu.StreamSynchronize(state->stream);
    cu.MemFree(buffer->address);
    state->landing.refused = false;
    cuda_leave(SINTER_OK);
}

static void cuda_release_scratch(sinter_device *device) {
    landing_close(&cuda_enter(device)->landing);
    cuda_leave(SINTER_OK);
}

static uint64_t address_of(const struct buffer *buffer, int64_t offset) {
    return buffer->address + (uint64_t)offset;
}

static sinter_status upload(sinter_device *device, uint64_t address, const void *data, int64_t size) {
    struct cuda_state *state = device->state;
    if (size > SMALL_WRITE_BYTES) {
        TRY(CU_WORK(device, MemcpyHtoDAsync, address, data, (size_t)size, state->stream));
        return synchronise(device);
    }
    if (state->staged + size > STAGING_BYTES)
        TRY(synchronise(device));
    const char *staged = memcpy(state->staging + state->staged, data, (size_t)size);
    state->staged += round_up(size, 64);
    return CU_WORK(device, MemcpyHtoDAsync, address, staged, (size_t)size, state->stream);
}

static sinter_status cuda_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    cuda_enter(buffer->device);
    return cuda_leave(upload(buffer->device, address_of(buffer, offset), data, size));
}

static void *start_transfer(sinter_device *device) {
    struct cuda_state *state = cuda_enter(device);
    state->busy = true;
    return state->stream;
}

static sinter_status start_upload(sinter_device *device, uint64_t address, const void *data, int64_t size) {
    const struct cuda_state *state = device->state;
    uint64_t landed = 0;
    // The second queue would overtake a read that has yet to bring these bytes.
    if ((uintptr_t)data >= state->reads_end || (uintptr_t)data + (size_t)size <= state->reads_start)
        TRY(landing_reserve(device, size, &landed));
    if (!landed)
        return CU_WORK(device, MemcpyHtoDAsync, address, data, (size_t)size, state->stream);
    TRY(CU_WORK(device, MemcpyHtoDAsync, landed, data, (size_t)size, state->landing.stream));
    return landing_deliver(device, address, landed, size);
}

static sinter_status cuda_write_later(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    start_transfer(buffer->device);
    return cuda_leave(start_upload(buffer->device, address_of(buffer, offset), data, size));
}

static sinter_status cuda_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    struct cuda_state *state = buffer->device->state;
    uintptr_t start = (uintptr_t)data, end = start + (size_t)size;
    state->reads_start = state->reads_end && state->reads_start < start ? state->reads_start : start;
    state->reads_end = state->reads_end > end ? state->reads_end : end;
    void *stream = start_transfer(buffer->device);
    return cuda_leave(CU_WORK(buffer->device, MemcpyDtoHAsync, data, address_of(buffer, offset), (size_t)size, stream));
}

static sinter_status cuda_read(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    TRY(cuda_read_later(buffer, offset, data, size));
    return cuda_wait(buffer->device);
}

static sinter_status cuda_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    void *stream = start_transfer(buffer->device);
    return cuda_leave(CU_WORK(buffer->device, MemsetD8Async, address_of(buffer, offset), byte, (size_t)size, stream));
}

static sinter_status cuda_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                               int64_t size) {
    void *stream = start_transfer(to->device);
    return cuda_leave(CU_WORK(to->device, MemcpyDtoDAsync, address_of(to, to_offset), address_of(from, from_offset),
                              (size_t)size, stream));
}

static sinter_status cuda_record_event(struct event *event) {
    void *stream = cuda_enter(event->device)->stream;
    sinter_status status = event->handle ? SINTER_OK : CU(event->device, EventCreate, &event->handle, CU_EVENT_UNTIMED);
    return cuda_leave(status == SINTER_OK ? CU_WORK(event->device, EventRecord, event->handle, stream) : status);
}

static sinter_status cuda_await_event(struct event *event) {
    cuda_enter(event->device);
    return cuda_leave(CU_WORK(event->device, EventSynchronize, event->handle));
}

static void cuda_release_event(struct event *event) {
    cuda_enter(event->device);
    cu.EventDestroy(event->handle);
    cuda_leave(SINTER_OK);
}

static sinter_status cuda_allocate_pinned(sinter_device *device, size_t size, void **memory) {
    cuda_enter(device);
    return cuda_leave(CU(device, MemHostAlloc, memory, size, CU_HOST_PORTABLE) == SINTER_OK ? SINTER_OK
                                                                                            : SINTER_NO_MEMORY);
}

static void cuda_release_pinned(sinter_device *device, void *memory) {
    cuda_enter(device);
    cu.MemFreeHost(memory);
    cuda_leave(SINTER_OK);
}

static sinter_status compile_for_device(const sinter_device *device, const char *source, struct blob *binary) {
    return cuda_compile(device->target.compute_capability, source, binary);
}

static bool detach_compiler(const sinter_device *device) {
    return cuda_compiler_detach(device->target.compute_capability);
}

const struct driver cuda_driver = {
    .name = "cuda",
    .branch_reach = BRANCH_REACH,
    .list = cuda_list,
    .open = cuda_open,
    .close = cuda_close,
    .memory = cuda_memory,
    .wait = cuda_wait,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .release_scratch = cuda_release_scratch,
    .write = cuda_write,
    .read = cuda_read,
    .fill = cuda_fill,
    .copy = cuda_copy,
    .allocate_pinned = cuda_allocate_pinned,
    .release_pinned = cuda_release_pinned,
    .read_later = cuda_read_later,
    .write_later = cuda_write_later,
    .record_event = cuda_record_event,
    .await_event = cuda_await_event,
    .release_event = cuda_release_event,
    .copy_to_peer = cuda_copy_to_peer,
    .collectives = &nccl_collectives,
    .lower = cuda_lower,
    .compile = compile_for_device,
    .detach_compiler = detach_compiler,
    .load = cuda_load_kernel,
    .unload = cuda_unload_kernel,
    .run = cuda_run,
    .discard = cuda_discard,
    .run_timed = cuda_run_timed,
};
