.PHONY: bench demo

all: $(BUILD)/sinter-bench

$(BUILD)/sinter-bench: $(call objects,bench harness) $(CORE) $(API)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

bench: $(BUILD)/sinter-bench
	@. scripts/tools.sh && $<

demo: $(BUILD)/sinter-bench
	@. scripts/tools.sh && $< -o LLAMA_LAYER -p 'width=2048,.*tokens=1,'
