// A range of the process's addresses that takes no memory, and faults, except where it has been opened.
#ifndef SINTER_PAGES_H
#define SINTER_PAGES_H

#include <stdbool.h>
#include <stddef.h>

// NULL if the system refuses.
char *pages_reserve(size_t size);
void pages_release(char *start, size_t size);
// Makes the pages that hold these bytes readable and writable.
bool pages_open(char *bytes, size_t size);
// Gives back the memory of a whole range.
void pages_close(char *start, size_t size);

#endif
