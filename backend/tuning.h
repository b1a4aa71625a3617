// Kernel configurations as text, and the rules that a device reads as it opens: those of SINTER_CONFIG, and then the
// winners of `sinter tune`. They do not change while it is open, so its results keep their bits.
#ifndef SINTER_TUNING_H
#define SINTER_TUNING_H

#include "backend/driver.h"

#define TUNING_SUFFIX ".sinter-tuning"

// As in "gemm type=q4_K m=4096 n=8 k=4096 batch=1: wgmma operands=bf16 tile_m=128 ...", which is also a rule.
void choice_print(const struct config_choice *choice, struct text *text);
// The part before the colon.
void problem_print(const struct problem *problem, struct text *text);
// Adds the rules of a text, between which stand semicolons or line ends. Free the list even on failure.
sinter_status rules_parse(const char *text, struct config_rules *rules);

// The file of the device's winners, a rule to a line. False if there is no cache.
bool tuning_path(const sinter_device *device, char path[PATH_SIZE]);
// Fails if SINTER_CONFIG is malformed. A damaged file is passed over.
sinter_status tuning_load(sinter_device *device);

#endif
