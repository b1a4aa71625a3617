#include "cuda/library.h"

struct cuda_library cu;

sinter_status cuda_load(void) {
    static const struct os_symbol symbols[] = {
#define X(name, suffix, parameters) {"cu" #name suffix, offsetof(struct cuda_library, name), false},
        CUDA_FUNCTIONS(X) CUDA_12_FUNCTIONS(X)
#undef X
    };
    static const char *const names[] = {BY_SYSTEM("libcuda.so.1", "nvcuda.dll"), NULL};
    if (os_load_library(names, symbols, COUNT_OF(symbols), &cu) != SINTER_OK)
        return FAIL(SINTER_UNAVAILABLE, "no NVIDIA driver for CUDA 12 or later is installed (%s)", sinter_last_error());
    int code = cu.Init(0);
    if (code == CU_NO_DEVICE)
        return FAIL(SINTER_UNAVAILABLE, "the NVIDIA driver finds no card");
    if (cuda_check(NULL, code, "cuInit") != SINTER_OK)
        return FAIL(SINTER_UNAVAILABLE, "%s: see whether nvidia-smi works, and restart if the driver was just updated",
                    sinter_last_error());
    return SINTER_OK;
}

sinter_status cuda_check(const sinter_device *device, int code, const char *call) {
    if (!code)
        return SINTER_OK;
    const char *meaning = NULL;
    if (cu.GetErrorString(code, &meaning) || !meaning)
        meaning = "unknown error";
    set_message("%s: %s failed: %s (%d)", device ? device->info.name : "cuda", call, meaning, code);
    return code == CU_OUT_OF_MEMORY ? SINTER_NO_MEMORY : SINTER_DEVICE_FAILED;
}

sinter_status cuda_check_work(const sinter_device *device, int code, const char *call) {
    if (!code && ((const struct cuda_state *)device->state)->deserted)
        return FAIL(SINTER_DEVICE_FAILED, "%s: a card or link failed during a sum across cards", device->info.name);
    return cuda_check(device, code, call) == SINTER_OK ? SINTER_OK : SINTER_DEVICE_FAILED;
}

struct cuda_state *cuda_enter(const sinter_device *device) {
    struct cuda_state *state = device->state;
    cu.CtxPushCurrent(state->context); // if this fails, so does the next call
    return state;
}

sinter_status cuda_leave(sinter_status status) {
    void *context;
    cu.CtxPopCurrent(&context);
    return status;
}
