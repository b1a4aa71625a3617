#include "plugin/transfer.h"

#include "plugin/shadow.h"

#include <stdlib.h>

enum {
    STAGING_BYTES = 4 << 20,
    LARGEST_STAGED = 256 << 10, // a larger piece is worth a transfer of its own
    WIDEST_GAP = 16 << 10,      // that takes less time to read than a transfer takes to start
    PIECES_WORTH_PINNING = 256
};

static sinter_status find_intact_place(const struct port *port, const struct host_tensor *tensor, size_t offset,
                                       size_t size, struct place *place) {
    TRY(find_place(port->device, tensor, offset, size, place));
    return place->storage->spoilt ? FAIL(SINTER_DEVICE_FAILED, "an earlier write to its buffer failed") : SINTER_OK;
}

static bool find_place_to_write(struct port *port, const struct host_tensor *tensor, size_t offset, size_t size,
                                struct place *place) {
    bool found = size && find_place(port->device, tensor, offset, size, place) == SINTER_OK;
    if (size && !found)
        port_fail(port, "write a tensor");
    return found;
}

static sinter_status start_write(struct port *port, struct place to, const void *data, size_t size, bool later) {
    // Other back ends copy from ordinary memory before they return, so hosts may not keep it.
    if (later && port_has_pinned(port, data, size)) {
        sinter_status status = buffer_write_later(to.storage->buffer, to.offset, data, (int64_t)size);
        port->busy = true;
        return status;
    }
    if (later && size > SMALL_WRITE_BYTES)
        port->busy = true;
    return port->busy ? relay_write(&port->relay, to.storage->buffer, to.offset, data, (int64_t)size, later)
                      : buffer_write(to.storage->buffer, to.offset, data, (int64_t)size);
}

static void write_place(struct place to, const void *data, size_t size, bool later) {
    shadows_send(to, size);
    check_write(to.storage, start_write(to.storage->port, to, data, size, later));
    shadows_fetch(to, size);
}

void write_tensor(struct port *port, const struct host_tensor *tensor, const void *data, size_t offset, size_t size,
                  bool later) {
    struct place to;
    if (find_place_to_write(port, tensor, offset, size, &to))
        write_place(to, data, size, later);
}

void fill_tensor(struct port *port, const struct host_tensor *tensor, uint8_t byte, size_t offset, size_t size) {
    struct place to;
    if (!find_place_to_write(port, tensor, offset, size, &to))
        return;
    shadows_send(to, size);
    check_write(to.storage, buffer_fill(to.storage->buffer, to.offset, byte, (int64_t)size));
    shadows_fetch(to, size);
}

static sinter_status start_read(struct port *port, const struct host_tensor *tensor, void *data, size_t offset,
                                size_t size, bool later) {
    struct place from;
    TRY(find_intact_place(port, tensor, offset, size, &from));
    TRY(shadows_prepare_read(tensor, from, size, &later));
    return (later ? port_read_later : port_read)(port, from.storage->buffer, from.offset, data, size);
}

void read_tensor(struct port *port, const struct host_tensor *tensor, void *data, size_t offset, size_t size,
                 bool later) {
    if (size && start_read(port, tensor, data, offset, size, later) != SINTER_OK)
        port_fail_read(port, data, size);
}

// Short rows that are adjacent on the device are gathered, and go as one.
void write_tensor_rows(struct port *port, const struct host_tensor *tensor, const char *data, struct row_span rows) {
    bool gathers = rows.size && rows.size <= LARGEST_STAGED && rows.tensor_pitch == rows.size;
    size_t at_once = gathers ? (size_t)min64((int64_t)rows.count, (int64_t)(STAGING_BYTES / rows.size)) : 1;
    char *staging = at_once > 1 ? os_allocate_aligned(STAGING_BYTES, BUFFER_ALIGNMENT) : NULL;
    for (size_t row = 0, count; row < rows.count; row += count) {
        count = staging ? (size_t)min64((int64_t)at_once, (int64_t)(rows.count - row)) : 1;
        for (size_t i = 0; staging && i < count; i++)
            memcpy(staging + i * rows.size, data + (row + i) * rows.data_pitch, rows.size);
        write_tensor(port, tensor, staging ? staging : data + row * rows.data_pitch,
                     rows.offset + row * rows.tensor_pitch, count * rows.size, false);
    }
    os_free_aligned(staging);
}

// Pieces that follow each other on both sides, as the cells of a cache do, go as one.
void write_tensors(struct port *port, const struct host_tensor *const *tensors, const void *const *data,
                   const size_t *offsets, const size_t *sizes, size_t count) {
    struct place start = {0}, to;
    const char *run = NULL;
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        if (!find_place_to_write(port, tensors[i], offsets[i], sizes[i], &to))
            continue;
        if (length &&
            (to.storage != start.storage || to.offset != start.offset + (int64_t)length || data[i] != run + length)) {
            write_place(start, run, length, false);
            length = 0;
        }
        if (!length) {
            start = to;
            run = data[i];
        }
        length += sizes[i];
    }
    if (length)
        write_place(start, run, length, false);
}

// Small pieces of a batch are read into staging memory, near ones by one transfer, and shared out after one wait.
struct gather {
    struct port *port;
    char *staging;
    size_t *staged_at;  // for each piece, counted from 1; 0 if it is not staged
    struct place start; // of the run that is not yet started, which ends the used part of the staging memory
    size_t used, length;
};

