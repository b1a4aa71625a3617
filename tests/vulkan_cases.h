// Cases that must take Vulkan's cooperative-matrix kernels: ranges beyond F16's, ragged ends and split work.
#ifndef SINTER_VULKAN_CASES_H
#define SINTER_VULKAN_CASES_H

#include "harness/scene.h"

void huge_weights_case(struct scene *s);
void small_cache_case(struct scene *s);
// Those two, and many more.
void matrix_cases(struct scene *s);
// The same, and those that the kernels on fragments leave to the staged ones.
void staged_matrix_cases(struct scene *s);

#endif
