// Sums across cards, through NVIDIA's NCCL, which is opened at first use. See `struct collectives`.
#ifndef SINTER_CUDA_NCCL_H
#define SINTER_CUDA_NCCL_H

#include "backend/driver.h"

extern const struct collectives nccl_collectives;

#endif
