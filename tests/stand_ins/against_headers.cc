// Compiles only if Sinter's declarations, and the stand-ins' codes, agree with NVIDIA's headers.
// It is C++ because C cannot take a function's type apart.
#include "cuda/blas_abi.h"
#include "tests/stand_ins/stand_in.h"

#include <cuda.h>
#include <nvrtc.h>
#include <string_view>
#include <type_traits>

template <class A, class B> constexpr bool passed_alike() {
    if constexpr (!std::is_pointer_v<A> || !std::is_pointer_v<B>) {
        return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;
    } else {
        // Handles are opaque. What is written through a pointer must have the right size.
        using To = std::remove_pointer_t<B>;
        if constexpr (std::is_scalar_v<To>)
            return passed_alike<std::remove_pointer_t<A>, To>();
        else
            return true;
    }
}

template <class Result, class... Theirs, class... Ours>
constexpr bool called_alike(Result (*)(Theirs...), int (*)(Ours...)) {
    return sizeof(Result) == sizeof(int) && (passed_alike<Theirs, Ours>() && ...);
}

// Newer headers name a second version of this one, with the same parameters. Every driver has the first.
constexpr std::string_view as_loaded(std::string_view name) {
    return name == "cuEventElapsedTime_v2" ? "cuEventElapsedTime" : name;
}

#define TEXT(name) #name
#define EXPANDED(name) TEXT(name)
#define CHECK_FUNCTION(function, symbol, parameters)                       \
    static_assert(as_loaded(EXPANDED(function)) == symbol, symbol);        \
    static_assert(called_alike(function, static_cast<int(*) parameters>(nullptr)), symbol);

#define X(name, suffix, parameters) CHECK_FUNCTION(cu##name, "cu" #name suffix, parameters)
CUDA_FUNCTIONS(X)
#if CUDA_VERSION < 13000
CUDA_12_FUNCTIONS(X)
#endif
#undef X
#define X(name, parameters) CHECK_FUNCTION(nvrtc##name, "nvrtc" #name, parameters)
NVRTC_FUNCTIONS(X)
#undef X

#define SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs), #theirs);
#define X(name, value) SAME(value, name)
STAND_IN_CODES(X)
#undef X

SAME(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY)
SAME(CU_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED)
SAME(CU_NOT_READY, CUDA_ERROR_NOT_READY)
SAME(CU_NO_DEVICE, CUDA_ERROR_NO_DEVICE)
SAME(CU_PEER_ACCESS_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
SAME(CU_DEVICE_SM_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
SAME(CU_DEVICE_WATCHDOG, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)
SAME(CU_DEVICE_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED)
SAME(CU_DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
SAME(CU_DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
SAME(CU_DEVICE_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
SAME(CU_FUNCTION_MAX_THREADS, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
SAME(CU_FUNCTION_DYNAMIC_SHARED_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
SAME(CU_FUNCTION_SHARED_CARVEOUT, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
SAME(CU_QUEUE_NON_BLOCKING, CU_STREAM_NON_BLOCKING)
SAME(CU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING)
SAME(CU_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE)
SAME(CU_CAPTURE_SET_DEPENDENCIES, CU_STREAM_SET_CAPTURE_DEPENDENCIES)
SAME(CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED)
SAME(CU_LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
SAME(CU_LAUNCH_PDL, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)

SAME(sizeof(cu_launch_attribute), sizeof(CUlaunchAttribute))
SAME(offsetof(cu_launch_attribute, value), offsetof(CUlaunchAttribute, value))
SAME(sizeof(cu_launch), sizeof(CUlaunchConfig))
SAME(offsetof(cu_launch, block), offsetof(CUlaunchConfig, blockDimX))
SAME(offsetof(cu_launch, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes))
SAME(offsetof(cu_launch, stream), offsetof(CUlaunchConfig, hStream))
SAME(offsetof(cu_launch, attributes), offsetof(CUlaunchConfig, attrs))
SAME(offsetof(cu_launch, attribute_count), offsetof(CUlaunchConfig, numAttrs))

#if __has_include(<nccl.h>)
#include <nccl.h>
#define X(name, parameters) CHECK_FUNCTION(nccl##name, "nccl" #name, parameters)
NCCL_FUNCTIONS(X)
#undef X
SAME(NCCL_SUM, ncclSum)
SAME(NCCL_FLOAT32, ncclFloat32)
#endif

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#define X(name, parameters) CHECK_FUNCTION(cublasLt##name, "cublasLt" #name, parameters)
LT_FUNCTIONS(X)
#undef X

SAME(LT_F32, CUDA_R_32F)
SAME(LT_F16, CUDA_R_16F)
SAME(LT_BF16, CUDA_R_16BF)
SAME(LT_E4M3, CUDA_R_8F_E4M3)
SAME(LT_COMPUTE_F32, CUBLAS_COMPUTE_32F)
SAME(LT_COMPUTE_ONLY_F32, CUBLAS_COMPUTE_32F_PEDANTIC)
SAME(LT_COMPUTE_TF32, CUBLAS_COMPUTE_32F_FAST_TF32)
SAME(LT_TRANSPOSE_A, CUBLASLT_MATMUL_DESC_TRANSA)
SAME(LT_TRANSPOSED, CUBLAS_OP_T)
SAME(LT_MOST_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
SAME(LT_REDUCTIONS, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
SAME(LT_REDUCE_IN_WORKSPACE, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
SAME(LT_ALIGNMENT_A, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)
SAME(LT_ALIGNMENT_A + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
SAME(sizeof(lt_heuristic), sizeof(cublasLtMatmulHeuristicResult_t))
SAME(offsetof(lt_heuristic, status), offsetof(cublasLtMatmulHeuristicResult_t, state))
#endif
