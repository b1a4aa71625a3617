#include "vulkan/library.h"

#include "base/os.h"

struct vulkan_functions vk;

static sinter_status create_instance(VkInstance *instance) {
#define SYMBOL(name) {"vk" #name, offsetof(struct vulkan_functions, name), false},
    static const struct os_symbol symbols[] = {VULKAN_FUNCTIONS(SYMBOL)};
    static const char *const names[] = {BY_SYSTEM("libvulkan.so.1", "vulkan-1.dll"), BY_SYSTEM("libvulkan.so", NULL),
                                        NULL};
    if (os_load_library(names, symbols, COUNT_OF(symbols), &vk) != SINTER_OK)
        return FAIL(SINTER_UNAVAILABLE, "no Vulkan 1.2 loader (install %s): %s",
                    BY_SYSTEM("libvulkan1", "the GPU's driver"), sinter_last_error());

    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Sinter", .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo request = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance created;
    VkResult code = vk.CreateInstance(&request, NULL, &created);
    if (code == VK_ERROR_INCOMPATIBLE_DRIVER)
        return FAIL(SINTER_UNAVAILABLE,
                    "the Vulkan loader found no driver: install the GPU's" BY_SYSTEM(", or mesa-vulkan-drivers", ""));
    if (vulkan_check("vkCreateInstance", code) != SINTER_OK)
        return SINTER_UNAVAILABLE;
    *instance = created;
    return SINTER_OK;
}

sinter_status vulkan_instance(VkInstance *instance) {
    static os_mutex lock = OS_MUTEX_INIT;
    static VkInstance shared;
    os_lock(&lock);
    sinter_status status = shared ? SINTER_OK : create_instance(&shared);
    *instance = shared;
    os_unlock(&lock);
    return status;
}

static const char *error_name(VkResult code) {
#define NAMED(code) \
    { code, #code }
    static const struct {
        VkResult code;
        const char *name;
    } errors[] = {
        NAMED(VK_ERROR_OUT_OF_HOST_MEMORY),
        NAMED(VK_ERROR_OUT_OF_DEVICE_MEMORY),
        NAMED(VK_ERROR_INITIALIZATION_FAILED),
        NAMED(VK_ERROR_DEVICE_LOST),
        NAMED(VK_ERROR_MEMORY_MAP_FAILED),
        NAMED(VK_ERROR_LAYER_NOT_PRESENT),
        NAMED(VK_ERROR_EXTENSION_NOT_PRESENT),
        NAMED(VK_ERROR_FEATURE_NOT_PRESENT),
        NAMED(VK_ERROR_TOO_MANY_OBJECTS),
        NAMED(VK_ERROR_OUT_OF_POOL_MEMORY),
        NAMED(VK_ERROR_UNKNOWN),
    };
    for (int i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            return errors[i].name;
    return "an error";
}

// Codes above zero are kinds of success, such as a list that was cut short.
sinter_status vulkan_check(const char *call, VkResult code) {
    if (code >= VK_SUCCESS)
        return SINTER_OK;
    bool no_memory = code == VK_ERROR_OUT_OF_HOST_MEMORY || code == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
                     code == VK_ERROR_TOO_MANY_OBJECTS || code == VK_ERROR_MEMORY_MAP_FAILED;
    return FAIL(no_memory ? SINTER_NO_MEMORY : SINTER_DEVICE_FAILED, "%s gave %s (%d)", call, error_name(code), code);
}

sinter_status vulkan_check_queue(const char *call, VkResult code) {
    return vulkan_check(call, code) == SINTER_OK ? SINTER_OK : SINTER_DEVICE_FAILED;
}
