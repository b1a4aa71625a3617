all: $(BUILD)/sinter

# `sinter run` needs the plugin beside it.
$(BUILD)/sinter: $(call objects,tools bench harness) $(BUILD)/plugin/idle.o $(CORE) $(API) | $(BUILD)/libggml-sinter.so
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/tools/trial.o: tools/sample.txt

test-programs: $(BUILD)/test-tools-host $(BUILD)/test-tools-ggml

$(BUILD)/test-tools-host: tests/tools/host.c $(BUILD)/libsinter.a
	$(CC) -std=c11 $(AS_A_USER) $^ $(LIBS) -o $@

$(BUILD)/test-tools-ggml: tests/tools/ggml_program.c
	$(CC) $(AS_A_USER) -rdynamic $< -ldl -o $@
