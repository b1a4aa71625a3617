.PHONY: setup test test-full test-programs lint format

HARNESS := $(call objects,harness)
CASES := $(filter-out %/main.o,$(call objects,tests/ops))
UNIT_TESTS := $(addprefix $(BUILD)/test-,reference harness backend cuda_compile)
# Sources that see only what a user does: the header and a library.
AS_A_USER = $(CPPFLAGS) $(CFLAGS) -I. -Iinclude -Wall -Wextra -Wpedantic $(LDFLAGS)

all: $(BUILD)/test-backend-ops

$(BUILD)/test-backend-ops: $(BUILD)/tests/ops/main.o $(CASES) $(HARNESS) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(UNIT_TESTS): $(BUILD)/test-%: $(BUILD)/tests/%.o $(CASES) $(HARNESS) $(CORE) $(API)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/test-api: tests/api.c tests/check.h $(BUILD)/libsinter.a
	$(CC) -std=c11 $(AS_A_USER) $< $(BUILD)/libsinter.a $(LIBS) -o $@

$(BUILD)/test-api-c++: tests/api.c tests/check.h $(BUILD)/libsinter.so
	$(CXX) -std=c++11 $(AS_A_USER) -x c++ $< -L$(BUILD) -lsinter -Wl,-rpath,'$$ORIGIN' $(LIBS) -o $@

$(BUILD)/rms_norm_mul: examples/rms_norm_mul.c $(BUILD)/libsinter.a
	$(CC) -std=c11 $(AS_A_USER) $^ $(LIBS) -o $@

test-programs: all $(UNIT_TESTS) $(BUILD)/test-api $(BUILD)/rms_norm_mul \
	$(if $(shell command -v $(CXX)),$(BUILD)/test-api-c++)

test: test-programs
	@tests/run.sh $(BUILD)

test-full: test-programs
	@tests/run.sh $(BUILD) --full

setup:
	@scripts/setup.sh

lint:
	@scripts/lint.sh $(BUILD) $(SOURCE_FLAGS) $(CPPFLAGS)

format:
	@scripts/lint.sh --format
