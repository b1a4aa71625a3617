#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

char *pages_reserve(size_t size) {
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void pages_release(char *start, size_t size) {
    munmap(start, size);
}

bool pages_open(char *bytes, size_t size) {
    size_t before = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    return mprotect(bytes - before, before + size, PROT_READ | PROT_WRITE) == 0;
}

void pages_close(char *start, size_t size) {
    madvise(start, size, MADV_DONTNEED);
    mprotect(start, size, PROT_NONE);
}
