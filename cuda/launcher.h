// Loading kernels, and running plans. These are the driver's and the target's entries of the same names.
#ifndef SINTER_CUDA_LAUNCHER_H
#define SINTER_CUDA_LAUNCHER_H

#include "cuda/library.h"

sinter_status cuda_load_kernel(sinter_device *device, const struct blob *binary, const struct launch *shape,
                               void **handle);
void cuda_unload_kernel(sinter_device *device, void *handle);
bool cuda_choose_blas(sinter_device *device, struct blas_call *call);
sinter_status cuda_run(sinter_device *device, struct plan *plan);
void cuda_discard(sinter_device *device, void *recording);
sinter_status cuda_run_timed(sinter_device *device, struct plan *plan, struct span *spans);

#endif
