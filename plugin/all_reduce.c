#include "plugin/all_reduce.h"

#include "backend/communicator.h"
#include "plugin/shadow.h"
#include "plugin/stream.h"
#include "plugin/transfer.h"

#include <stdlib.h>

static sinter_status open_over(struct communicator *communicator, struct host_backend *const *streams, size_t count) {
    sinter_device *devices[MAX_LISTED_DEVICES];
    for (size_t i = 0; i < count; i++) {
        const struct port *port = stream_port(streams[i]);
        if (!port || i == MAX_LISTED_DEVICES)
            return FAIL(SINTER_UNSUPPORTED, "not all the devices are Sinter's");
        devices[i] = port->device;
    }
    return communicator_open(communicator, devices, (int)count);
}

void *all_reduce_open(struct host_backend *const *streams, size_t count) {
    struct communicator *communicator = allocate(1, sizeof *communicator);
    if (communicator && open_over(communicator, streams, count) == SINTER_OK) {
        log_info("sums across %zu devices go through NCCL", count);
        return communicator;
    }
    log_info("sums across %zu devices are left to the host: %s", count, sinter_last_error());
    free(communicator);
    return NULL;
}

static bool find_share(const sinter_device *device, const struct host_tensor *tensor, size_t size,
                       struct place *place) {
    size_t dense = sizeof(float);
    for (int d = 0; d < 4; dense *= (size_t)tensor->ne[d++])
        if (tensor->ne[d] != 1 && tensor->nb[d] != dense)
            return false;
    return tensor->type == SINTER_F32 && dense == size && find_place(device, tensor, 0, size, place) == SINTER_OK;
}

bool all_reduce_tensors(void *context, const struct host_tensor *const *tensors) {
    const struct communicator *communicator = context;
    size_t size = host.nbytes(tensors[0]);
    struct place places[MAX_DRIVER_DEVICES];
    struct region shares[MAX_DRIVER_DEVICES];
    for (int i = 0; i < communicator->count; i++)
        if (!size || !find_share(communicator->devices[i], tensors[i], size, &places[i]))
            return false;
    for (int i = 0; i < communicator->count; i++) {
        if (!host_computes(tensors[i]))
            fill_tensor(places[i].storage->port, tensors[i], 0, 0, size);
        shadows_send(places[i], size);
        shares[i] =
            (struct region){.buffer = places[i].storage->buffer, .offset = places[i].offset, .bytes = (int64_t)size};
    }
    sinter_status status = communicator_sum(communicator, shares);
    for (int i = 0; i < communicator->count; i++) {
        struct port *port = places[i].storage->port;
        port->busy = true;
        for (int other = 0; other < communicator->count; other++)
            port_note_feeder(port, places[other].storage->port);
        check_write(places[i].storage, status);
        shadows_fetch(places[i], size);
    }
    return true;
}

void all_reduce_close(void *context) {
    communicator_close(context);
    free(context);
}
