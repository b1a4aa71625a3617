all: $(BUILD)/sinter

$(BUILD)/sinter: $(call objects,tools) $(CORE) $(API)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
