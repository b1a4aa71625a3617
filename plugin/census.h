// How `sinter run` learns which GPUs a host has: whisper.cpp picks one by number, and has no flag that lists them.
#ifndef SINTER_CENSUS_H
#define SINTER_CENSUS_H

// With this variable set, the plugin prints a line as the host exits: the heading, then each GPU's name after a space.
#define CENSUS_VARIABLE "SINTER_LIST_GPUS"
#define CENSUS_HEADING "GPUs of this ggml host:"
#define CENSUS_INTEGRATED "*"                        // follows the name of an integrated GPU
#define CENSUS_VERSION "Version of this ggml host: " // begins the line before, if the host has one

#endif
