// What a back end provides. backend/ holds the device's lock around every call but `list`, `lower` and `compile`.
#ifndef SINTER_DRIVER_H
#define SINTER_DRIVER_H

#include "base/os.h"
#include "fusion/fuse.h"
#include "kernels/launch.h"

enum { BUFFER_ALIGNMENT = 256, MAX_DRIVER_DEVICES = 16, SMALL_WRITE_BYTES = 256 << 10 };

struct device_info {
    char name[16]; // set by the registry
    char description[128];
    char bus_id[16]; // the PCI address, as in "0000:3b:00.0"; empty if unknown
    int ordinal;     // the driver's own number for it
    bool is_gpu;     // false for the CPU, and for software devices such as PoCL and lavapipe
    bool shares_host_memory;
};

struct cached_plan;
struct packed_range;
struct profiled_group;

struct buffer {
    struct sinter_device *device;
    int64_t size;
    uint64_t address; // the driver's: where kernels find it. A pointer, on the CPU
    void *handle;     // the driver's
    bool transient;   // its contents change from graph to graph, so it is never packed
    bool borrowed;    // the memory is a caller's, of any size and alignment
    struct packed_range *ranges;
    int range_count, range_capacity;
    struct buffer *next; // of the arena, or of those that are parked
    int64_t parked_size; // see backend/parking.h
};

// A point in a device's queue.
struct event {
    struct sinter_device *device;
    enum { EVENT_UNUSED, EVENT_QUEUED, EVENT_COVERS_ALL } state; // the last, if the driver could not record it
    void *handle;                                                // the driver's, as is the number. Both start as zero
    uint64_t number;
};

struct kernel {
    void *handle; // the driver's
    int users;
    uint64_t last_use;
    struct recipe recipe;
    const char *identity; // the device's, when it was compiled
    struct term terms[];  // holds both
};

// See backend/read_ahead.h.
enum { MAX_SMALL_READS = 8 };
struct small_reads {
    int count;
    struct region list[MAX_SMALL_READS];
};

// A graph, fused, placed and compiled. Every region of every operand and binding has a buffer, unless it is empty.
struct plan {
    struct schedule schedule;
    char **labels; // for each group, its kind and nodes
    struct launch *launches;
    int launch_count, launch_capacity;
    int64_t runs;                    // before this one
    void *recording;                 // the driver's
    struct profiled_group *profiled; // for each group; NULL unless a profile is being taken
    struct small_reads reads;        // since its last run

    uint64_t last_use;
    bool fusion;
    struct buffer **buffers;
    int buffer_count, buffer_capacity;
};

// In seconds, from the start of a run.
struct span {
    double start, end;
};

// A host's OpenMP runtime, by the entry points that GCC's and LLVM's share.
struct openmp {
    void (*parallel)(void (*body)(void *), void *context, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*processor_count)(void);
    int bound_cores; // that it binds its threads to, which leaves each with one in its own affinity; or 0
    long process;    // a forked child has lost the runtime's threads
};

struct read_ahead {
    struct plan *plan; // the last to run, if no buffer has changed since
    struct small_reads started;
    void *staging; // pinned
};

struct device_counters {
    int64_t plans, compiles, cache_reads, launches;
};

struct sinter_device {
    const struct driver *driver;
    struct device_info info;

    // Set by the driver's `open`.
    void *state;
    struct target target;
    int64_t max_buffer_size;
    char identity[512]; // the card, driver, compiler and options: all that a tuning depends on
    int card_length;    // of the front of that, if binaries do not depend on it: see binary_identity()

    int threads;          // that the host asks the CPU device to use; 0 leaves the choice to it
    struct openmp openmp; // whose threads the CPU device may borrow; zeroed if there is none

    struct config_rules rules; // the target's

    os_mutex lock;
    atomic_int users;           // zero while the probe runs
    atomic_int handles;         // the users that came from sinter_device_open()
    char refusal[MESSAGE_SIZE]; // why it cannot be opened; empty unless that is known
    sinter_status failure;      // sticks
    char failure_message[MESSAGE_SIZE];
    const struct plan *last_started;
    struct read_ahead read_ahead;
    struct buffer *arena, *parked;
    int buffer_count; // besides the arena
    struct cached_plan *plans;
    int plan_count, plan_capacity;
    uint64_t plan_drops; // counts the changes that can make a plan wrong, for one that is not yet among them
    struct kernel **kernels;
    int kernel_count, kernel_capacity;
    uint64_t clock;
    struct device_counters counters;
};

