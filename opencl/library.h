// The OpenCL loader's functions, found at run time, and its error codes as statuses.
#ifndef SINTER_OPENCL_LIBRARY_H
#define SINTER_OPENCL_LIBRARY_H

#include "base/base.h"

// Newer headers give names to optional queries. Every function but GetKernelSubGroupInfo is in OpenCL 1.2.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#define OPENCL_FUNCTIONS(REQUIRED, OPTIONAL)         \
    REQUIRED(BuildProgram)                           \
    REQUIRED(CreateBuffer)                           \
    REQUIRED(CreateCommandQueue)                     \
    REQUIRED(CreateContext)                          \
    REQUIRED(CreateKernel)                           \
    REQUIRED(CreateProgramWithBinary)                \
    REQUIRED(CreateProgramWithSource)                \
    REQUIRED(EnqueueCopyBuffer)                      \
    REQUIRED(EnqueueFillBuffer)                      \
    REQUIRED(EnqueueMapBuffer)                       \
    REQUIRED(EnqueueMarkerWithWaitList)              \
    REQUIRED(EnqueueNDRangeKernel)                   \
    REQUIRED(EnqueueReadBuffer)                      \
    REQUIRED(EnqueueUnmapMemObject)                  \
    REQUIRED(EnqueueWriteBuffer)                     \
    REQUIRED(Finish)                                 \
    REQUIRED(Flush)                                  \
    REQUIRED(GetDeviceIDs)                           \
    REQUIRED(GetDeviceInfo)                          \
    REQUIRED(GetEventInfo)                           \
    REQUIRED(GetEventProfilingInfo)                  \
    REQUIRED(GetExtensionFunctionAddressForPlatform) \
    REQUIRED(GetKernelWorkGroupInfo)                 \
    REQUIRED(GetPlatformIDs)                         \
    REQUIRED(GetPlatformInfo)                        \
    REQUIRED(GetProgramBuildInfo)                    \
    REQUIRED(GetProgramInfo)                         \
    REQUIRED(ReleaseCommandQueue)                    \
    REQUIRED(ReleaseContext)                         \
    REQUIRED(ReleaseEvent)                           \
    REQUIRED(ReleaseKernel)                          \
    REQUIRED(ReleaseMemObject)                       \
    REQUIRED(ReleaseProgram)                         \
    REQUIRED(SetKernelArg)                           \
    REQUIRED(WaitForEvents)                          \
    OPTIONAL(GetKernelSubGroupInfo)

#define DECLARE_FUNCTION(name) __typeof__(&cl##name) name; // NOLINT(bugprone-macro-parentheses)
struct opencl_functions {
    OPENCL_FUNCTIONS(DECLARE_FUNCTION, DECLARE_FUNCTION)
};
#undef DECLARE_FUNCTION

extern struct opencl_functions cl;

// Fills `cl`, once.
sinter_status opencl_load_library(void);

// For a call that makes or queries an object: running out of memory leaves the device usable.
sinter_status opencl_check(const char *call, cl_int code);
// For a call on the queue: after a failure it is unknown which commands ran, so the device is lost.
sinter_status opencl_check_queue(const char *call, cl_int code);

#define CALL_CL(name, ...) opencl_check("cl" #name, cl.name(__VA_ARGS__))
#define QUEUE_CL(name, ...) opencl_check_queue("cl" #name, cl.name(__VA_ARGS__))

#endif
