// The Vulkan loader's functions, found at run time; the process's instance; and error codes as statuses.
#ifndef SINTER_VULKAN_LIBRARY_H
#define SINTER_VULKAN_LIBRARY_H

#include "base/base.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// All are in Vulkan 1.2, so the loader exports them.
#define VULKAN_FUNCTIONS(X)                   \
    X(AllocateCommandBuffers)                 \
    X(AllocateDescriptorSets)                 \
    X(AllocateMemory)                         \
    X(BeginCommandBuffer)                     \
    X(BindBufferMemory)                       \
    X(CmdBindDescriptorSets)                  \
    X(CmdBindPipeline)                        \
    X(CmdCopyBuffer)                          \
    X(CmdDispatch)                            \
    X(CmdFillBuffer)                          \
    X(CmdPipelineBarrier)                     \
    X(CmdPushConstants)                       \
    X(CmdResetQueryPool)                      \
    X(CmdWriteTimestamp)                      \
    X(CreateBuffer)                           \
    X(CreateCommandPool)                      \
    X(CreateComputePipelines)                 \
    X(CreateDescriptorPool)                   \
    X(CreateDescriptorSetLayout)              \
    X(CreateDevice)                           \
    X(CreateFence)                            \
    X(CreateInstance)                         \
    X(CreatePipelineCache)                    \
    X(CreatePipelineLayout)                   \
    X(CreateQueryPool)                        \
    X(CreateShaderModule)                     \
    X(DestroyBuffer)                          \
    X(DestroyCommandPool)                     \
    X(DestroyDescriptorPool)                  \
    X(DestroyDescriptorSetLayout)             \
    X(DestroyDevice)                          \
    X(DestroyFence)                           \
    X(DestroyPipeline)                        \
    X(DestroyPipelineCache)                   \
    X(DestroyPipelineLayout)                  \
    X(DestroyQueryPool)                       \
    X(DestroyShaderModule)                    \
    X(DeviceWaitIdle)                         \
    X(EndCommandBuffer)                       \
    X(EnumerateDeviceExtensionProperties)     \
    X(EnumeratePhysicalDevices)               \
    X(FreeCommandBuffers)                     \
    X(FreeMemory)                             \
    X(GetBufferDeviceAddress)                 \
    X(GetBufferMemoryRequirements)            \
    X(GetDeviceQueue)                         \
    X(GetFenceStatus)                         \
    X(GetInstanceProcAddr)                    \
    X(GetPhysicalDeviceFeatures2)             \
    X(GetPhysicalDeviceMemoryProperties2)     \
    X(GetPhysicalDeviceProperties)            \
    X(GetPhysicalDeviceProperties2)           \
    X(GetPhysicalDeviceQueueFamilyProperties) \
    X(GetPipelineCacheData)                   \
    X(GetQueryPoolResults)                    \
    X(MapMemory)                              \
    X(QueueSubmit)                            \
    X(ResetFences)                            \
    X(UpdateDescriptorSets)                   \
    X(WaitForFences)

#define DECLARE_FUNCTION(name) PFN_vk##name name;
struct vulkan_functions {
    VULKAN_FUNCTIONS(DECLARE_FUNCTION)
};
#undef DECLARE_FUNCTION

extern struct vulkan_functions vk;

// The first call fills `vk` and makes the instance, which lives as long as the process.
sinter_status vulkan_instance(VkInstance *instance);

// For a call that makes or queries an object: running out of memory leaves the device usable.
sinter_status vulkan_check(const char *call, VkResult code);
// For a call that queued work depends on: that work may be lost, and so the device is.
sinter_status vulkan_check_queue(const char *call, VkResult code);

#define CALL_VK(name, ...) vulkan_check("vk" #name, vk.name(__VA_ARGS__))
#define QUEUE_VK(name, ...) vulkan_check_queue("vk" #name, vk.name(__VA_ARGS__))

#endif
