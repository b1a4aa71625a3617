// What the environment asks to see inside a host: explanations, a profile, a trace and checks. See docs/tools.md.
// inspect.c defines backend/observer.h for them.
#ifndef SINTER_INSPECT_H
#define SINTER_INSPECT_H

// Names a file to create when a check finds a fault, which is how `sinter run --check` learns of one.
#define FAULT_MARK_VARIABLE "SINTER_FAULT_MARK"

#endif
