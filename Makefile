# `make` needs only a C compiler. A back end whose headers are missing is left out.
BUILD ?= build
CFLAGS ?= -O2
OBJCOPY ?= objcopy
# A folder's files for one operating system are in a folder of that name. `make windows` sets this.
SYSTEM := linux

version = $(shell sed -n 's/^.define SINTER_VERSION_$(1) //p' include/sinter.h)
VERSION := $(call version,MAJOR).$(call version,MINOR).$(call version,PATCH)
SONAME := libsinter.so.$(call version,MAJOR)

has_header = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo yes)
BACK_ENDS := cuda $(if $(call has_header,CL/cl.h),opencl) $(if $(call has_header,vulkan/vulkan.h),vulkan)
BACK_ENDS := $(foreach name,$(BACK_ENDS),$(if $(wildcard $(name)/*.c),$(name)))
LEFT_OUT := $(filter-out $(BACK_ENDS),opencl vulkan)

SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -I. -Iinclude -Wall -Wextra $(BACK_ENDS:%=-DHAVE_%)
ALL_CFLAGS = $(SOURCE_FLAGS) -fPIC -fvisibility=hidden -pthread $(CPPFLAGS) $(CFLAGS)
LIBS := -pthread -ldl -lm

objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1:%=%/*.c) $(1:%=%/$(SYSTEM)/*.c)))
CORE := $(call objects,base graph fusion kernels backend diagnostics cpu $(BACK_ENDS))
API := $(call objects,api)
PLUGIN := $(call objects,plugin)
LIBRARIES := $(addprefix $(BUILD)/,libsinter.so libsinter.a libggml-sinter.so libggml-sinter.a)

.PHONY: all clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(LIBRARIES)
	@$(foreach name,$(LEFT_OUT),echo "The $(name) back end is left out: its headers are missing (make setup installs them).";)

# Changes when the flags do, so that installing a header rebuilds.
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(CC) $(ALL_CFLAGS)' | cmp -s - $@ || echo '$(CC) $(ALL_CFLAGS)' >$@

$(BUILD)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# Kernel text is embedded by the assembler, which reports no dependencies.
$(call objects,kernels): $(wildcard kernels/*/*.kernel)
$(foreach name,$(BACK_ENDS),$(eval $(call objects,$(name)): $(wildcard $(name)/*.kernel)))

$(BUILD)/libsinter.so: $(CORE) $(API)
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-soname,$(SONAME) $^ $(LIBS) -o $@
	ln -sf $(@F) $(@D)/$(SONAME)

$(BUILD)/libggml-sinter.so: $(CORE) $(PLUGIN) plugin/exports.map
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,--version-script=plugin/exports.map -Wl,-z,nodelete $(filter %.o,$^) $(LIBS) -o $@

# An archive holds one object with its internal names made local, so that they cannot clash with a program's.
$(BUILD)/libsinter.a: $(CORE) $(API)
$(BUILD)/libsinter.a: private LOCALIZE := --localize-hidden
$(BUILD)/libggml-sinter.a: $(CORE) $(PLUGIN)
$(BUILD)/libggml-sinter.a: private LOCALIZE := --keep-global-symbol=ggml_backend_sinter_reg
$(filter %.a,$(LIBRARIES)):
	$(LD) -r $^ -o $(@:.a=.o)
	$(OBJCOPY) $(LOCALIZE) $(@:.a=.o)
	rm -f $@ && $(AR) rcs $@ $(@:.a=.o)

clean:
	rm -rf $(BUILD)

-include $(wildcard */rules.mk)
# Found by their objects, as packages that the tests install under $(BUILD) have folders named *.d.
-include $(patsubst %.o,%.d,$(wildcard $(BUILD)/*/*.o $(BUILD)/*/*/*.o))
