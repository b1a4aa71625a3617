// NVRTC's files: their names, and where they are when the system's loader does not find them.
#ifndef SINTER_NVRTC_FILES_H
#define SINTER_NVRTC_FILES_H

#include "base/os.h"

// Formats, of the major version and of both versions.
#define NVRTC_FILE BY_SYSTEM("libnvrtc.so.%d", "nvrtc64_%d0_0.dll")
#define NVRTC_BUILTINS_FILE BY_SYSTEM("libnvrtc-builtins.so.%d.%d", "nvrtc-builtins64_%d%d.dll")
#define NVRTC_FILES_SOUGHT BY_SYSTEM("libnvrtc.so.13 or .12", "nvrtc64_130_0.dll or nvrtc64_120_0.dll")

bool locate_in_toolkits(const char *name, char path[PATH_SIZE]);

#endif
