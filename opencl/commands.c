#include "opencl/commands.h"

#include <string.h>

bool find_command_functions(cl_platform_id platform, struct command_functions *functions) {
    const struct {
        const char *name;
        void *place;
    } wanted[] = {{"clCreateCommandBufferKHR", (void *)&functions->create},
                  {"clCommandNDRangeKernelKHR", (void *)&functions->add_kernel},
                  {"clFinalizeCommandBufferKHR", (void *)&functions->finalize},
                  {"clEnqueueCommandBufferKHR", (void *)&functions->enqueue},
                  {"clReleaseCommandBufferKHR", (void *)&functions->release}};
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        void *address = cl.GetExtensionFunctionAddressForPlatform(platform, wanted[i].name);
        if (!address)
            return false;
        memcpy(wanted[i].place, (void *)&address, sizeof address);
    }
    return true;
}

void *record_commands(const struct command_functions *functions, cl_command_queue queue, const struct plan *plan,
                      const cl_kernel *kernels) {
    cl_int code;
    void *commands = functions->create(1, &queue, NULL, &code);
    if (code != CL_SUCCESS)
        return NULL;
    // Each launch names the one before it, as early versions do not promise to keep the queue's order.
    cl_uint point = 0;
    for (int i = 0; code == CL_SUCCESS && i < plan->launch_count; i++) {
        size_t threads = (size_t)plan->launches[i].threads, total = threads * (size_t)plan->launches[i].blocks;
        cl_uint before = point;
        code = functions->add_kernel(commands, NULL, NULL, kernels[i], 1, NULL, &total, &threads, i > 0,
                                     i > 0 ? &before : NULL, &point, NULL);
    }
    if (code == CL_SUCCESS && functions->finalize(commands) == CL_SUCCESS)
        return commands;
    functions->release(commands);
    return NULL;
}
