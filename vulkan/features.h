// What the Vulkan back end uses only where a device offers it.
#ifndef SINTER_VULKAN_FEATURES_H
#define SINTER_VULKAN_FEATURES_H

#include "sinter.h"

enum vulkan_feature {
    VULKAN_SUBGROUPS = 1 << 0,
    VULKAN_INTEGER_DOT = 1 << 1,
    VULKAN_16_BIT_STORAGE = 1 << 2,
    VULKAN_UNIFIED_MEMORY = 1 << 3,
    VULKAN_LARGE_SUBMISSIONS = 1 << 4, // without it, small plans are split as large ones are
    VULKAN_MATRICES = 1 << 5,
    VULKAN_ROUNDING_MODE = 1 << 6,  // for F16
    VULKAN_SUBNORMAL_MODE = 1 << 7, // likewise
};

// Devices opened from now on go without these features. For tests.
void vulkan_turn_off(unsigned features);
// For an open Vulkan device: the shape of its cooperative matrices, or why they are not in use.
const char *vulkan_matrix_note(const sinter_device *device);

#endif
