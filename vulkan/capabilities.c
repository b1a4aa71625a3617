// Reads what a device reports, chooses the target from it, and creates the VkDevice with just those features.
#include "backend/slices.h"
#include "vulkan/glsl.h"
#include "vulkan/lower.h"
#include "vulkan/matrix_extension.h"
#include "vulkan/state.h"
#include "vulkan/vendors.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

EMBED_TEXT(vulkan_prelude, "vulkan/prelude.kernel");

enum {
    MAX_BLOCK_THREADS = 1024,
    PREFERRED_SUBGROUP = 32,
    ASSUMED_SMS = 16, // Vulkan has no common query for them
    ASSUMED_INTEGRATED_SMS = 8,
    GCN_BLOCK_THREADS = 256, // a larger block leaves each thread at most half of its registers
};

enum extension {
    PCI_BUS,
    MEMORY_BUDGET,
    SIZE_CONTROL,
    INTEGER_DOT,
    MATRICES,
    NV_CORES,
    AMD_CORES,
    AMD_ACTIVE_CORES,
    EXTENSION_COUNT
};
static const char *const extension_names[EXTENSION_COUNT] = {
    [PCI_BUS] = "VK_EXT_pci_bus_info",
    [MEMORY_BUDGET] = "VK_EXT_memory_budget",
    [SIZE_CONTROL] = "VK_EXT_subgroup_size_control",
    [INTEGER_DOT] = "VK_KHR_shader_integer_dot_product",
    [MATRICES] = "VK_KHR_cooperative_matrix",
    [NV_CORES] = "VK_NV_shader_sm_builtins",
    [AMD_CORES] = "VK_AMD_shader_core_properties",
    [AMD_ACTIVE_CORES] = "VK_AMD_shader_core_properties2",
};

struct feature_chain {
    VkPhysicalDeviceFeatures2 head;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceSubgroupSizeControlFeatures size_control;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot;
    struct matrix_features matrices;
};

// What a device lacks stays zero.
struct report {
    bool listed[EXTENSION_COUNT];
    struct feature_chain features;
    VkPhysicalDeviceProperties2 head;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceMaintenance4Properties buffers;
    VkPhysicalDeviceSubgroupSizeControlProperties size_control;
    VkPhysicalDevicePCIBusInfoPropertiesEXT bus;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nv;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
    VkPhysicalDeviceShaderCoreProperties2AMD amd_active;
    VkPhysicalDeviceShaderIntegerDotProductProperties dot;
};

static atomic_uint turned_off;

void vulkan_turn_off(unsigned features) {
    turned_off = features;
}

// Every Vulkan structure starts with its type and the address of the next.
static void chain_if(bool wanted, void **next, void *structure, VkStructureType type) {
    if (!wanted)
        return;
    VkBaseOutStructure link = {.sType = type, .pNext = *next};
    memcpy(structure, &link, sizeof link);
    *next = structure;
}

