# Each NVRTC has a folder of its own, as two may share a name.
STAND_INS := $(addprefix $(BUILD)/stand-ins/,driver/libcuda.so.1 driver/libnccl.so.2 12030/libnvrtc.so.12 13000/libnvrtc.so.13)
STAND_IN_HEADERS := tests/stand_ins/stand_in.h cuda/abi.h
build_stand_in = mkdir -p $(@D) && $(CC) $(SOURCE_FLAGS) $(CFLAGS) -shared -fPIC -Wl,-soname,$(@F) $(1) $< -lm -o $@

$(filter %/libcuda.so.1,$(STAND_INS)): tests/stand_ins/cuda.c $(STAND_IN_HEADERS)
	$(call build_stand_in)

$(filter %/libnccl.so.2,$(STAND_INS)): tests/stand_ins/nccl.c $(filter %/libcuda.so.1,$(STAND_INS))
	$(call build_stand_in,-Xlinker --no-as-needed $(word 2,$^))

$(filter %.12 %.13,$(STAND_INS)): tests/stand_ins/nvrtc.c $(STAND_IN_HEADERS)
	$(call build_stand_in,-DTOOLKIT=$(notdir $(@D)))

$(BUILD)/stand-ins/driver/libcublasLt.so.13: tests/stand_ins/blas.c cuda/blas_abi.h $(STAND_IN_HEADERS)
	$(call build_stand_in)

$(addprefix $(BUILD)/test-,cuda_faults processes stalls emulator): | $(STAND_INS) $(BUILD)/stand-ins/driver/libcublasLt.so.13
