# shellcheck shell=sh
# Sourced from the repository's root. Makes what setup.sh installed there visible.
TOOLS=$PWD/.tools
NVRTC_LIBRARIES=$TOOLS/nvrtc/nvidia/cuda_nvrtc/lib
if [ -d "$NVRTC_LIBRARIES" ]; then
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$NVRTC_LIBRARIES"
fi
