// How `sinter run` learns that a program computed nothing on Sinter, and why.
#ifndef SINTER_IDLE_H
#define SINTER_IDLE_H

#include "base/base.h"

// Names a folder. A process that loads the plugin writes the first of these files there, and one that computes a graph
// writes the second.
#define IDLE_VARIABLE "SINTER_RUN_FOLDER"
#define IDLE_REASON "reason"
#define IDLE_ENDED "computed"

// The reason is a clause about the program, such as "it got no device".
void idle_because(const char *format, ...) PRINTF_LIKE(1);
void idle_no_more(void);

#endif
