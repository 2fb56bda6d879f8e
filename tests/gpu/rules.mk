# The rig, the GPU tests' job and the kit. They need the CUDA toolkit's headers; ddptrace does not.

CUDA_HOME ?= /usr/local/cuda
NVIDIA := $(DOWNLOADS)/nvidia
GPU := $(BUILD)/tests/gpu
RIG := $(DOWNLOADS)/rig
KIT := $(BUILD)/gpu-kit
HAS_TOOLKIT := $(wildcard $(CUDA_HOME)/include/cuda.h)

# The oldest NCCL's header comes first, as a toolkit may hold a later one.
CUDA_FLAGS = $(addprefix -isystem ,$(NVIDIA)/nccl-2.26/include $(CUDA_HOME)/include \
    $(NVIDIA)/nvml/include)
SHARED = $(CC) $(COMPILE) $(LDFLAGS) -fPIC -shared -Wl,-soname,$(@F)
# The rig is loaded into Python too, and is not under test, so it is built without sanitizers.
RIG_LIBRARY = $(filter-out -fsanitize=%,$(SHARED)) -Wl,-Bsymbolic
RIG_HEADERS := $(wildcard tests/gpu/*.h tests/gpu/rig/*.h)

$(RIG)/libcuda.so.1: $(addprefix tests/gpu/rig/,devices.c fabric.c graphs.c kernels.c memory.c \
    nccl_kernels.c nccl_library.c streams.c) $(RIG_HEADERS)
	@mkdir -p $(@D)
	$(Q) $(RIG_LIBRARY) -isystem $(NVIDIA)/cupti-13.0/include $(CUDA_FLAGS) $(filter %.c,$^) \
	    -o $@ -ldl

$(RIG)/libnvidia-ml.so.1: tests/gpu/rig/nvml.c $(RIG_HEADERS)
	@mkdir -p $(@D)
	$(Q) $(RIG_LIBRARY) $(CUDA_FLAGS) $< -o $@

# One for each real CUPTI that is there, from that one's headers.
$(RIG)/cupti-%/libcupti.so.13: tests/gpu/rig/cupti.c tests/gpu/cupti_layout.c $(RIG)/libcuda.so.1 \
    collector/gpu/cupti_abi.h
	@mkdir -p $(@D)
	$(Q) $(RIG_LIBRARY) $$(scripts/cupti-flags $(NVIDIA)/cupti-$*) \
	    $(CUDA_FLAGS) $(filter-out %.h,$^) -o $@ -ldl -Wl,--version-script=tests/gpu/rig/cupti.map

# It takes only their names from these libraries, and runs with a real driver or a later NCCL.
$(GPU)/job: $(wildcard tests/gpu/job/*) $(RIG)/libcuda.so.1
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(CUDA_FLAGS) $(LDFLAGS) $(filter-out %.h,$^) \
	    $(NVIDIA)/nccl-2.26/lib/libnccl.so.2 -o $@ -ldl

RIG_LIBRARIES := $(RIG)/libcuda.so.1 $(RIG)/libnvidia-ml.so.1 \
    $(patsubst $(NVIDIA)/%,$(RIG)/%/libcupti.so.13,$(wildcard $(NVIDIA)/cupti-*))
HAS_RIG := $(and $(HAS_TOOLKIT),$(wildcard $(NVIDIA)/nvml),$(filter x86_64,$(shell uname -m)))
GPU_PROGRAMS := $(if $(HAS_RIG),$(GPU)/job $(RIG_LIBRARIES))

NO_TOOLKIT := No CUDA toolkit in $(CUDA_HOME), so the GPU tests are left out (ddptrace itself is \
    whole). To get them, install it from developer.nvidia.com/cuda-downloads, or set CUDA_HOME.
NEED_TOOLKIT = $(if $(HAS_TOOLKIT),:,echo 'This needs the headers of the CUDA 13 toolkit, from \
    developer.nvidia.com/cuda-downloads, in CUDA_HOME ($(CUDA_HOME)).' >&2 && false)

.PHONY: nvidia-libraries rig gpu-programs demo-nccl gpu-kit kit-folder test-gpu

nvidia-libraries:
	@$(if $(HAS_TOOLKIT),PYTHON=$(PYTHON) scripts/nvidia-libraries $(NVIDIA),:)

rig: $(RIG_LIBRARIES)

# Nothing, where the rig cannot be built.
gpu-programs: $(GPU_PROGRAMS)

demo-nccl:
	@$(NEED_TOOLKIT)
	@scripts/need build isal mpi python
	@PYTHON=$(PYTHON) scripts/nvidia-libraries $(NVIDIA) cupti-13.0 nvml
	@$(MAKE) --no-print-directory all rig
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(BUILD)) && \
	    echo 'The GPU is simulated. PyTorch, NCCL and ddptrace are real; the times are not.' && \
	    echo 'The GPU of rank 2 is hot, and throttled.' && \
	    RIG_HOT_GPU=2 tests/gpu/rig/run $(BUILD) torch \
	    scripts/demo $(BUILD) demo-nccl "$$python" examples/nccl_train.py

gpu-kit:
	@$(NEED_TOOLKIT)
	@scripts/need build python
	@PYTHON=$(PYTHON) scripts/nvidia-libraries $(NVIDIA) cupti-13.0 nvml nccl-2.26
	@$(MAKE) --no-print-directory kit-folder

# It brings the libraries that the program links, and finds them beside it.
$(GPU)/ddptrace: $(CLI_OBJECTS) $(TOOL_OBJECTS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $^ -o $@ $(LIBS) -Wl,-rpath,'$$ORIGIN/../lib'

kit-folder: all $(GPU)/ddptrace $(GPU)/job
	@tests/gpu/make-kit $(BUILD) $(KIT)

# A host that cannot build runs the kit that was copied to it.
test-gpu:
	@if [ -n "$(HAS_TOOLKIT)" ] && [ -e $(NVIDIA)/nccl-2.26 ] && \
	    CC='$(CC) $(COMPILE)' scripts/need --check build 2>/dev/null; then \
	    $(MAKE) --no-print-directory kit-folder; fi
	@[ -x $(KIT)/run ] || { echo 'Run `make gpu-kit` first: here, or on a host with a network,' \
	    'from which you copy $(KIT) here.' >&2; false; }
	@PYTHON=$(PYTHON) $(KIT)/run $(ONLY)
