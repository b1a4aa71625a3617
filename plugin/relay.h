// Writes to a busy device without waiting for it, as a pipelining host needs for each batch's inputs.
// The bytes wait their turn in a ring of pinned slots. The CPU device fills those, as one core cannot fill the link.
#ifndef SINTER_RELAY_H
#define SINTER_RELAY_H

#include "backend/async.h"

// Hosts keep four batches in flight, and a batch has two large inputs: the embeddings and the mask.
enum { RELAY_SLOTS = 8 };

struct relay_slot {
    struct buffer *memory; // pinned, and borrowed by the CPU device
    struct event taken;    // the device has read the memory
};

struct relay {
    os_mutex lock;
    struct relay_slot slots[RELAY_SLOTS];
    int next;
    int64_t slot_size; // for those that are made from now on
};

// As buffer_write(), which it falls back on. With `streams`, or if it is too large for a slot, a write goes in pieces,
// each of which is sent while the next is copied.
sinter_status relay_write(struct relay *relay, struct buffer *buffer, int64_t offset, const void *data, int64_t size,
                          bool streams);
// Gives back the memory. The relay may be used again.
void relay_empty(struct relay *relay);

#endif
