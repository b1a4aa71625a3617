HARNESS = $(call objects,harness)
CASES := $(filter-out %/main.o,$(call objects,tests/ops))

all: $(BUILD)/test-backend-ops

$(BUILD)/test-backend-ops: $(BUILD)/tests/ops/main.o $(CASES) $(HARNESS) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
