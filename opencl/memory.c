// Buffers, transfers and waiting.
#include "opencl/state.h"

#include <string.h>

enum {
    STAGING_BYTES = 4 << 20,
    MAX_FILL_BYTES = 1 << 30, // drivers fill with kernels of their own, some of which count in 32 bits
    PINNED_HEADER_BYTES = BUFFER_ALIGNMENT,
};

// A wait may succeed although a command failed; only its own event tells.
static sinter_status check_last_run(struct opencl_state *state) {
    if (!state->last_run)
        return SINTER_OK;
    cl_int outcome = CL_COMPLETE;
    TRY(QUEUE_CL(GetEventInfo, state->last_run, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof outcome, &outcome, NULL));
    if (outcome > CL_COMPLETE)
        return SINTER_OK;
    cl.ReleaseEvent(state->last_run);
    state->last_run = NULL;
    return opencl_check_queue("a kernel", outcome);
}

static sinter_status finish(struct opencl_state *state) {
    TRY(QUEUE_CL(Finish, state->queue));
    state->busy = false;
    state->staged_bytes = 0;
    return check_last_run(state);
}

sinter_status opencl_wait(sinter_device *device) {
    struct opencl_state *state = device->state;
    return state->busy ? finish(state) : SINTER_OK;
}

void opencl_release_event(struct event *event) {
    cl.ReleaseEvent(event->handle);
    event->handle = NULL;
}

sinter_status opencl_record_event(struct event *event) {
    const struct opencl_state *state = event->device->state;
    cl_event marker;
    TRY(QUEUE_CL(EnqueueMarkerWithWaitList, state->queue, 0, NULL, &marker));
    if (event->handle)
        opencl_release_event(event);
    event->handle = marker;
    return QUEUE_CL(Flush, state->queue);
}

sinter_status opencl_await_event(struct event *event) {
    TRY(QUEUE_CL(WaitForEvents, 1, (cl_event[]){event->handle}));
    return check_last_run(event->device->state);
}

// The mapping starts with its own handle, so that releasing it needs no table.
sinter_status opencl_allocate_pinned(sinter_device *device, size_t size, void **memory) {
    struct opencl_state *state = device->state;
    if (size > (size_t)device->max_buffer_size - PINNED_HEADER_BYTES)
        return FAIL(SINTER_NO_MEMORY, "%zu bytes of pinned memory are more than one OpenCL buffer holds", size);
    size += PINNED_HEADER_BYTES;
    cl_int code;
    cl_mem handle = cl.CreateBuffer(state->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, NULL, &code);
    TRY(opencl_check("clCreateBuffer", code));
    char *mapping =
        cl.EnqueueMapBuffer(state->queue, handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &code);
    if (code != CL_SUCCESS) {
        cl.ReleaseMemObject(handle);
        return opencl_check("clEnqueueMapBuffer", code == CL_MAP_FAILURE ? CL_OUT_OF_HOST_MEMORY : code);
    }
    memcpy(mapping, &handle, sizeof(cl_mem));
    *memory = mapping + PINNED_HEADER_BYTES;
    return SINTER_OK;
}

void opencl_release_pinned(sinter_device *device, void *memory) {
    struct opencl_state *state = device->state;
    char *mapping = (char *)memory - PINNED_HEADER_BYTES;
    cl_mem handle;
    memcpy(&handle, mapping, sizeof(cl_mem));
    cl.EnqueueUnmapMemObject(state->queue, handle, mapping, 0, NULL, NULL);
    cl.Finish(state->queue);
    cl.ReleaseMemObject(handle);
}

sinter_status opencl_start_transfers(sinter_device *device) {
    struct opencl_state *state = device->state;
    void *staging = NULL;
    TRY(opencl_allocate_pinned(device, STAGING_BYTES, &staging));
    state->staging = staging;
    return SINTER_OK;
}

void opencl_stop_transfers(sinter_device *device) {
    struct opencl_state *state = device->state;
    if (state->staging)
        opencl_release_pinned(device, state->staging);
    if (state->last_run)
        cl.ReleaseEvent(state->last_run);
}

sinter_status opencl_allocate(struct buffer *buffer) {
    struct opencl_state *state = buffer->device->state;
    TRY(opencl_wait(buffer->device)); // so that earlier work's failure is not taken for a lack of memory
    cl_int code;
    cl_mem handle = cl.CreateBuffer(state->context, CL_MEM_READ_WRITE, (size_t)buffer->size, NULL, &code);
    TRY(opencl_check("clCreateBuffer", code));
    // Drivers put off allocating until first use, which would move the failure to some later launch.
    uint32_t zero = 0;
    sinter_status status =
        CALL_CL(EnqueueWriteBuffer, state->queue, handle, CL_TRUE, 0, sizeof zero, &zero, 0, NULL, NULL);
    if (status != SINTER_OK) {
        cl.ReleaseMemObject(handle);
        return status;
    }
    buffer->handle = handle;
    state->allocated_bytes += buffer->size;
    return SINTER_OK;
}

void opencl_release(struct buffer *buffer) {
    struct opencl_state *state = buffer->device->state;
    // A queued write would keep the memory from the next allocation. A lost device fails the next call too.
    if (state->staged_bytes)
        cl.Finish(state->queue);
    cl.ReleaseMemObject(buffer->handle);
    state->allocated_bytes -= buffer->size;
}

sinter_status opencl_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    struct opencl_state *state = buffer->device->state;
    bool blocking = size > SMALL_WRITE_BYTES;
    if (!blocking) {
        if (state->staged_bytes + size > STAGING_BYTES)
            TRY(finish(state));
        data = memcpy(state->staging + state->staged_bytes, data, (size_t)size);
        state->staged_bytes += round_up(size, BUFFER_ALIGNMENT);
    }
    return QUEUE_CL(EnqueueWriteBuffer, state->queue, buffer->handle, blocking, (size_t)offset, (size_t)size, data, 0,
                    NULL, NULL);
}

sinter_status opencl_write_later(struct buffer *buffer, int64_t offset, const void *data, int64_t size) {
    struct opencl_state *state = buffer->device->state;
    state->busy = true;
    return QUEUE_CL(EnqueueWriteBuffer, state->queue, buffer->handle, CL_FALSE, (size_t)offset, (size_t)size, data, 0,
                    NULL, NULL);
}

sinter_status opencl_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    struct opencl_state *state = buffer->device->state;
    state->busy = true;
    return QUEUE_CL(EnqueueReadBuffer, state->queue, buffer->handle, CL_FALSE, (size_t)offset, (size_t)size, data, 0,
                    NULL, NULL);
}

sinter_status opencl_read(struct buffer *buffer, int64_t offset, void *data, int64_t size) {
    TRY(opencl_read_later(buffer, offset, data, size));
    return finish(buffer->device->state);
}

sinter_status opencl_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size) {
    struct opencl_state *state = buffer->device->state;
    uint32_t pattern = byte * 0x01010101U;
    state->busy = true;
    for (int64_t done = 0; done < size; done += MAX_FILL_BYTES)
        TRY(QUEUE_CL(EnqueueFillBuffer, state->queue, buffer->handle, &pattern, sizeof pattern, (size_t)(offset + done),
                     (size_t)min64(size - done, MAX_FILL_BYTES), 0, NULL, NULL));
    return SINTER_OK;
}

sinter_status opencl_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                          int64_t size) {
    struct opencl_state *state = to->device->state;
    state->busy = true;
    return QUEUE_CL(EnqueueCopyBuffer, state->queue, from->handle, to->handle, (size_t)from_offset, (size_t)to_offset,
                    (size_t)size, 0, NULL, NULL);
}
