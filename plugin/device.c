#include "plugin/device.h"

#include "base/ascii.h"
#include "plugin/audit.h"
#include "plugin/buffer.h"
#include "plugin/experts.h"
#include "plugin/import.h"
#include "plugin/ops.h"
#include "plugin/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LOGGED_REFUSALS = 512, REMEMBERED_OPS = 4096 };

static struct port *port_of(const struct host_backend_device *face) {
    return device_fields(face)->context;
}

static const char *on_get_name(struct host_backend_device *face) {
    return port_of(face)->name;
}

static const char *on_get_description(struct host_backend_device *face) {
    return port_of(face)->device->info.description;
}

static bool share_memory(const struct device_info *a, const struct device_info *b) {
    return a == b || (a->shares_host_memory && b->shares_host_memory) ||
           (a->bus_id[0] && strcmp(a->bus_id, b->bus_id) == 0);
}

// Hosts add up the devices' figures, so devices that draw on the same memory each report a share of it.
static void on_get_memory(struct host_backend_device *face, size_t *free_bytes, size_t *total_bytes) {
    sinter_device *device = port_of(face)->device;
    device_memory(device, free_bytes, total_bytes);
    size_t sharers = 0;
    struct host_backend_reg *registry = device_fields(face)->reg;
    for (size_t i = 0; i < registry->get_device_count(registry); i++) {
        const struct port *other = port_of(registry->get_device(registry, i));
        sharers += !serves_experts(other) && share_memory(&device->info, &other->device->info);
    }
    *free_bytes /= sharers ? sharers : 1;
}

// Hosts never choose a plugin's CPU device, so even that is called a GPU.
static int32_t on_get_type(struct host_backend_device *face) {
    const struct device_info *info = &port_of(face)->device->info;
    if (serves_experts(port_of(face)))
        return HOST_DEVICE_ACCEL;
    return info->is_gpu && info->shares_host_memory ? HOST_DEVICE_IGPU : HOST_DEVICE_GPU;
}

static struct host_backend_buffer_type *on_get_buffer_type(struct host_backend_device *face) {
    return serves_experts(port_of(face)) ? host.backend_cpu_buffer_type() : &port_of(face)->buffer_type;
}

static struct host_backend_buffer_type *on_get_host_buffer_type(struct host_backend_device *face) {
    return port_of(face)->device->driver->allocate_pinned ? &port_of(face)->pinner->pinned_type : NULL;
}

static struct host_backend_buffer *on_buffer_from_host_ptr(struct host_backend_device *face, void *memory, size_t size,
                                                           size_t largest_tensor) {
    (void)largest_tensor;
    return serves_experts(port_of(face)) ? host.backend_cpu_buffer_from_ptr(memory, size)
                                         : buffer_over(port_of(face), memory, size);
}

static void on_get_props(struct host_backend_device *face, struct host_backend_dev_props *properties) {
    const char *bus_id = port_of(face)->device->info.bus_id;
    *properties = (struct host_backend_dev_props){.name = on_get_name(face),
                                                  .description = on_get_description(face),
                                                  .type = on_get_type(face),
                                                  .device_id = bus_id[0] ? bus_id : NULL,
                                                  .caps.async = true,
                                                  .caps.host_buffer = on_get_host_buffer_type(face) != NULL,
                                                  .caps.buffer_from_host_ptr = device_can_borrow(port_of(face)->device),
                                                  .caps.events = true,
                                                  .caps.mmap_support = true};
    on_get_memory(face, &properties->memory_free, &properties->memory_total);
}

// The message may be "OP(operands): reason". Each op is logged once for each reason, whatever its operands.
static void log_refusal_once(const char *op_name, const char *message) {
    static struct hash logged[MAX_LOGGED_REFUSALS];
    static int count;
    const char *operands_end = strstr(message, "): ");
    struct hash key = {0};
    hash_string(&key, op_name);
    hash_string(&key, operands_end ? operands_end : message);
    for (int i = 0; i < count; i++)
        if (hash_equal(logged[i], key))
            return;
    if (count == MAX_LOGGED_REFUSALS)
        return;
    logged[count++] = key;
    log_info("declined %s: %s", op_name, message);
}

// Of pairs of words. Their products do not wait for each other, as those of hash_bytes() do.
struct fingerprint {
    uint64_t sum, salt;
};

static inline void add_words(struct fingerprint *print, uint64_t first, uint64_t second) {
    print->salt += 0x9e3779b97f4a7c15;
    print->sum += folded_product(first ^ print->salt, second ^ print->salt * 0xd6e8feb86659fd93);
}

static inline void add_layout(struct fingerprint *print, const struct host_tensor *tensor) {
    for (int d = 0; d < 4; d++)
        add_words(print, (uint64_t)tensor->ne[d], tensor->nb[d]);
}

static inline void add_tensor(struct fingerprint *print, const struct host_tensor *tensor, size_t place) {
    const struct host_tensor *root = host_root(tensor);
    add_words(print, place << 2 | (size_t)!tensor->view_src << 1 | !root->view_src, tensor->view_offs);
    add_words(print, (uint64_t)tensor->type, (uint64_t)root->type);
    add_layout(print, tensor);
    if (tensor->view_src)
        add_layout(print, root);
}

