# The files that compile simd/. Their speed rests on inlining and vectorising, whatever the build's own flags are.
CPU_VARIANTS := $(patsubst %,$(BUILD)/cpu/%.o,portable avx2 avx512 neon i8mm)
$(CPU_VARIANTS): private ALL_CFLAGS += -O2 -ftree-vectorize -fno-math-errno -fno-trapping-math -ffp-contract=fast
$(patsubst %,$(BUILD)/cpu/%.o,depthwise sorting transposed): private ALL_CFLAGS += $(if $(filter -O2,$(CFLAGS)),-O3)
$(BUILD)/cpu/routine.o: private ALL_CFLAGS += -O2 -ftree-vectorize -fno-math-errno -fno-trapping-math -ffp-contract=fast

# Loops over the four dimensions must unroll, and tests that do not change along a row must leave its loop.
$(BUILD)/cpu/formulas.o $(BUILD)/cpu/tap_tables.o: private ALL_CFLAGS += $(if $(filter -O2,$(CFLAGS)),-O3) -fno-math-errno -fno-trapping-math

# Reading a small record as vectors, just after its fields were written, stalls for longer than a short row takes.
$(patsubst %,$(BUILD)/cpu/%.o,access formulas program program_layout): private ALL_CFLAGS += -fno-tree-slp-vectorize

# Older compilers declare Arm's dot product only when the whole file is built for it.
ifneq ($(filter aarch64% arm64%,$(shell $(CC) -dumpmachine)),)
$(BUILD)/cpu/neon.o: private ALL_CFLAGS += -march=armv8.2-a+dotprod
$(BUILD)/cpu/i8mm.o: private ALL_CFLAGS += -march=armv8.2-a+dotprod+i8mm
endif

test-programs: $(BUILD)/test-cpu_threads
$(BUILD)/test-cpu_threads: $(filter-out %/main.o,$(call objects,cpu/tests tests/ops harness)) $(CORE) $(API)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
