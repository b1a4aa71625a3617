// Anonymous mappings, for building tests/plugin/ on Windows.
#ifndef SINTER_POSIX_MMAN_H
#define SINTER_POSIX_MMAN_H

#include <stddef.h>

__declspec(dllimport) void *VirtualAlloc(void *start, size_t size, unsigned long kind, unsigned long access);
__declspec(dllimport) int VirtualProtect(void *start, size_t size, unsigned long access, unsigned long *before);
__declspec(dllimport) int VirtualFree(void *start, size_t size, unsigned long kind);

// With Windows's numbers. Its access to write includes reading.
enum { PROT_NONE = 1, PROT_READ = 2, PROT_WRITE = 4, RESERVE_AND_COMMIT = 0x3000, RELEASE = 0x8000 };

#define MAP_FAILED NULL
#define mmap(start, size, access, flags, file, offset) VirtualAlloc(start, size, RESERVE_AND_COMMIT, PROT_WRITE)
#define mprotect(start, size, access) (!VirtualProtect(start, size, access, &(unsigned long){0}))
#define munmap(start, size) (!VirtualFree(start, 0, RELEASE))

#endif
