// Lets a test open devices as if they had none of their optional features.
#ifndef SINTER_TEST_FEATURES_H
#define SINTER_TEST_FEATURES_H

#include "opencl/features.h"
#include "vulkan/features.h"

#include <stdbool.h>

static inline void use_optional_features(bool wanted) {
    (void)wanted;
#ifdef HAVE_opencl
    opencl_turn_off(wanted ? 0 : ~0U);
#endif
#ifdef HAVE_vulkan
    vulkan_turn_off(wanted ? 0 : ~0U);
#endif
}

#endif