struct communicator {
    int count;
    sinter_device *devices[MAX_DRIVER_DEVICES];
    void *state; // the driver's
};

// Sums across distinct devices of one driver. See backend/communicator.h.
struct collectives {
    sinter_status (*join)(struct communicator *communicator);
    sinter_status (*all_reduce)(const struct communicator *communicator, const struct region *shares);
    void (*part)(struct communicator *communicator);
};

// Each device has one queue: every call takes effect after those before it. Sizes are never zero.
// SINTER_DEVICE_FAILED means that the device is lost; only the releasing calls are made after it.
// Any other failure must leave every buffer as it was, since the call may be made again.
struct driver {
    const char *name;
    // How many groups apart two may be and still run side by side, if they share no bytes. Usually 0.
    int branch_reach;
    // Loads the libraries at first use, and compiles nothing. SINTER_UNAVAILABLE says what is missing.
    sinter_status (*list)(struct device_info infos[MAX_DRIVER_DEVICES], int *count);
    // Leaves nothing to close if it fails.
    sinter_status (*open)(sinter_device *device);
    void (*close)(sinter_device *device);
    void (*memory)(sinter_device *device, size_t *free_bytes, size_t *total_bytes);
    sinter_status (*wait)(sinter_device *device);

    // For `buffer->size` bytes, a multiple of BUFFER_ALIGNMENT, at an address that is one too.
    sinter_status (*allocate)(struct buffer *buffer);
    // `release`, `unload` and `discard` are called with the device idle.
    void (*release)(struct buffer *buffer);
    // Optional: frees what the driver keeps for `run`, which makes it again.
    void (*release_scratch)(sinter_device *device);
    // Both are done with `data` when they return. A write of up to SMALL_WRITE_BYTES should not wait for the device.
    sinter_status (*write)(struct buffer *buffer, int64_t offset, const void *data, int64_t size);
    sinter_status (*read)(struct buffer *buffer, int64_t offset, void *data, int64_t size);
    // The offset and size are multiples of 4.
    sinter_status (*fill)(struct buffer *buffer, int64_t offset, uint8_t byte, int64_t size);
    // The ranges are on one device and do not overlap.
    sinter_status (*copy)(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset, int64_t size);

    // Optional, together: host memory that transfers faster, and transfers that only `wait` or an event completes.
    // A write's data is in that memory.
    sinter_status (*allocate_pinned)(sinter_device *device, size_t size, void **memory);
    void (*release_pinned)(sinter_device *device, void *memory);
    sinter_status (*read_later)(struct buffer *buffer, int64_t offset, void *data, int64_t size);
    sinter_status (*write_later)(struct buffer *buffer, int64_t offset, const void *data, int64_t size);
    // Optional. An event may be recorded again, and is released only if it has a handle.
    sinter_status (*record_event)(struct event *event);
    sinter_status (*await_event)(struct event *event);
    void (*release_event)(struct event *event);
    // Optional: a copy between two devices of this driver, both locked, which takes its place in both queues.
    // Such devices can also use each other's pinned memory.
    sinter_status (*copy_to_peer)(struct buffer *to, int64_t to_offset, struct buffer *from, int64_t from_offset,
                                  int64_t size);
    const struct collectives *collectives; // optional

    // GPUs only. A driver without `lower` runs the plan's groups themselves, and its weights are never packed.
    sinter_status (*lower)(const struct target *target, const struct group *group, struct launch_sink *sink);
    // Runs on many threads at once. The caller frees the binary with free().
    sinter_status (*compile)(const sinter_device *device, const char *source, struct blob *binary);
    // Optional: readies that to run beside the host, which may call setenv(). False if it cannot be.
    bool (*detach_compiler)(const sinter_device *device);
    // `shape` is a launch of this kernel: all have the same threads, shared bytes and argument counts.
    sinter_status (*load)(sinter_device *device, const struct blob *binary, const struct launch *shape, void **handle);
    void (*unload)(sinter_device *device, void *handle);

    // Starts the plan's work, and may keep a recording of it for the next run. There is at least one group or launch.
    sinter_status (*run)(sinter_device *device, struct plan *plan);
    void (*discard)(sinter_device *device, void *recording);
    // GPUs only, for profiles. Runs the launches with no overlap, waits, and gives each one's span by the device's
    // clock.
    sinter_status (*run_timed)(sinter_device *device, struct plan *plan, struct span *spans);
};

// Each is defined by its folder, which the build may leave out.
extern const struct driver cuda_driver, vulkan_driver, opencl_driver, cpu_driver;

#endif
