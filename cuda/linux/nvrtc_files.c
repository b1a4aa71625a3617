#include "cuda/nvrtc_files.h"

#include "base/locate.h"

// Where NVIDIA's wheels for CUDA 12 and 13 put their libraries, in a folder of Python packages and in a prefix.
#define IN_PACKAGES "nvidia/{cuda_nvrtc,cublas,cu[0-9]*}/lib"
#define IN_PREFIX "lib{,64}/python3*/{dist,site}-packages/" IN_PACKAGES

bool locate_in_toolkits(const char *name, char path[PATH_SIZE]) {
    const char *toolkit = os_variable("CUDA_HOME") ? os_variable("CUDA_HOME") : os_variable("CUDA_PATH");
    char folder[PATH_SIZE];
    const char *own = os_folder_of((void (*)(void))locate_in_toolkits, folder) ? folder : NULL;
    const struct {
        const char *root, *pattern;
        bool any_owner; // as the user or the system chose it
    } places[] = {
        {toolkit, "lib{,64}", true},
        {own, "../../" IN_PACKAGES, false},           // beside Sinter's wheel
        {own, "../.tools/nvrtc/" IN_PACKAGES, false}, // where `make setup` puts it
        {own, "../{" IN_PREFIX ",lib}", false},
        {os_variable("VIRTUAL_ENV"), IN_PREFIX, true},
        {os_variable("CONDA_PREFIX"), "{" IN_PREFIX ",lib}", true},
        {toolkit ? NULL : "/", "{opt/cuda,usr/local/cuda-*,usr/local/cuda}/lib64", true},
        {os_variable("HOME"), ".local/" IN_PREFIX, false},
        {"/usr/local", IN_PREFIX, false},
    };
    for (int i = 0; i < COUNT_OF(places); i++)
        if (os_locate(places[i].root, places[i].pattern, name, places[i].any_owner, path))
            return true;
    return false;
}
