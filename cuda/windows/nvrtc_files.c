#include "cuda/nvrtc_files.h"

#include "base/locate.h"

// Where a toolkit or NVIDIA's wheels put their libraries: for CUDA 12, and then for 13.
#define IN_TOOLKIT "{bin,bin/x64}"
#define IN_PACKAGES "nvidia/{cuda_nvrtc/bin,cublas/bin,cu13/bin/x86_64}"
#define IN_PREFIX "Lib/site-packages/" IN_PACKAGES

// The user or the installer chose each of these, so its owner does not matter.
bool locate_in_toolkits(const char *name, char path[PATH_SIZE]) {
    char folder[PATH_SIZE];
    const char *own = os_folder_of((void (*)(void))locate_in_toolkits, folder) ? folder : NULL;
    const char *const places[][2] = {
        {os_variable("CUDA_HOME"), IN_TOOLKIT},
        {os_variable("CUDA_PATH"), IN_TOOLKIT},
        {own, "."},
        {own, "../../" IN_PACKAGES},
        {os_variable("VIRTUAL_ENV"), IN_PREFIX},
        {os_variable("CONDA_PREFIX"), IN_PREFIX},
        {os_variable("CONDA_PREFIX"), "Library/" IN_TOOLKIT},
    };
    for (int i = 0; i < COUNT_OF(places); i++)
        if (os_locate(places[i][0], places[i][1], name, true, path))
            return true;
    return false;
}
