// What lets devices work at the same time as the host and as each other. Every call is thread-safe.
#ifndef SINTER_ASYNC_H
#define SINTER_ASYNC_H

#include "backend/driver.h"

// An event starts as zeros, with its device set. Recording moves it to the end of the device's queue.
sinter_status event_record(struct event *event);
// Completes the work before the event, and need not wait for any after it. Returns at once if it was never recorded.
sinter_status event_wait(struct event *event);
void event_release(struct event *event);

// `data` is in pinned memory of the buffer's device or a peer, and must not change until a wait or a later event.
sinter_status buffer_write_later(struct buffer *buffer, int64_t offset, const void *data, int64_t size);

bool devices_are_peers(const sinter_device *a, const sinter_device *b);
// Takes its place in both devices' queues, and waits for neither.
sinter_status buffer_copy_to_peer(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                                  int64_t size);

#endif
