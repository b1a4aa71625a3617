// Makes pipelines from GLSL. A kernel's handle is its VkPipeline.
//
// A binary is a header, the SPIR-V, and a pipeline cache that holds just this kernel. The driver's own compiler
// therefore runs in `compile`, on many threads, and its result is kept on disk with the rest.
#include "vulkan/glsl.h"
#include "vulkan/state.h"

#include <stdlib.h>
#include <string.h>

enum { SPIRV_HEADER_WORDS = 5, SPIRV_EXECUTION_MODE = 16, SPIRV_LOCAL_SIZE = 17 };

struct binary_header {
    uint64_t spirv_bytes;
};

// Every kernel takes a slice of its plan's arguments as a uniform buffer, and its first block as a push constant.
sinter_status vulkan_create_layouts(struct vulkan_state *state) {
    VkDescriptorSetLayoutBinding arguments = {.descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
                                              .descriptorCount = 1,
                                              .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &arguments};
    TRY(CALL_VK(CreateDescriptorSetLayout, state->device, &set, NULL, &state->argument_layout));
    VkPushConstantRange first_block = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT, .size = sizeof(uint32_t)};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &state->argument_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &first_block};
    return CALL_VK(CreatePipelineLayout, state->device, &layout, NULL, &state->pipeline_layout);
}

sinter_status vulkan_make_spirv(const struct vulkan_capabilities *can, const char *source, struct blob *spirv) {
    struct text text = {0};
    text_printf(&text, "#version 460\n#define DEVICE_SUBGROUP %d\n#define INTEGER_DOT %d\n#define SHORT_STORAGE %d\n",
                can->subgroup, (can->features & VULKAN_INTEGER_DOT) != 0, (can->features & VULKAN_16_BIT_STORAGE) != 0);
    text_printf(&text, "#define ROUNDING_MODE %d\n#define SUBNORMAL_MODE %d\n#line 1\n",
                (can->features & VULKAN_ROUNDING_MODE) != 0, (can->features & VULKAN_SUBNORMAL_MODE) != 0);
    text_add(&text, source);
    sinter_status status = text.failed ? SINTER_NO_MEMORY : glsl_compile(text.data, spirv);
    text_free(&text);
    return status;
}

// The threads in a block, as compiled; or 0 if this is not a compute shader.
static uint32_t local_size(const struct blob *spirv) {
    const uint32_t *words = spirv->data;
    size_t count = spirv->size / sizeof *words;
    for (size_t at = SPIRV_HEADER_WORDS; at + 3 < count && words[at] >> 16; at += words[at] >> 16)
        if ((words[at] & 0xffff) == SPIRV_EXECUTION_MODE && words[at + 2] == SPIRV_LOCAL_SIZE)
            return words[at + 3];
    return 0;
}

static sinter_status create_pipeline(const struct vulkan_state *state, const struct blob *spirv, VkPipelineCache cache,
                                     VkPipeline *pipeline) {
    uint32_t threads = local_size(spirv), width = (uint32_t)state->can.subgroup;
    if (threads == 0 || threads > (uint32_t)state->can.max_threads)
        return FAIL(SINTER_UNSUPPORTED, "the device allows %d threads in a block, not %u", state->can.max_threads,
                    threads);
    VkShaderModuleCreateInfo code = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = spirv->size, .pCode = spirv->data};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo required_width = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = width};
    VkComputePipelineCreateInfo request = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = state->can.subgroup_varies ? &required_width : NULL,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = state->pipeline_layout,
    };
    if (width && threads % width == 0)
        request.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    TRY(CALL_VK(CreateShaderModule, state->device, &code, NULL, &request.stage.module));
    sinter_status status = CALL_VK(CreateComputePipelines, state->device, cache, 1, &request, NULL, pipeline);
    vk.DestroyShaderModule(state->device, request.stage.module, NULL);
    return status;
}

static sinter_status create_cache(const struct vulkan_state *state, const void *data, size_t size,
                                  VkPipelineCache *cache) {
    VkPipelineCacheCreateInfo request = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, .initialDataSize = size, .pInitialData = data};
    return CALL_VK(CreatePipelineCache, state->device, &request, NULL, cache);
}

static sinter_status make_binary(const struct vulkan_state *state, const struct blob *spirv, VkPipelineCache cache,
                                 struct blob *binary) {
    VkPipeline pipeline;
    TRY(create_pipeline(state, spirv, cache, &pipeline));
    struct binary_header header = {.spirv_bytes = spirv->size};
    size_t cache_start = sizeof header + spirv->size, cache_bytes = 0;
    sinter_status status = CALL_VK(GetPipelineCacheData, state->device, cache, &cache_bytes, NULL);
    char *data = status == SINTER_OK ? allocate(cache_start + cache_bytes, 1) : NULL;
    if (data)
        status = CALL_VK(GetPipelineCacheData, state->device, cache, &cache_bytes, data + cache_start);
    vk.DestroyPipeline(state->device, pipeline, NULL); // only now, as some caches hold just what is in use
    if (!data || status != SINTER_OK) {
        free(data);
        return status == SINTER_OK ? SINTER_NO_MEMORY : status;
    }
    memcpy(data, &header, sizeof header);
    memcpy(data + sizeof header, spirv->data, spirv->size);
    *binary = (struct blob){data, cache_start + cache_bytes};
    return SINTER_OK;
}

sinter_status vulkan_compile(const sinter_device *device, const char *source, struct blob *binary) {
    const struct vulkan_state *state = device->state;
    struct blob spirv;
    *binary = (struct blob){0};
    TRY(vulkan_make_spirv(&state->can, source, &spirv));
    VkPipelineCache cache;
    sinter_status status = create_cache(state, NULL, 0, &cache);
    if (status == SINTER_OK) {
        status = make_binary(state, &spirv, cache, binary);
        vk.DestroyPipelineCache(state->device, cache, NULL);
    }
    free(spirv.data);
    return status;
}

// Vulkan has no limits for each kernel: a pipeline within the device's has to run.
sinter_status vulkan_load(sinter_device *device, const struct blob *binary, const struct launch *shape, void **handle) {
    const struct vulkan_state *state = device->state;
    if (shape->shared_bytes > state->can.shared_bytes)
        return FAIL(SINTER_UNSUPPORTED, "the kernel needs %d bytes of shared memory and the device has %d",
                    shape->shared_bytes, state->can.shared_bytes);
    struct binary_header header = {0};
    if (binary->size >= sizeof header)
        memcpy(&header, binary->data, sizeof header);
    if (header.spirv_bytes == 0 || header.spirv_bytes > binary->size - sizeof header)
        return FAIL(SINTER_INVALID, "the Vulkan kernel's binary is damaged");
    struct blob spirv = {(char *)binary->data + sizeof header, header.spirv_bytes};
    size_t cache_start = sizeof header + spirv.size;

    VkPipelineCache cache;
    VkPipeline pipeline;
    TRY(create_cache(state, (char *)binary->data + cache_start, binary->size - cache_start, &cache));
    sinter_status status = create_pipeline(state, &spirv, cache, &pipeline);
    vk.DestroyPipelineCache(state->device, cache, NULL);
    if (status == SINTER_OK)
        *handle = pipeline;
    return status;
}

void vulkan_unload(sinter_device *device, void *handle) {
    const struct vulkan_state *state = device->state;
    vk.DestroyPipeline(state->device, handle, NULL);
}
