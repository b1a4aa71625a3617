// Lists, opens and closes OpenCL devices.
#include "opencl/state.h"

#include <stdlib.h>

enum { MAX_PLATFORMS = 16, NO_PLATFORM_INSTALLED = -1001 };

// GPUs come first, so that "opencl0" is one if there is any.
static sinter_status find_devices(cl_device_id ids[MAX_DRIVER_DEVICES], int *count) {
    static const cl_device_type kinds[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
    *count = 0;
    TRY(opencl_load_library());
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    cl_int code = cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    if (code == NO_PLATFORM_INSTALLED || (code == CL_SUCCESS && platform_count == 0))
        return FAIL(SINTER_UNAVAILABLE, "the OpenCL loader found no driver: install the GPU's, or pocl-opencl-icd");
    if (opencl_check("clGetPlatformIDs", code) != SINTER_OK)
        return SINTER_UNAVAILABLE;

    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (int i = 0; i < min64(platform_count, MAX_PLATFORMS); i++) {
            cl_device_id found[MAX_DRIVER_DEVICES];
            cl_uint found_count = 0;
            // One broken platform must not hide the others.
            if (cl.GetDeviceIDs(platforms[i], kinds[kind], MAX_DRIVER_DEVICES, found, &found_count) != CL_SUCCESS)
                continue;
            for (int j = 0; j < min64(found_count, MAX_DRIVER_DEVICES) && *count < MAX_DRIVER_DEVICES; j++) {
                int seen = 0; // a simulator may be of every kind
                while (seen < *count && ids[seen] != found[j])
                    seen++;
                if (seen == *count)
                    ids[(*count)++] = found[j];
            }
        }
    }
    return *count ? SINTER_OK : FAIL(SINTER_UNAVAILABLE, "no installed OpenCL driver has a device");
}

static sinter_status opencl_list(struct device_info infos[MAX_DRIVER_DEVICES], int *count) {
    cl_device_id ids[MAX_DRIVER_DEVICES];
    TRY(find_devices(ids, count));
    for (int i = 0; i < *count; i++) {
        infos[i] = (struct device_info){.ordinal = i};
        opencl_describe(ids[i], &infos[i]);
    }
    return SINTER_OK;
}

static void opencl_close(sinter_device *device) {
    struct opencl_state *state = device->state;
    if (state->queue) {
        opencl_stop_transfers(device);
        cl.ReleaseCommandQueue(state->queue);
    }
    if (state->timed_queue)
        cl.ReleaseCommandQueue(state->timed_queue);
    if (state->context)
        cl.ReleaseContext(state->context);
    free(state);
    device->state = NULL;
}

static sinter_status start(sinter_device *device) {
    struct opencl_state *state = device->state;
    cl_device_id ids[MAX_DRIVER_DEVICES];
    int count;
    TRY(find_devices(ids, &count));
    if (device->info.ordinal >= count)
        return FAIL(SINTER_UNAVAILABLE, "the OpenCL device %s has gone", device->info.description);
    state->id = ids[device->info.ordinal];
    TRY(opencl_survey(device));

    cl_int code;
    state->context = cl.CreateContext(NULL, 1, &state->id, NULL, NULL, &code);
    TRY(opencl_check("clCreateContext", code));
    state->queue = cl.CreateCommandQueue(state->context, state->id, 0, &code);
    TRY(opencl_check("clCreateCommandQueue", code));
    return opencl_start_transfers(device);
}

static sinter_status opencl_open(sinter_device *device) {
    device->state = allocate(1, sizeof(struct opencl_state));
    if (!device->state)
        return SINTER_NO_MEMORY;
    sinter_status status = start(device);
    if (status != SINTER_OK)
        opencl_close(device);
    return status;
}

// OpenCL does not say what other programs use.
static void opencl_memory(sinter_device *device, size_t *free_bytes, size_t *total_bytes) {
    const struct opencl_state *state = device->state;
    *total_bytes = (size_t)state->total_bytes;
    *free_bytes = (size_t)max64(0, state->total_bytes - state->allocated_bytes);
}

// The compiler is somewhere in the vendor's driver. Only Windows locks the environment that it reads.
static bool detach_compiler(const sinter_device *device) {
    (void)device;
    return BY_SYSTEM(false, true);
}

const struct driver opencl_driver = {
    .name = "opencl",
    .list = opencl_list,
    .open = opencl_open,
    .close = opencl_close,
    .memory = opencl_memory,
    .wait = opencl_wait,
    .allocate = opencl_allocate,
    .release = opencl_release,
    .write = opencl_write,
    .read = opencl_read,
    .fill = opencl_fill,
    .copy = opencl_copy,
    .allocate_pinned = opencl_allocate_pinned,
    .release_pinned = opencl_release_pinned,
    .read_later = opencl_read_later,
    .write_later = opencl_write_later,
    .record_event = opencl_record_event,
    .await_event = opencl_await_event,
    .release_event = opencl_release_event,
    .lower = generate_group,
    .compile = opencl_compile,
    .detach_compiler = detach_compiler,
    .load = opencl_load,
    .unload = opencl_unload,
    .run = opencl_run,
    .discard = opencl_discard,
    .run_timed = opencl_run_timed,
};