static void link_features(struct feature_chain *chain, bool size_control, bool dot, bool matrices) {
    void **next = &chain->head.pNext;
    chain->head.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    chain_if(true, next, &chain->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
    chain_if(true, next, &chain->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    chain_if(size_control, next, &chain->size_control,
             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
    chain_if(dot, next, &chain->dot, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
    chain_if(matrices, next, &chain->matrices, (VkStructureType)MATRIX_FEATURES_TYPE);
}

static sinter_status find_extensions(VkPhysicalDevice physical, bool listed[EXTENSION_COUNT]) {
    uint32_t count = 0;
    TRY(CALL_VK(EnumerateDeviceExtensionProperties, physical, NULL, &count, NULL));
    VkExtensionProperties *all = allocate(count, sizeof *all);
    if (!all)
        return SINTER_NO_MEMORY;
    sinter_status status = CALL_VK(EnumerateDeviceExtensionProperties, physical, NULL, &count, all);
    for (uint32_t i = 0; status == SINTER_OK && i < count; i++)
        for (int j = 0; j < EXTENSION_COUNT; j++)
            listed[j] |= strcmp(all[i].extensionName, extension_names[j]) == 0;
    free(all);
    return status;
}

static sinter_status read_report(VkPhysicalDevice physical, struct report *report) {
    *report = (struct report){.head.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    vk.GetPhysicalDeviceProperties(physical, &report->head.properties);
    if (report->head.properties.apiVersion < VK_API_VERSION_1_2)
        return SINTER_OK;
    TRY(find_extensions(physical, report->listed));
    const bool *listed = report->listed;
    bool is_1_3 = report->head.properties.apiVersion >= VK_API_VERSION_1_3;
    bool size_control = is_1_3 || listed[SIZE_CONTROL], dot = is_1_3 || listed[INTEGER_DOT];

    void **next = &report->head.pNext;
    chain_if(true, next, &report->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    chain_if(true, next, &report->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    chain_if(is_1_3, next, &report->buffers, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
    chain_if(size_control, next, &report->size_control,
             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    chain_if(listed[PCI_BUS], next, &report->bus, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    chain_if(listed[NV_CORES], next, &report->nv, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    chain_if(listed[AMD_CORES], next, &report->amd, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
    chain_if(listed[AMD_ACTIVE_CORES], next, &report->amd_active,
             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD);
    chain_if(dot, next, &report->dot, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
    vk.GetPhysicalDeviceProperties2(physical, &report->head);

    link_features(&report->features, size_control, dot, listed[MATRICES]);
    vk.GetPhysicalDeviceFeatures2(physical, &report->features.head);
    return SINTER_OK;
}

static bool shares_host_memory(const struct report *report) {
    VkPhysicalDeviceType type = report->head.properties.deviceType;
    return type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

sinter_status vulkan_describe(VkPhysicalDevice physical, struct device_info *info) {
    struct report report;
    TRY(read_report(physical, &report));
    (void)snprintf(info->description, sizeof info->description, "%.127s", report.head.properties.deviceName);
    info->is_gpu = report.head.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    info->shares_host_memory = shares_host_memory(&report);
    if (report.listed[PCI_BUS])
        (void)snprintf(info->bus_id, sizeof info->bus_id, "%04x:%02x:%02x.%x", report.bus.pciDomain & 0xffff,
                       report.bus.pciBus & 0xff, report.bus.pciDevice & 0xff, report.bus.pciFunction & 0xf);
    return SINTER_OK;
}

static const char *missing_requirement(const struct report *report) {
    if (report->head.properties.apiVersion < VK_API_VERSION_1_2)
        return "Vulkan 1.2";
    if (!report->features.v12.bufferDeviceAddress)
        return "bufferDeviceAddress";
    if (!report->features.head.features.shaderInt64)
        return "shaderInt64";
    return report->v12.shaderSignedZeroInfNanPreserveFloat32 ? NULL : "shaderSignedZeroInfNanPreserveFloat32";
}

// A width at which every subgroup of a block is sure to be full; or 0.
static int guaranteed_subgroup(const struct report *report) {
    VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    const VkPhysicalDeviceSubgroupSizeControlProperties *sizes = &report->size_control;
    if (!report->features.size_control.computeFullSubgroups ||
        !(report->v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        (report->v11.subgroupSupportedOperations & needed) != needed)
        return 0;
    bool can_choose = report->features.size_control.subgroupSizeControl &&
                      (sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
    if (sizes->minSubgroupSize != sizes->maxSubgroupSize && !can_choose)
        return 0;
    int64_t width = min64(max64(PREFERRED_SUBGROUP, sizes->minSubgroupSize), sizes->maxSubgroupSize);
    return width >= 4 && width <= 64 && width * sizes->maxComputeWorkgroupSubgroups >= 64 ? (int)width : 0;
}

static bool is_software(const struct report *report) {
    return report->head.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

static bool is_from(const struct report *report, uint32_t vendor) {
    return report->head.properties.vendorID == vendor;
}

static int count_sms(const struct report *report) {
    if (is_software(report))
        return os_core_count();
    // The first extension also counts the units that a cheaper card has turned off.
    const VkPhysicalDeviceShaderCorePropertiesAMD *amd = &report->amd;
    uint32_t cores = report->nv.shaderSMCount + report->amd_active.activeComputeUnitCount;
    if (!cores)
        cores = amd->shaderEngineCount * amd->shaderArraysPerEngineCount * amd->computeUnitsPerShaderArray;
    if (is_from(report, VENDOR_INTEL))
        cores = (uint32_t)intel_cores(report->head.properties.deviceID);
    return cores ? (int)cores : shares_host_memory(report) ? ASSUMED_INTEGRATED_SMS : ASSUMED_SMS;
}

// A driver's imitation is no faster than the kernels' own. A software device uses it so that it is tested.
static bool has_integer_dot(const struct report *report) {
    return report->features.dot.shaderIntegerDotProduct &&
           (report->dot.integerDotProduct4x8BitPackedSignedAccelerated || is_software(report));
}

// Intel's before Xe2, which dropped subgroups of 8, are slower than plain arithmetic. AMD's own drivers offer them on
// every chip, but the hardware came with RDNA 3, as did dot products of mixed signs.
static bool has_slow_matrices(const struct report *report) {
    if (is_from(report, VENDOR_INTEL))
        return report->size_control.minSubgroupSize < 16;
    return is_from(report, VENDOR_AMD) && report->v12.driverID != VK_DRIVER_ID_MESA_RADV &&
           !report->dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

// Unless they are asked to round, AMD's chips and NVIDIA's Turing, with its 32 warps, truncate to F16.
static bool needs_rounding_mode(const struct report *report) {
    return report->v12.shaderRoundingModeRTEFloat16 &&
           (!is_from(report, VENDOR_NVIDIA) || report->nv.shaderWarpsPerSM == 32);
}

// A driver may otherwise flush F16's subnormal numbers to zero. NVIDIA's does not.
static bool needs_subnormal_mode(const struct report *report) {
    return report->v12.shaderDenormPreserveFloat16 && !is_from(report, VENDOR_NVIDIA) &&
           report->v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
}

// A queue without graphics does not hold up the desktop.
static sinter_status choose_queue_family(VkPhysicalDevice physical, uint32_t *chosen, uint32_t *timestamp_bits) {
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT_OF(families);
    vk.GetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (int allow_graphics = 0; allow_graphics < 2; allow_graphics++)
        for (*chosen = 0; *chosen < count; ++*chosen) {
            VkQueueFlags flags = families[*chosen].queueFlags;
            *timestamp_bits = families[*chosen].timestampValidBits;
            if ((flags & VK_QUEUE_COMPUTE_BIT) && (allow_graphics || !(flags & VK_QUEUE_GRAPHICS_BIT)))
                return SINTER_OK;
        }
    return FAIL(SINTER_UNAVAILABLE, "the Vulkan device has no compute queue");
}

static unsigned choose_features(const struct report *report) {
    unsigned offered = VULKAN_LARGE_SUBMISSIONS;
    offered |= guaranteed_subgroup(report) ? VULKAN_SUBGROUPS : 0;
    offered |= has_integer_dot(report) ? VULKAN_INTEGER_DOT : 0;
    offered |= needs_rounding_mode(report) ? VULKAN_ROUNDING_MODE : 0;
    offered |= needs_subnormal_mode(report) ? VULKAN_SUBNORMAL_MODE : 0;
    offered |= report->features.v11.storageBuffer16BitAccess ? VULKAN_16_BIT_STORAGE : 0;
    offered |= shares_host_memory(report) ? VULKAN_UNIFIED_MEMORY : 0;
    return offered & ~turned_off;
}

static sinter_status choose_capabilities(const struct report *report, struct vulkan_state *state) {
    const VkPhysicalDeviceLimits *limits = &report->head.properties.limits;
    struct vulkan_capabilities *can = &state->can;
    can->features = choose_features(report);
    can->is_discrete = !shares_host_memory(report);
    can->reports_budget = report->listed[MEMORY_BUDGET];
    can->max_blocks = limits->maxComputeWorkGroupCount[0];
    can->shared_bytes = (int)limits->maxComputeSharedMemorySize;
    can->argument_alignment = (int)max64(16, (int64_t)limits->minUniformBufferOffsetAlignment);
    can->submission_work = count_sms(report) * (can->features & VULKAN_LARGE_SUBMISSIONS ? SAFE_WORK_PER_SM : 1024);
    int64_t threads = min64(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    if (can->features & VULKAN_SUBGROUPS) {
        can->subgroup = guaranteed_subgroup(report);
        can->subgroup_varies = report->size_control.minSubgroupSize != report->size_control.maxSubgroupSize;
        if (can->subgroup_varies)
            threads = min64(threads, (int64_t)can->subgroup * report->size_control.maxComputeWorkgroupSubgroups);
    }
    bool is_gcn = is_from(report, VENDOR_AMD) && report->size_control.minSubgroupSize == 64;
    can->max_threads = (int)min64(threads, is_gcn ? GCN_BLOCK_THREADS : MAX_BLOCK_THREADS);

    VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    vk.GetPhysicalDeviceMemoryProperties2(state->physical, &memory);
    can->memory = memory.memoryProperties;
    return choose_queue_family(state->physical, &can->queue_family, &can->timestamp_bits);
}

static bool suits_kernels(const struct matrix_properties *offer) {
    bool sides = true;
    for (int i = 0; i < COUNT_OF(offer->sides); i++)
        sides &= offer->sides[i] == 8 || offer->sides[i] == 16;
    return sides && offer->a_type == MATRIX_F16 && offer->b_type == MATRIX_F16 && offer->c_type == MATRIX_F32 &&
           offer->result_type == MATRIX_F32 && !offer->saturates && offer->scope == MATRIX_SUBGROUP_SCOPE;
}

// The largest that the kernels can use. It stays zero if there is none.
static sinter_status find_matrix_shape(const struct vulkan_state *state, struct matrix_shape *shape) {
    VkInstance instance;
    TRY(vulkan_instance(&instance));
    list_matrices list = (list_matrices)vk.GetInstanceProcAddr(instance, LIST_MATRICES_NAME);
    uint32_t count = 0;
    if (!list || list(state->physical, &count, NULL) != VK_SUCCESS)
        return SINTER_OK;
    struct matrix_properties *offers = allocate(count + 1, sizeof *offers);
    if (!offers)
        return SINTER_NO_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        offers[i].type = (VkStructureType)MATRIX_PROPERTIES_TYPE;
    if (list(state->physical, &count, offers) != VK_SUCCESS)
        count = 0;
    for (uint32_t i = 0; i < count; i++) {
        int m = (int)offers[i].sides[0], n = (int)offers[i].sides[1], k = (int)offers[i].sides[2];
        if (suits_kernels(&offers[i]) && m * n * k > shape->m * shape->n * shape->k)
            *shape = (struct matrix_shape){m, n, k, state->can.subgroup, false};
    }
    free(offers);
    return SINTER_OK;
}

void vulkan_forgo_matrices(sinter_device *device, const char *reason) {
    struct vulkan_capabilities *can = &((struct vulkan_state *)device->state)->can;
    can->features &= ~VULKAN_MATRICES;
    device->target.matrix = (struct matrix_shape){0};
    (void)snprintf(can->matrix_note, sizeof can->matrix_note, "off, as %s", reason);
    log_info("%s: cooperative matrices are %s", device->info.name, can->matrix_note);
}

const char *vulkan_matrix_note(const sinter_device *device) {
    return ((const struct vulkan_state *)device->state)->can.matrix_note;
}

static sinter_status choose_matrices(const struct report *report, const char *compiler, sinter_device *device) {
    struct vulkan_state *state = device->state;
    struct matrix_shape *shape = &device->target.matrix;
    const VkPhysicalDeviceVulkan12Features *v12 = &report->features.v12;
    const char *variable = "SINTER_VULKAN_MATRICES";
    // A software device only imitates them, and takes long to compile them.
    bool wanted = switch_is_on(variable, device->info.is_gpu && !has_slow_matrices(report));
    if (!wanted || (turned_off & VULKAN_MATRICES)) {
        bool refused = wanted || !switch_is_on(variable, true);
        vulkan_forgo_matrices(device, refused               ? "SINTER_VULKAN_MATRICES is 0"
                                      : device->info.is_gpu ? "they are not faster on this card"
                                                            : "this is a software device");
        return SINTER_OK;
    }
    if (report->features.matrices.matrices && state->can.subgroup && v12->shaderFloat16 && v12->vulkanMemoryModel &&
        v12->vulkanMemoryModelDeviceScope)
        TRY(find_matrix_shape(state, shape));
    if (!shape->m) {
        vulkan_forgo_matrices(device, "the driver offers none that suit");
    } else if (!glsl_compiler_has_matrices(compiler)) {
        vulkan_forgo_matrices(device,
                              "glslc is too old: prompts and images would be faster with shaderc 2023.5 or later");
    } else {
        state->can.features |= VULKAN_MATRICES;
        // Until the probe shows otherwise.
        shape->fragments = shape->m == FRAGMENT_SIDE && shape->n == FRAGMENT_SIDE && shape->k == FRAGMENT_SIDE &&
                           shape->subgroup == FRAGMENT_THREADS && !setting_is(variable, "staged");
    }
    return SINTER_OK;
}

static sinter_status create_device(const struct report *report, struct vulkan_state *state) {
    bool subgroups = state->can.features & VULKAN_SUBGROUPS, dot = state->can.features & VULKAN_INTEGER_DOT;
    bool matrices = state->can.features & VULKAN_MATRICES;
    struct feature_chain enabled = {
        .head.features.shaderInt64 = true,
        .v11.storageBuffer16BitAccess = (state->can.features & VULKAN_16_BIT_STORAGE) != 0,
        .v12 = {.bufferDeviceAddress = true,
                .shaderFloat16 = matrices,
                .vulkanMemoryModel = matrices,
                .vulkanMemoryModelDeviceScope = matrices},
        .size_control = {.subgroupSizeControl = state->can.subgroup_varies, .computeFullSubgroups = true},
        .dot.shaderIntegerDotProduct = true,
        .matrices.matrices = true,
    };
    link_features(&enabled, subgroups, dot, matrices);
    bool used[EXTENSION_COUNT] = {
        [MEMORY_BUDGET] = true, [SIZE_CONTROL] = subgroups, [INTEGER_DOT] = dot, [MATRICES] = matrices};
    const char *names[EXTENSION_COUNT];
    uint32_t count = 0;
    for (int i = 0; i < EXTENSION_COUNT; i++)
        if (used[i] && report->listed[i])
            names[count++] = extension_names[i];

    float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = state->can.queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo request = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &enabled.head,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = count,
                                  .ppEnabledExtensionNames = names};
    VkDevice created;
    TRY(CALL_VK(CreateDevice, state->physical, &request, NULL, &created));
    state->device = created;
    return SINTER_OK;
}

static void write_identity(const struct report *report, const char *compiler, sinter_device *device) {
    const struct vulkan_state *state = device->state;
    struct hash cache = {0};
    hash_bytes(&cache, report->head.properties.pipelineCacheUUID, VK_UUID_SIZE);
    unsigned compiled_in = state->can.features & (VULKAN_SUBGROUPS | VULKAN_INTEGER_DOT | VULKAN_16_BIT_STORAGE |
                                                  VULKAN_ROUNDING_MODE | VULKAN_SUBNORMAL_MODE);
    (void)snprintf(device->identity, sizeof device->identity, "%s; %.60s %.100s (%x, %016llx); %s; features %x",
                   device->info.description, report->v12.driverName, report->v12.driverInfo,
                   report->head.properties.driverVersion, (unsigned long long)cache.low, compiler, compiled_in);
}

// With room for allocations to align their start.
static int64_t largest_buffer(const struct report *report) {
    uint64_t size = report->v11.maxMemoryAllocationSize;
    if (report->buffers.maxBufferSize && report->buffers.maxBufferSize < size)
        size = report->buffers.maxBufferSize;
    return ((int64_t)(size > INT64_MAX ? INT64_MAX : size) / BUFFER_ALIGNMENT - 1) * BUFFER_ALIGNMENT;
}

sinter_status vulkan_create_device(sinter_device *device) {
    struct vulkan_state *state = device->state;
    struct report report;
    TRY(read_report(state->physical, &report));
    const char *missing = missing_requirement(&report);
    if (missing)
        return FAIL(SINTER_UNAVAILABLE, "the Vulkan device %s lacks %s", device->info.description, missing);
    TRY(choose_capabilities(&report, state));
    char compiler[128];
    TRY(glsl_compiler_version(compiler, sizeof compiler));
    write_identity(&report, compiler, device);
    device->target = (struct target){
        .prelude = vulkan_prelude,
        .max_threads = state->can.max_threads,
        .shared_bytes = state->can.shared_bytes,
        .subgroup = state->can.subgroup,
        .sm_count = count_sms(&report),
        .features = state->can.features & VULKAN_INTEGER_DOT ? FEATURE_DOT4 | FEATURE_Q8_BATCHES : 0,
        .thresholds = &default_thresholds,
    };
    device->max_buffer_size = largest_buffer(&report);
    TRY(choose_matrices(&report, compiler, device));
    return create_device(&report, state);
}
