#include "plugin/stream.h"

#include "backend/forecast.h"
#include "plugin/audit.h"
#include "plugin/growing_cache.h"
#include "plugin/idle.h"
#include "plugin/import.h"
#include "plugin/ops.h"
#include "plugin/shadow.h"
#include "plugin/snapshot.h"
#include "plugin/transfer.h"

#include <stdlib.h>

struct stream {
    struct host_backend face;
    struct port *port;
    struct importer importer;
    struct album album;
    struct growing_cache growing_cache;
    struct search settled;
    struct batch_limits limits;
    bool fusion;
    // A scheduler waits for a stream before each upload of weights, which would leave the link idle while the card
    // computes. So after a slice that had an upload and is not its graph's end, a wait covers only the transfers before
    // it. The slice's results can be reached only through the same queue.
    enum { PLAIN, UPLOADING, RUNNING_AHEAD } phase;
    struct port_event uploaded;
};

static const uint8_t guid[16] = "Sinter back end";

static struct stream *stream_of(const struct host_backend *face) {
    return backend_fields(face)->context;
}

static struct port *port_of(const struct host_backend *face) {
    return stream_of(face)->port;
}

static const char *on_get_name(struct host_backend *face) {
    return port_of(face)->name;
}

static void on_free(struct host_backend *face) {
    struct stream *stream = stream_of(face);
    port_wait(stream->port);
    port_release_event(&stream->uploaded);
    relay_empty(&stream->port->relay);
    importer_free(&stream->importer);
    album_free(&stream->album);
    growing_cache_free(&stream->growing_cache);
    free(stream);
}

static void on_set_tensor_async(struct host_backend *face, const struct host_tensor *tensor, const void *data,
                                size_t offset, size_t size) {
    struct stream *stream = stream_of(face);
    stream->phase = size > SMALL_WRITE_BYTES || stream->phase == UPLOADING ? UPLOADING : PLAIN;
    write_tensor(stream->port, tensor, data, offset, size, true);
}

static void on_get_tensor_async(struct host_backend *face, const struct host_tensor *tensor, void *data, size_t offset,
                                size_t size) {
    stream_of(face)->phase = PLAIN;
    // The scheduler believes that a parted op's result is where the op ran. It has been sent back to its owner.
    if (tensor->view_src && tensor->view_src->buffer && device_of(tensor) != port_of(face)->device)
        host.backend_tensor_get(tensor, data, offset, size);
    else
        read_tensor(port_of(face), tensor, data, offset, size, true);
}

static bool on_cpy_tensor_async(struct host_backend *from_face, struct host_backend *to_face,
                                const struct host_tensor *from, const struct host_tensor *to) {
    (void)from_face; // a device has one queue, whichever stream feeds it
    return copy_tensors(port_of(to_face), &from, &to, 1);
}

static void on_synchronize(struct host_backend *face) {
    struct stream *stream = stream_of(face);
    if (stream->phase == RUNNING_AHEAD)
        port_wait_for_event(stream->port, &stream->uploaded);
    else
        port_wait(stream->port);
}

// llama.cpp has its largest batch scheduled before it runs any. The slice's first attention shows it.
static void note_batch(struct batch_limits *limits, const struct host_cgraph *slice) {
    for (int i = 0; i < slice->n_nodes; i++) {
        const struct host_tensor *node = slice->nodes[i];
        const struct op_mapping *mapping = find_mapping(node);
        if (mapping && (mapping->op == OP_FLASH_ATTN_EXT || mapping->op == OP_SOFT_MAX) && node->src[1]) {
            const int64_t *ne = node->src[0]->ne;
            *limits = (struct batch_limits){max64(limits->tokens, ne[1] * ne[3]), max64(limits->sequences, ne[3])};
            return;
        }
    }
}

static void on_graph_optimize(struct host_backend *face, const struct host_cgraph *slice) {
    struct stream *stream = stream_of(face);
    note_batch(&stream->limits, slice);
    settle_parted_ops(&stream->settled, slice);
    stream->importer.guests.search = (struct search){0};
}

static sinter_status run_with_guests(struct stream *stream, const struct host_cgraph *slice) {
    TRY(bring_guests(&stream->importer));
    TRY(device_compute(stream->port->device, &stream->importer.graph, 0, stream->fusion));
    return return_guests(&stream->importer, slice);
}

