#include "backend/compilation.h"

#include "backend/disk_cache.h"
#include "backend/warm.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLAIMED, RUNNING, FINISHED };
enum { WRITES_BETWEEN_TRIMS = 64 };

static os_mutex lock = OS_MUTEX_INIT;
static struct compilation *claimed;
static atomic_int running, stalled;
static _Thread_local bool compiling;

static struct compilation *add_compilation(const sinter_device *device, const char *source, bool skips_disk) {
    size_t source_size = strlen(source) + 1, identity_size = strlen(binary_identity(device)) + 1;
    struct compilation *added = allocate(1, sizeof *added + source_size + identity_size);
    if (!added)
        return NULL;
    memcpy(added->source, source, source_size);
    added->identity = memcpy(added->source + source_size, binary_identity(device), identity_size);
    added->skips_disk = skips_disk;
    added->next = claimed;
    return claimed = added;
}

struct compilation *compilation_claim(const sinter_device *device, const char *source, bool skips_disk) {
    os_lock(&lock);
    struct compilation *found = claimed;
    while (found && (found->skips_disk != skips_disk || strcmp(found->source, source) != 0 ||
                     strcmp(found->identity, binary_identity(device)) != 0))
        found = found->next;
    if (!found)
        found = add_compilation(device, source, skips_disk);
    if (found)
        found->claims++;
    os_unlock(&lock);
    return found;
}

// Where the decimal point is a comma, NVRTC's assembler reads 0.75 as 0. Compilers write temporary files, too.
static void compile(const sinter_device *device, struct compilation *compilation) {
    static atomic_int writes;
    os_signals before;
    os_hold_write_signals(&before);
    os_locale hosts = os_use_c_locale();
    compiling = true;
    compilation->status = device->driver->compile(device, compilation->source, &compilation->binary);
    compiling = false;
    os_restore_locale(hosts);
    os_drop_write_signals(&before);
    if (compilation->status != SINTER_OK) {
        (void)snprintf(compilation->message, sizeof compilation->message, "%s", sinter_last_error());
        return;
    }
    compilation->on_disk = disk_cache_write(compilation->identity, compilation->source, &compilation->binary);
    if (is_warming())
        log_always(compilation->on_disk ? WARM_COMPILED : WARM_UNSAVED);
    // Trimming looks at every file, so it follows the first write and then only some.
    if (compilation->on_disk && writes++ % WRITES_BETWEEN_TRIMS == 0)
        disk_cache_trim(MAX_CACHE_BYTES);
}

bool compilation_try(const sinter_device *device, struct compilation *compilation) {
    if (!atomic_compare_exchange_strong(&compilation->stage, &(int){CLAIMED}, RUNNING))
        return false;
    running++;
    compilation->on_disk = compilation->from_disk =
        !compilation->skips_disk && disk_cache_read(compilation->identity, compilation->source, &compilation->binary);
    if (!compilation->from_disk)
        compile(device, compilation);
    running--;
    compilation->stage = FINISHED;
    os_wake(&compilation->stage, INT_MAX);
    return true;
}

void compilation_await(struct compilation *compilation) {
    while (compilation->stage == RUNNING)
        os_sleep_while(&compilation->stage, RUNNING);
}

void compilation_release(struct compilation *compilation) {
    if (!compilation)
        return;
    os_lock(&lock);
    if (--compilation->claims == 0) {
        struct compilation **link = &claimed;
        while (*link != compilation)
            link = &(*link)->next;
        *link = compilation->next;
        free(compilation->binary.data);
        free(compilation);
    }
    os_unlock(&lock);
}

bool is_compiling_thread(void) {
    return compiling;
}

void count_stalled_requests(int change) {
    stalled += change;
}

// The process's use of the cores is measured over several ticks of a scheduler's clock.
bool watch_for_spare_core(void) {
    enum { WATCH_MICROSECONDS = 30000, GLANCE_MICROSECONDS = 3000 };
    int cores = os_core_allowance();
    // The host is then idle, so only compilations count.
    if (stalled) {
        os_pause(running < cores ? 0 : GLANCE_MICROSECONDS);
        return running < cores;
    }
    double start = os_seconds(), used = os_process_seconds();
    os_pause(WATCH_MICROSECONDS);
    return running < max64(cores - 1, 1) && os_process_seconds() - used < (cores - 0.5) * (os_seconds() - start);
}

void compilations_forget(void) {
    os_recover_lock(&lock);
    claimed = NULL;
    running = stalled = 0;
}
