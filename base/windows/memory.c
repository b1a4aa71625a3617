#include "base/pages.h"
#include "base/windows/win32.h"

#include <malloc.h>

// Large pages need a privilege that users lack.
void *os_allocate_aligned(size_t size, size_t alignment) {
    void *memory = _aligned_malloc(size ? size : 1, alignment);
    return memory ? memory : FAIL(NULL, "out of host memory for %zu bytes", size);
}

void os_free_aligned(void *memory) {
    _aligned_free(memory);
}

char *pages_reserve(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
}

void pages_release(char *start, size_t size) {
    (void)size;
    VirtualFree(start, 0, MEM_RELEASE);
}

bool pages_open(char *bytes, size_t size) {
    return !size || VirtualAlloc(bytes, size, MEM_COMMIT, PAGE_READWRITE);
}

void pages_close(char *start, size_t size) {
    VirtualFree(start, size, MEM_DECOMMIT);
}
