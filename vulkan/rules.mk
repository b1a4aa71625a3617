ifneq ($(filter vulkan,$(BACK_ENDS)),)
test-programs: $(BUILD)/test-vulkan_matrices
$(BUILD)/test-vulkan_matrices: $(BUILD)/tests/vulkan_matrices.o $(HARNESS) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
$(BUILD)/tests/vulkan_matrices.o: vulkan/fragments.kernel tests/vulkan_matrices.kernel
endif
