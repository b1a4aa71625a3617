// The parts of VK_KHR_cooperative_matrix that the back end uses, as headers before 1.3.255 lack them.
// Headers that have them are compared with these.
#ifndef SINTER_VULKAN_MATRIX_EXTENSION_H
#define SINTER_VULKAN_MATRIX_EXTENSION_H

#include "vulkan/library.h"

enum {
    MATRIX_FEATURES_TYPE = 1000506000,
    MATRIX_PROPERTIES_TYPE = 1000506001,
    MATRIX_F16 = 0,
    MATRIX_F32 = 1,
    MATRIX_SUBGROUP_SCOPE = 3,
};

struct matrix_features {
    VkStructureType type;
    void *next;
    VkBool32 matrices, robust_access;
};

struct matrix_properties {
    VkStructureType type;
    void *next;
    uint32_t sides[3]; // m, n and k
    uint32_t a_type, b_type, c_type, result_type;
    VkBool32 saturates;
    uint32_t scope;
};

#define LIST_MATRICES_NAME "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
typedef VkResult(VKAPI_PTR *list_matrices)(VkPhysicalDevice, uint32_t *count, struct matrix_properties *offers);

#ifdef VK_KHR_cooperative_matrix
#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " differs from " #theirs)
#define SAME_PROPERTY(ours, theirs) \
    SAME(offsetof(struct matrix_properties, ours), offsetof(VkCooperativeMatrixPropertiesKHR, theirs))
SAME(MATRIX_FEATURES_TYPE, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
SAME(MATRIX_PROPERTIES_TYPE, VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR);
SAME(MATRIX_F16, VK_COMPONENT_TYPE_FLOAT16_KHR);
SAME(MATRIX_F32, VK_COMPONENT_TYPE_FLOAT32_KHR);
SAME(MATRIX_SUBGROUP_SCOPE, VK_SCOPE_SUBGROUP_KHR);
SAME(sizeof(struct matrix_features), sizeof(VkPhysicalDeviceCooperativeMatrixFeaturesKHR));
SAME(offsetof(struct matrix_features, matrices),
     offsetof(VkPhysicalDeviceCooperativeMatrixFeaturesKHR, cooperativeMatrix));
SAME(sizeof(struct matrix_properties), sizeof(VkCooperativeMatrixPropertiesKHR));
SAME_PROPERTY(sides[0], MSize);
SAME_PROPERTY(sides[1], NSize);
SAME_PROPERTY(sides[2], KSize);
SAME_PROPERTY(a_type, AType);
SAME_PROPERTY(b_type, BType);
SAME_PROPERTY(c_type, CType);
SAME_PROPERTY(result_type, ResultType);
SAME_PROPERTY(saturates, saturatingAccumulation);
SAME_PROPERTY(scope, scope);
#undef SAME_PROPERTY
#undef SAME
#endif

#endif
