// An open OpenCL device, and the parts of its driver. See backend/driver.h for what each part promises.
#ifndef SINTER_OPENCL_STATE_H
#define SINTER_OPENCL_STATE_H

#include "backend/driver.h"
#include "opencl/commands.h"
#include "opencl/features.h"
#include "opencl/library.h"

struct opencl_state {
    cl_platform_id platform;
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_command_queue timed_queue; // made for the first profile, as timestamps can slow a queue

    unsigned features;
    struct command_functions commands; // if the features have them
    int subgroup;                      // the device's own width, which tests may lower in the target
    int64_t local_bytes, total_bytes, allocated_bytes;
    char options[256]; // for the compiler

    bool busy;         // something other than small writes has been queued since the queue was last empty
    cl_event last_run; // the end of the latest plan, until it has been seen to succeed
    char *staging;     // holds small writes until the queue is next empty
    int64_t staged_bytes;
};

// capabilities.c
void opencl_describe(cl_device_id id, struct device_info *info);
// Fills the device's target, limits and identity, or says what it lacks.
sinter_status opencl_survey(sinter_device *device);

// memory.c
sinter_status opencl_start_transfers(sinter_device *device);
void opencl_stop_transfers(sinter_device *device);
sinter_status opencl_wait(sinter_device *device);
sinter_status opencl_allocate(struct buffer *buffer);
void opencl_release(struct buffer *buffer);
sinter_status opencl_write(struct buffer *buffer, int64_t offset, const void *data, int64_t size);
sinter_status opencl_write_later(struct buffer *buffer, int64_t offset, const void *data, int64_t size);
sinter_status opencl_read(struct buffer *buffer, int64_t offset, void *data, int64_t size);
sinter_status opencl_read_later(struct buffer *buffer, int64_t offset, void *data, int64_t size);
sinter_status opencl_fill(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size);
sinter_status opencl_copy(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset, int64_t size);
sinter_status opencl_allocate_pinned(sinter_device *device, size_t size, void **memory);
void opencl_release_pinned(sinter_device *device, void *memory);
sinter_status opencl_record_event(struct event *event);
sinter_status opencl_await_event(struct event *event);
void opencl_release_event(struct event *event);

// program.c
sinter_status opencl_compile(const sinter_device *device, const char *source, struct blob *binary);
sinter_status opencl_load(sinter_device *device, const struct blob *binary, const struct launch *shape, void **handle);
void opencl_unload(sinter_device *device, void *handle);
sinter_status opencl_new_kernel(cl_program program, cl_kernel *kernel);

// run.c
sinter_status opencl_run(sinter_device *device, struct plan *plan);
sinter_status opencl_run_timed(sinter_device *device, struct plan *plan, struct span *spans);
void opencl_discard(sinter_device *device, void *handle);

#endif
