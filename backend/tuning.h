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
// The part after it.
void config_print(const struct config_choice *choice, struct text *text);
// Adds the rules of a text, between which stand semicolons or line ends. A # starts a comment, to the end of its line.
// Free the list even on failure.
sinter_status rules_parse(const char *text, struct config_rules *rules);
// One problem, as problem_print writes it. `batch` and `gqa` may be left out. A configuration is ignored.
sinter_status problem_parse(const char *text, struct problem *problem);

// The file of the device's winners: its identity as a comment, and then a rule to a line. False if there is no cache.
bool tuning_path(const sinter_device *device, char path[PATH_SIZE]);
// Adds such a file's rules. A missing file has none, and a damaged one gives SINTER_INVALID and adds none.
// Free the contents even on failure.
sinter_status tuning_read(const char *path, struct text *contents, struct config_rules *rules);
// Replaces the file with one that has this winner for the problem, or none if it is NULL. Other rules stay, unless the
// file is damaged. No open device is affected.
sinter_status tuning_save(const sinter_device *device, const struct problem *problem,
                          const struct config_choice *winner);
// Fails if SINTER_CONFIG is malformed. A damaged file is passed over.
sinter_status tuning_load(sinter_device *device);

#endif