static void start_run(struct gather *gather) {
    char *data = gather->staging + gather->used - gather->length;
    if (gather->length) {
        shadows_send(gather->start, gather->length);
        if (port_read_later(gather->port, gather->start.storage->buffer, gather->start.offset, data, gather->length) !=
            SINTER_OK)
            port_fail_read(gather->port, data, gather->length);
    }
    gather->length = 0;
}

static void add_piece(struct gather *gather, size_t piece, struct place from, size_t size) {
    int64_t gap = from.offset - gather->start.offset - (int64_t)gather->length;
    if (!gather->length || from.storage != gather->start.storage || gap < 0 || gap > WIDEST_GAP) {
        start_run(gather);
        gather->start = from;
        gap = 0;
    }
    gather->staged_at[piece] = gather->used + (size_t)gap + 1;
    gather->used += (size_t)gap + size;
    gather->length += (size_t)gap + size;
}

static void gather_pieces(struct gather *gather, const struct host_tensor *const *tensors, void *const *data,
                          const size_t *offsets, const size_t *sizes, size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (gather->used = 0; end < count && gather->used + WIDEST_GAP + LARGEST_STAGED <= STAGING_BYTES; end++) {
            struct place from;
            if (sizes[end] && sizes[end] <= LARGEST_STAGED &&
                find_intact_place(gather->port, tensors[end], offsets[end], sizes[end], &from) == SINTER_OK)
                add_piece(gather, end, from, sizes[end]);
            else
                read_tensor(gather->port, tensors[end], data[end], offsets[end], sizes[end], true);
        }
        start_run(gather);
        port_wait(gather->port);
        for (size_t i = first; i < end; i++)
            if (gather->staged_at[i])
                memcpy(data[i], gather->staging + gather->staged_at[i] - 1, sizes[i]);
    }
}

void read_tensors(struct port *port, const struct host_tensor *const *tensors, void *const *data, const size_t *offsets,
                  const size_t *sizes, size_t count) {
    void *staging = NULL;
    bool pinned = count >= PIECES_WORTH_PINNING && port_allocate_pinned(port, STAGING_BYTES, &staging) == SINTER_OK;
    if (!pinned)
        staging = count > 1 ? os_allocate_aligned(STAGING_BYTES, BUFFER_ALIGNMENT) : NULL;
    struct gather gather = {port, staging, .staged_at = allocate(count, sizeof *gather.staged_at)};
    if (staging && gather.staged_at)
        gather_pieces(&gather, tensors, data, offsets, sizes, count);
    else
        for (size_t i = 0; i < count; i++)
            read_tensor(port, tensors[i], data[i], offsets[i], sizes[i], false);
    free(gather.staged_at);
    if (pinned)
        port_release_pinned(port, staging);
    else
        os_free_aligned(staging);
}

void read_tensor_rows(struct port *port, const struct host_tensor *tensor, char *data, struct row_span rows) {
    enum { BATCH = PIECES_WORTH_PINNING - 1 };
    const struct host_tensor *tensors[BATCH];
    void *places[BATCH];
    size_t offsets[BATCH], sizes[BATCH];
    for (size_t row = 0; row < rows.count;) {
        size_t count = 0;
        for (; count < BATCH && row < rows.count; count++, row++) {
            tensors[count] = tensor;
            places[count] = data + row * rows.data_pitch;
            offsets[count] = rows.offset + row * rows.tensor_pitch;
            sizes[count] = rows.size;
        }
        read_tensors(port, tensors, places, offsets, sizes, count);
    }
}

struct copy {
    struct place from, to;
    size_t size;
};

static bool find_copy(struct port *port, const struct host_tensor *from, const struct host_tensor *to,
                      struct copy *copy) {
    const struct storage *source = storage_of(from);
    copy->size = host.nbytes(from);
    return copy->size && source && (source->port == port || devices_are_peers(source->port->device, port->device)) &&
           find_intact_place(source->port, from, 0, copy->size, &copy->from) == SINTER_OK &&
           find_place(port->device, to, 0, copy->size, &copy->to) == SINTER_OK &&
           (source != copy->to.storage || llabs(copy->from.offset - copy->to.offset) >= (int64_t)copy->size);
}

static void start_copy(struct port *port, struct copy copy) {
    struct port *origin = copy.from.storage->port;
    shadows_send(copy.from, copy.size);
    shadows_send(copy.to, copy.size);
    check_write(copy.to.storage, (origin == port ? buffer_copy : buffer_copy_to_peer)(
                                     copy.to.storage->buffer, copy.to.offset, copy.from.storage->buffer,
                                     copy.from.offset, (int64_t)copy.size));
    if (origin != port)
        port_note_feeder(port, origin);
    shadows_fetch(copy.to, copy.size);
}

bool copy_tensors(struct port *port, const struct host_tensor *const *from, const struct host_tensor *const *to,
                  size_t count) {
    struct copy copy;
    for (size_t i = 0; i < count; i++)
        if (!find_copy(port, from[i], to[i], &copy))
            return false;
    // Only a failure of an earlier copy can have changed the answer.
    for (size_t i = 0; i < count; i++) {
        if (find_copy(port, from[i], to[i], &copy))
            start_copy(port, copy);
        else
            check_write(storage_of(to[i]), SINTER_DEVICE_FAILED);
    }
    return true;
}
