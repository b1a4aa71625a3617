// A stand-in NVRTC, whose version is TOOLKIT, such as 12030. It checks the architecture and ignores the source.
#include "tests/stand_ins/stand_in.h"

#include <string.h>

#ifndef TOOLKIT
#define TOOLKIT 13000
#endif

#define X(name, parameters) int nvrtc##name parameters;
NVRTC_FUNCTIONS(X)
#undef X

#if TOOLKIT >= 13000
static const int generations[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
#else
static const int generations[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};
#endif
enum { GENERATION_COUNT = sizeof generations / sizeof *generations };
static const char complaint[] = "nvrtc: error: invalid value for --gpu-architecture (-arch)";

struct nvrtc_program {
    struct stand_in_image image;
};

int nvrtcVersion(int *major, int *minor) {
    *major = TOOLKIT / 1000;
    *minor = TOOLKIT % 1000 / 10;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = GENERATION_COUNT;
    return 0;
}

int nvrtcGetSupportedArchs(int *list) {
    memcpy(list, generations, sizeof generations);
    return 0;
}

int nvrtcCreateProgram(program_t *program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    *program = calloc(1, sizeof **program);
    return !*program;
}

int nvrtcDestroyProgram(program_t *program) {
    free(*program);
    return 0;
}

int nvrtcCompileProgram(program_t program, int count, const char *const *options) {
    struct stand_in_image *image = &program->image;
    for (int i = 0; i < count; i++)
        if (strncmp(options[i], "-arch=", strlen("-arch=")) == 0)
            *image = (struct stand_in_image){.is_ptx = strstr(options[i], "compute_") != NULL,
                                             .toolkit = TOOLKIT,
                                             .generation = (int)strtol(strchr(options[i], '_') + 1, NULL, 10),
                                             .end = STAND_IN_IMAGE_END};
    for (int i = 0; i < GENERATION_COUNT && !getenv("STAND_IN_NVRTC_FAILS"); i++)
        if (generations[i] == image->generation)
            return 0;
    return STAND_IN_NVRTC_ERROR_INVALID_OPTION;
}

int nvrtcGetProgramLogSize(program_t program, size_t *size) {
    *size = sizeof complaint;
    return 0;
}

int nvrtcGetProgramLog(program_t program, char *log) {
    memcpy(log, complaint, sizeof complaint);
    return 0;
}

// A virtual architecture gives no machine code.
int nvrtcGetCUBINSize(program_t program, size_t *size) {
    *size = program->image.is_ptx ? 0 : sizeof program->image;
    return 0;
}

int nvrtcGetCUBIN(program_t program, char *cubin) {
    memcpy(cubin, &program->image, program->image.is_ptx ? 0 : sizeof program->image);
    return 0;
}

int nvrtcGetPTXSize(program_t program, size_t *size) {
    *size = sizeof program->image;
    return 0;
}

int nvrtcGetPTX(program_t program, char *ptx) {
    struct stand_in_image image = program->image;
    image.is_ptx = 1;
    memcpy(ptx, &image, sizeof image);
    return 0;
}