// All that import_check() reads of an op and its sources.
static struct fingerprint with_op(struct fingerprint print, const struct host_tensor *op) {
    uint64_t params[HOST_OP_PARAMS / 2];
    memcpy(params, op->op_params, sizeof params);
    add_words(&print, (uint64_t)op->op, 0);
    for (int i = 0; i < COUNT_OF(params); i += 2)
        add_words(&print, params[i], params[i + 1]);
    add_tensor(&print, op, HOST_MAX_SRC);
    for (size_t s = 0; s < HOST_MAX_SRC; s++)
        if (op->src[s])
            add_tensor(&print, op->src[s], s);
    return print;
}

// A scheduler puts the result in a buffer of this device, and each source too, or a copy of just its bytes.
static sinter_status check_sizes(const sinter_device *device, const struct host_tensor *op) {
    for (int s = 0; s <= HOST_MAX_SRC; s++) {
        const struct host_tensor *tensor = s < HOST_MAX_SRC ? op->src[s] : host_root(op);
        if (tensor && host.nbytes(tensor) > (size_t)device->max_buffer_size)
            return FAIL(SINTER_UNSUPPORTED, "a tensor is larger than the largest buffer of %s, %" PRId64 " bytes",
                        device->info.name, device->max_buffer_size);
    }
    return SINTER_OK;
}

static bool check_op(const sinter_device *device, const struct host_tensor *op) {
    static os_mutex lock = OS_MUTEX_INIT;
    static struct importer scratch;
    os_lock(&lock);
    bool supported = check_sizes(device, op) == SINTER_OK && audit_permits(op) == SINTER_OK &&
                     import_check(&scratch, op) == SINTER_OK;
    if (!supported && log_enabled())
        log_refusal_once(host.op_desc(op), sinter_last_error());
    os_unlock(&lock);
    return supported;
}

// Some hosts ask about every node at every run.
static bool on_supports_op(struct host_backend_device *face, const struct host_tensor *op) {
    static atomic_uint_fast64_t accepted[REMEMBERED_OPS];
    const sinter_device *device = port_of(face)->device;
    if (serves_experts(port_of(face)) && !experts_include(op))
        return false;
    if (is_view(find_mapping(op)))
        return true;
    audit_host();
    struct fingerprint print = with_op((struct fingerprint){.sum = (uint64_t)device->max_buffer_size}, op);
    if (op->view_src && !op->view_src->buffer)
        print = with_op(print, op->view_src);
    atomic_uint_fast64_t *place = &accepted[print.sum % REMEMBERED_OPS];
    if (*place == print.sum && audit_permits(op) == SINTER_OK)
        return true;
    if (!check_op(device, op))
        return false;
    *place = print.sum;
    return true;
}

static bool on_supports_buft(struct host_backend_device *face, struct host_backend_buffer_type *type) {
    return serves_experts(port_of(face)) ? experts_can_read(type) : type == on_get_buffer_type(face);
}

// Asked about ops whose weights are in the host's memory.
static bool on_offload_op(struct host_backend_device *face, const struct host_tensor *op) {
    return port_of(face)->device->info.is_gpu && repays_upload(op);
}

static struct host_backend_event *on_event_new(struct host_backend_device *face) {
    struct port_event *event = allocate(1, sizeof *event);
    if (!event)
        return NULL;
    *event = (struct port_event){.face = {face, event}, .event.device = port_of(face)->device};
    return &event->face;
}

static void on_event_free(struct host_backend_device *face, struct host_backend_event *event) {
    (void)face;
    port_release_event(event->context);
    free(event->context);
}

static void on_event_synchronize(struct host_backend_device *face, struct host_backend_event *event) {
    port_wait_for_event(port_of(face), event->context);
}

void present_device(struct port *all, int number, sinter_device *device, struct host_backend_reg *registry) {
    struct port *port = &all[number];
    *port = (struct port){
        .device = device, .all = all, .lock = OS_MUTEX_INIT, .shadow_lock = OS_MUTEX_INIT, .relay.lock = OS_MUTEX_INIT};
    port->pinner = all;
    while (port->pinner != port && !devices_are_peers(port->pinner->device, device))
        port->pinner++;
    static const struct host_backend_device_i calls = {.get_name = on_get_name,
                                                       .get_description = on_get_description,
                                                       .get_memory = on_get_memory,
                                                       .get_type = on_get_type,
                                                       .get_props = on_get_props,
                                                       .init_backend = new_stream,
                                                       .get_buffer_type = on_get_buffer_type,
                                                       .get_host_buffer_type = on_get_host_buffer_type,
                                                       .buffer_from_host_ptr = on_buffer_from_host_ptr,
                                                       .supports_op = on_supports_op,
                                                       .supports_buft = on_supports_buft,
                                                       .offload_op = on_offload_op,
                                                       .event_new = on_event_new,
                                                       .event_free = on_event_free,
                                                       .event_synchronize = on_event_synchronize};
    table_fill(DEVICE_TABLE, port->face.words, &calls);
    *device_fields(&port->face) = (struct host_backend_device_fields){registry, port};
    (void)snprintf(port->name, sizeof port->name, "SINTER_%s", device->info.name);
    for (char *letter = port->name; *letter; letter++)
        *letter = ascii_upper(*letter);
    (void)snprintf(port->pinned_name, sizeof port->pinned_name, "%s_Host", port->name);
    describe_buffer_types(port);
}

sinter_status present_experts(struct port *all, int number, struct host_backend_reg *registry) {
    struct port opened = {0}, *port = &all[number];
    TRY(experts_open(&opened));
    present_device(all, number, opened.device, registry);
    memcpy((void *)port->host_memory, (void *)opened.host_memory, sizeof port->host_memory);
    (void)snprintf(port->name, sizeof port->name, "SINTER_EXPERTS");
    return SINTER_OK;
}
