// NVRTC, which needs no GPU.
#ifndef SINTER_CUDA_COMPILER_H
#define SINTER_CUDA_COMPILER_H

#include "base/os.h"

// A generation is a compute capability, such as 86.
// Loads the newest NVRTC whose code a driver of this version (such as 12040; 0 for any) can run on this generation,
// and names it and its options.
sinter_status cuda_compiler_open(int driver_version, int generation, char *identity, size_t size);
// Gives machine code; or PTX, for a card that is newer than the compiler.
sinter_status cuda_compile(int generation, const char *source, struct blob *binary);
// See os_share_adopted_environment().
bool cuda_compiler_detach(int generation);

#endif
