// Compiles source to a program binary, and loads binaries. A kernel's handle is its cl_program.
#include "opencl/state.h"

#include <stdlib.h>
#include <string.h>

static sinter_status build(const struct opencl_state *state, cl_program program) {
    sinter_status status = CALL_CL(BuildProgram, program, 1, &state->id, state->options, NULL, NULL);
    size_t size = 0;
    if (status == SINTER_OK ||
        cl.GetProgramBuildInfo(program, state->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS)
        return status;
    char *log = allocate(size + 1, 1);
    if (log && cl.GetProgramBuildInfo(program, state->id, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS)
        set_message("%s: %s", sinter_last_error(), log);
    free(log);
    return status;
}

static sinter_status save_binary(cl_program program, struct blob *binary) {
    TRY(CALL_CL(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, NULL));
    if (binary->size == 0)
        return FAIL(SINTER_UNAVAILABLE, "the OpenCL driver gives no program binaries");
    binary->data = allocate(binary->size, 1);
    if (!binary->data)
        return SINTER_NO_MEMORY;
    return CALL_CL(GetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary->data, &binary->data, NULL);
}

// Each binding is a parameter of its own, and the preprocessor cannot count. So SLOTS_3(X) is X(0) X(1) X(2).
static void define_slot_lists(struct text *text) {
    text_add(text, "#define SLOTS_0(X)\n");
    for (int i = 0; i < MAX_MEMORY; i++)
        text_printf(text, "#define SLOTS_%d(X) SLOTS_%d(X) X(%d)\n", i + 1, i, i);
    text_add(text, "#line 1\n");
}

sinter_status opencl_compile(const sinter_device *device, const char *source, struct blob *binary) {
    const struct opencl_state *state = device->state;
    *binary = (struct blob){0};
    struct text header = {0};
    define_slot_lists(&header);
    if (header.failed) {
        text_free(&header);
        return SINTER_NO_MEMORY;
    }
    cl_int code;
    cl_program program =
        cl.CreateProgramWithSource(state->context, 2, (const char *[]){header.data, source}, NULL, &code);
    text_free(&header);
    TRY(opencl_check("clCreateProgramWithSource", code));
    sinter_status status = build(state, program);
    if (status == SINTER_OK)
        status = save_binary(program, binary);
    cl.ReleaseProgram(program);
    if (status != SINTER_OK) {
        free(binary->data);
        *binary = (struct blob){0};
    }
    return status;
}

sinter_status opencl_new_kernel(cl_program program, cl_kernel *kernel) {
    cl_int code;
    *kernel = cl.CreateKernel(program, "sinter_kernel", &code);
    return opencl_check("clCreateKernel", code);
}

static sinter_status check_subgroup(const sinter_device *device, cl_kernel kernel, size_t threads) {
    const struct opencl_state *state = device->state;
    size_t width = 0, needed = (size_t)min64(device->target.subgroup, (int64_t)threads);
    if (!(state->features & OPENCL_KHR_SHUFFLE) || needed == 0)
        return SINTER_OK;
    TRY(CALL_CL(GetKernelSubGroupInfo, kernel, state->id, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, sizeof threads,
                &threads, sizeof width, &width, NULL));
    if (width == 0 || width % needed != 0)
        return FAIL(SINTER_UNSUPPORTED, "the kernel was compiled for subgroups of %zu and needs %zu", width, needed);
    return SINTER_OK;
}

static sinter_status check_limits(const sinter_device *device, cl_kernel kernel, const struct launch *shape) {
    const struct opencl_state *state = device->state;
    size_t threads = 0;
    cl_ulong local_bytes = 0;
    TRY(CALL_CL(GetKernelWorkGroupInfo, kernel, state->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof threads, &threads, NULL));
    TRY(CALL_CL(GetKernelWorkGroupInfo, kernel, state->id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes,
                NULL));
    if ((size_t)shape->threads > threads)
        return FAIL(SINTER_UNSUPPORTED, "the kernel allows %zu threads in a block, not %d", threads, shape->threads);
    if ((int64_t)local_bytes > state->local_bytes)
        return FAIL(SINTER_UNSUPPORTED, "the kernel needs %lld bytes of local memory and the device has %lld",
                    (long long)local_bytes, (long long)state->local_bytes);
    return check_subgroup(device, kernel, (size_t)shape->threads);
}

static sinter_status check_program(const sinter_device *device, cl_program program, const struct launch *shape) {
    cl_kernel kernel;
    TRY(build(device->state, program));
    TRY(opencl_new_kernel(program, &kernel));
    sinter_status status = check_limits(device, kernel, shape);
    cl.ReleaseKernel(kernel);
    return status;
}

sinter_status opencl_load(sinter_device *device, const struct blob *binary, const struct launch *shape, void **handle) {
    const struct opencl_state *state = device->state;
    const unsigned char *bytes = binary->data;
    cl_int code;
    cl_program program = cl.CreateProgramWithBinary(state->context, 1, &state->id, &binary->size, &bytes, NULL, &code);
    TRY(opencl_check("clCreateProgramWithBinary", code));
    sinter_status status = check_program(device, program, shape);
    if (status == SINTER_OK)
        *handle = program;
    else
        cl.ReleaseProgram(program);
    return status;
}

void opencl_unload(sinter_device *device, void *handle) {
    (void)device;
    cl.ReleaseProgram(handle);
}