static sinter_status start_slice(struct stream *stream, const struct host_cgraph *slice) {
    sinter_device *device = stream->port->device;
    uint64_t uid = album_find(&stream->album, slice);
    bool repeated = false;
    TRY(port_check(stream->port));
    if (uid)
        TRY(device_repeat(device, uid, stream->fusion, &repeated));
    if (repeated)
        return SINTER_OK;
    TRY(import_slice(&stream->importer, stream->port, slice));
    // Only tests of a scheduler ask for a delay, so the calling thread takes it, and such a slice is never remembered.
    os_pause(stream->importer.delay);
    if (stream->importer.guests.staying)
        return run_with_guests(stream, slice);
    if (cache_grows(&stream->importer.graph))
        return growing_cache_compute(&stream->growing_cache, device, &stream->importer.graph, stream->fusion);
    uid = 0;
    if (!stream->importer.delay)
        TRY(album_add(&stream->album, slice, &stream->importer.ledger, &uid));
    if (!stream->importer.graph.count)
        return SINTER_OK;
    TRY(device_compute(device, &stream->importer.graph, uid, stream->fusion));
    forecast_from(device, &stream->importer.graph, stream->fusion, stream->limits);
    return SINTER_OK;
}

static bool graph_goes_on(const struct host_cgraph *slice) {
    return host_uid(slice) && slice->n_nodes && host_use_count(slice, slice->nodes[slice->n_nodes - 1]) > 0;
}

static enum host_status on_graph_compute(struct host_backend *face, const struct host_cgraph *slice) {
    struct stream *stream = stream_of(face);
    stream->settled = (struct search){0};
    idle_no_more();
    audit_host();
    shadows_send_all(stream->port);
    stream->phase = stream->phase == UPLOADING && graph_goes_on(slice) ? RUNNING_AHEAD : PLAIN;
    if (stream->phase == RUNNING_AHEAD)
        port_record_event(stream->port, &stream->uploaded);
    sinter_status status = start_slice(stream, slice);
    stream->port->busy = true;
    if (status == SINTER_OK) {
        shadows_fetch_all(stream->port);
        return HOST_STATUS_SUCCESS;
    }
    host_log(HOST_ERROR, "%s could not compute a graph: %s", stream->port->name, sinter_last_error());
    return status == SINTER_NO_MEMORY ? HOST_STATUS_ALLOC_FAILED : HOST_STATUS_FAILED;
}

static void on_event_record(struct host_backend *face, struct host_backend_event *event) {
    if (event->device == &port_of(face)->face)
        port_record_event(port_of(face), event->context);
    else
        port_wait(port_of(face));
}

static void on_event_wait(struct host_backend *face, struct host_backend_event *event) {
    if (event->device != &port_of(face)->face)
        host.backend_event_synchronize(event);
}

struct host_backend *new_stream(struct host_backend_device *device, const char *options) {
    (void)options;
    struct stream *stream = allocate(1, sizeof *stream);
    if (!stream) {
        host_log(HOST_ERROR, "%s", sinter_last_error());
        return NULL;
    }
    stream->port = device_fields(device)->context;
    stream->uploaded.event.device = stream->port->device;
    stream->fusion = fusion_by_default();
    struct host_backend_i calls = {.get_name = on_get_name,
                                   .free = on_free,
                                   .set_tensor_async = on_set_tensor_async,
                                   .get_tensor_async = on_get_tensor_async,
                                   .cpy_tensor_async = on_cpy_tensor_async,
                                   .synchronize = on_synchronize,
                                   .graph_compute = on_graph_compute,
                                   .event_record = on_event_record,
                                   .event_wait = on_event_wait,
                                   .graph_optimize = on_graph_optimize};
    // The host moves the bytes of its own buffers.
    if (serves_experts(stream->port)) {
        calls.set_tensor_async = NULL;
        calls.get_tensor_async = NULL;
        calls.cpy_tensor_async = NULL;
    }
    stream->face.guid = guid;
    table_fill(BACKEND_TABLE, stream->face.words, &calls);
    *backend_fields(&stream->face) = (struct host_backend_fields){device, stream};
    return &stream->face;
}

struct port *stream_port(const struct host_backend *stream) {
    return stream->guid == guid ? port_of(stream) : NULL;
}

void set_stream_threads(struct host_backend *stream, int threads) {
    sinter_device *device = port_of(stream)->device;
    os_lock(&device->lock);
    device->threads = threads > 0 ? threads : 0;
    os_unlock(&device->lock);
}
