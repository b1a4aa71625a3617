#include "backend/communicator.h"

#include "backend/device.h"
#include "backend/guard.h"

enum { PROBE_VALUES = 256 };

// In the order of the ordinals, as copies between peers lock them.
static sinter_status enter_all(const struct communicator *communicator) {
    sinter_status status = SINTER_OK;
    for (int ordinal = 0; ordinal < MAX_DRIVER_DEVICES; ordinal++) {
        for (int i = 0; i < communicator->count; i++) {
            sinter_status own =
                communicator->devices[i]->info.ordinal == ordinal ? enter(communicator->devices[i]) : SINTER_OK;
            status = status == SINTER_OK ? own : status;
        }
    }
    return status;
}

static sinter_status leave_all(const struct communicator *communicator, sinter_status status) {
    for (int i = 0; i < communicator->count; i++)
        leave(communicator->devices[i], status);
    return status;
}

static sinter_status start_sum(const struct communicator *communicator, const struct region *shares) {
    for (int i = 0; i < communicator->count; i++)
        TRY(open_range(shares[i].buffer, shares[i].offset, shares[i].bytes, TRANSFER_WRITE));
    return communicator->devices[0]->driver->collectives->all_reduce(communicator, shares);
}

sinter_status communicator_sum(const struct communicator *communicator, const struct region *shares) {
    sinter_status status = enter_all(communicator);
    return leave_all(communicator, status == SINTER_OK ? start_sum(communicator, shares) : status);
}

// Each device has a bit of its own in every value, so a share that is lost or counted twice shows.
static sinter_status check_known_sum(const struct communicator *communicator, struct region *shares) {
    float values[PROBE_VALUES];
    for (int i = 0; i < communicator->count; i++) {
        for (int v = 0; v < PROBE_VALUES; v++)
            values[v] = (float)((v + 1) << i);
        shares[i].bytes = sizeof values;
        TRY(buffer_new(communicator->devices[i], sizeof values, &shares[i].buffer));
        TRY(buffer_write(shares[i].buffer, 0, values, sizeof values));
    }
    // A library that cannot do even this has spoilt nothing of the host's, so the devices are not lost.
    sinter_status status = enter_all(communicator);
    status = status == SINTER_OK ? start_sum(communicator, shares) : status;
    leave_all(communicator, SINTER_OK);
    TRY(status);
    for (int i = 0; i < communicator->count; i++) {
        TRY(buffer_read(shares[i].buffer, 0, values, sizeof values));
        for (int v = 0; v < PROBE_VALUES; v++)
            if (values[v] != (float)((v + 1) * ((1 << communicator->count) - 1)))
                return FAIL(SINTER_UNAVAILABLE, "a known sum came out wrong on %s",
                            communicator->devices[i]->info.name);
    }
    return SINTER_OK;
}

sinter_status communicator_open(struct communicator *communicator, sinter_device *const *devices, int count) {
    if (count < 1 || count > MAX_DRIVER_DEVICES)
        return FAIL(SINTER_UNSUPPORTED, "a sum takes 1 to %d devices", MAX_DRIVER_DEVICES);
    const struct collectives *collectives = devices[0]->driver->collectives;
    *communicator = (struct communicator){.count = count};
    for (int i = 0; i < count; i++) {
        if (!collectives || devices[i]->driver != devices[0]->driver)
            return FAIL(SINTER_UNSUPPORTED, "only CUDA cards have a library for it");
        for (int earlier = 0; earlier < i; earlier++)
            if (devices[earlier] == devices[i])
                return FAIL(SINTER_UNSUPPORTED, "%s is named twice", devices[i]->info.name);
        communicator->devices[i] = devices[i];
    }
    sinter_status status = enter_all(communicator);
    status = status == SINTER_OK ? collectives->join(communicator) : status;
    leave_all(communicator, SINTER_OK);
    TRY(status);
    struct region shares[MAX_DRIVER_DEVICES] = {0};
    status = check_known_sum(communicator, shares);
    // Parting comes first, as a sum that only some cards have started never ends.
    if (status != SINTER_OK)
        collectives->part(communicator);
    for (int i = 0; i < count; i++)
        buffer_free(shares[i].buffer);
    return status;
}

void communicator_close(struct communicator *communicator) {
    (void)enter_all(communicator);
    for (int i = 0; i < communicator->count; i++)
        wait_for_idle(communicator->devices[i]);
    // A forked child has other drivers, and leaves the parent's communicator alone.
    if (communicator->devices[0]->driver->collectives)
        communicator->devices[0]->driver->collectives->part(communicator);
    leave_all(communicator, SINTER_OK);
}
