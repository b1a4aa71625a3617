.PHONY: bench demo

bench: $(BUILD)/sinter
	@$< bench

demo: $(BUILD)/sinter
	@$< bench -o LLAMA_LAYER -p 'width=2048,.*tokens=1,'
