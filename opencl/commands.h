// cl_khr_command_buffer, which queues a whole plan in one call. The extension is provisional, and headers hide or
// lack it, so the part that its versions 0.9.0 to 0.9.8 share is declared here.
#ifndef SINTER_OPENCL_COMMANDS_H
#define SINTER_OPENCL_COMMANDS_H

#include "backend/driver.h"
#include "opencl/library.h"

struct command_functions {
    void *(*create)(cl_uint queue_count, const cl_command_queue *queues, const cl_ulong *properties, cl_int *code);
    cl_int (*add_kernel)(void *commands, cl_command_queue queue, const cl_ulong *properties, cl_kernel kernel,
                         cl_uint dimensions, const size_t *offset, const size_t *total, const size_t *threads,
                         cl_uint wait_count, const cl_uint *waits, cl_uint *point, void **mutable_command);
    cl_int (*finalize)(void *commands);
    cl_int (*enqueue)(cl_uint queue_count, cl_command_queue *queues, void *commands, cl_uint wait_count,
                      const cl_event *waits, cl_event *event);
    cl_int (*release)(void *commands);
};

// False unless the platform has every one.
bool find_command_functions(cl_platform_id platform, struct command_functions *functions);
// `kernels` are the plan's launches, with their arguments set. Gives NULL on any trouble.
void *record_commands(const struct command_functions *functions, cl_command_queue queue, const struct plan *plan,
                      const cl_kernel *kernels);

#endif
