// What only llama.cpp has: subcommands, configuration files, a router, and models beside the main one.
#ifndef SINTER_LLAMA_H
#define SINTER_LLAMA_H

#include "tools/hosts.h"

// Finds the subcommand, if there is one, and from it or the program's name whether a device can be chosen.
void llama_read_command(struct host_command *command);
// Whether the system's or the user's config.ini sets the option.
bool llama_configured(const struct host_option *option, struct text *value);
// The file in which a router's models have options of their own, or NULL.
const char *llama_presets(const struct host_command *command);
// Makes a draft model and a vision encoder follow the chosen devices, unless the user has placed them.
sinter_status llama_place_other_models(const struct host_command *command, struct chosen_devices *chosen);

#endif
