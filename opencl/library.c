#include "opencl/library.h"

#include "base/os.h"

struct opencl_functions cl;

sinter_status opencl_load_library(void) {
#define REQUIRED(name) {"cl" #name, offsetof(struct opencl_functions, name), false},
#define OPTIONAL(name) {"cl" #name, offsetof(struct opencl_functions, name), true},
    static const struct os_symbol symbols[] = {OPENCL_FUNCTIONS(REQUIRED, OPTIONAL)};
    static const char *const names[] = {BY_SYSTEM("libOpenCL.so.1", "OpenCL.dll"), BY_SYSTEM("libOpenCL.so", NULL),
                                        NULL};
    static os_mutex lock = OS_MUTEX_INIT;
    static bool loaded;

    os_lock(&lock);
    loaded = loaded || os_load_library(names, symbols, COUNT_OF(symbols), &cl) == SINTER_OK;
    bool ready = loaded;
    os_unlock(&lock);
    if (!ready)
        return FAIL(SINTER_UNAVAILABLE, "no OpenCL loader (install %s): %s",
                    BY_SYSTEM("ocl-icd-libopencl1", "the GPU's driver"), sinter_last_error());
    return SINTER_OK;
}

static const char *error_name(cl_int code) {
#define NAMED(code) \
    { code, #code }
    static const struct {
        cl_int code;
        const char *name;
    } errors[] = {
        NAMED(CL_DEVICE_NOT_FOUND),
        NAMED(CL_DEVICE_NOT_AVAILABLE),
        NAMED(CL_COMPILER_NOT_AVAILABLE),
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        NAMED(CL_OUT_OF_RESOURCES),
        NAMED(CL_OUT_OF_HOST_MEMORY),
        NAMED(CL_BUILD_PROGRAM_FAILURE),
        NAMED(CL_MAP_FAILURE),
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
        NAMED(CL_INVALID_VALUE),
        NAMED(CL_INVALID_COMMAND_QUEUE),
        NAMED(CL_INVALID_BINARY),
        NAMED(CL_INVALID_BUILD_OPTIONS),
        NAMED(CL_INVALID_ARG_SIZE),
        NAMED(CL_INVALID_KERNEL_ARGS),
        NAMED(CL_INVALID_WORK_GROUP_SIZE),
        NAMED(CL_INVALID_BUFFER_SIZE),
        NAMED(CL_INVALID_GLOBAL_WORK_SIZE),
    };
    for (int i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            return errors[i].name;
    return "an error";
}

sinter_status opencl_check(const char *call, cl_int code) {
    if (code == CL_SUCCESS)
        return SINTER_OK;
    bool no_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                     code == CL_OUT_OF_RESOURCES || code == CL_INVALID_BUFFER_SIZE;
    return FAIL(no_memory ? SINTER_NO_MEMORY : SINTER_DEVICE_FAILED, "%s gave %s (%d)", call, error_name(code), code);
}

sinter_status opencl_check_queue(const char *call, cl_int code) {
    return opencl_check(call, code) == SINTER_OK ? SINTER_OK : SINTER_DEVICE_FAILED;
}
