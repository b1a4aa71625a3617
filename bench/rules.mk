.PHONY: bench demo

bench: $(BUILD)/sinter
	@. scripts/tools.sh && $< bench

demo: $(BUILD)/sinter
	@. scripts/tools.sh && $< bench -o LLAMA_LAYER -p 'width=2048,.*tokens=1,'
