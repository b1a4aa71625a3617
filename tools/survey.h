// Finds the problems that a program's model has, by running it as `sinter warm` does and reading its explanations.
#ifndef SINTER_SURVEY_H
#define SINTER_SURVEY_H

#include "bench/problems.h"

// The words end in NULL, and `host` may be NULL. Returns an exit status, having said why unless it is 0.
int survey_program(char **words, char *host, struct problems *problems);

#endif
