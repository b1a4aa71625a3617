all: $(BUILD)/generate

# Like a user's program, it sees only the header and a library.
$(BUILD)/generate: examples/generate.c $(wildcard examples/llama/*) $(BUILD)/libsinter.a
	$(CC) -std=c11 $(AS_A_USER) $(filter-out %.h,$^) $(LIBS) -o $@

all: $(BUILD)/classify
$(BUILD)/classify: examples/classify.c $(wildcard examples/llama/gguf.* examples/llama/fail.h) $(BUILD)/libsinter.a
	$(CC) -std=c11 $(AS_A_USER) $(filter-out %.h,$^) $(LIBS) -o $@
