// Writes docs/ops.md.
#ifndef SINTER_MANUAL_H
#define SINTER_MANUAL_H

// Opens no device, as every device takes what the op table takes.
void print_ops_manual(void);

#endif
