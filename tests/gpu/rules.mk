# The GPU tests' programs, which need the CUDA toolkit's headers. ddptrace itself does not.

CUDA_HOME ?= /usr/local/cuda
NVIDIA := $(DOWNLOADS)/nvidia
GPU := $(BUILD)/tests/gpu
HAS_TOOLKIT := $(wildcard $(CUDA_HOME)/include/cuda.h)

# NCCL's header is not part of the toolkit. PyTorch's wheels bring one, and so does `make test`.
WHEEL_HEADERS = $(shell $(PYTHON) -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null)
CUDA_FLAGS = $(addprefix -isystem ,$(CUDA_HOME)/include $(wildcard $(NVIDIA)/nvml/include \
    $(addsuffix /nccl/include,$(WHEEL_HEADERS)) $(NVIDIA)/nccl-2.27/include))
SHARED = $(CC) $(COMPILE) $(LDFLAGS) -fPIC -shared -Wl,-soname,$(@F)
STANDIN_HEADERS := $(wildcard tests/gpu/*.h tests/gpu/standin/*.h)

$(GPU)/libcuda.so.1: tests/gpu/standin/cuda.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(Q) $(SHARED) $(CUDA_FLAGS) $< -o $@ -ldl

$(GPU)/libnccl.so.2: tests/gpu/standin/nccl.c tests/gpu/standin/nccl_profiler.c $(GPU)/libcuda.so.1
	$(Q) $(SHARED) $(CUDA_FLAGS) $^ -o $@ -ldl -lrt

$(GPU)/libnvidia-ml.so.1: tests/gpu/standin/nvml.c $(GPU)/libcuda.so.1
	$(Q) $(SHARED) $(CUDA_FLAGS) $< -o $@

# One for each real CUPTI that is there, from that one's headers.
$(GPU)/cupti-%/libcupti.so.13: tests/gpu/standin/cupti.c tests/gpu/cupti_layout.c \
    $(GPU)/libcuda.so.1 collector/gpu/cupti_abi.h
	@mkdir -p $(@D)
	$(Q) $(SHARED) $$(scripts/cupti-flags $(NVIDIA)/cupti-$*) $(CUDA_FLAGS) \
	    $(filter-out %.h,$^) -o $@ -ldl

# It needs only the libraries' names from the stand-ins, and runs with the real ones just as well.
$(GPU)/job: tests/gpu/job.c $(GPU)/libnccl.so.2 $(GPU)/libcuda.so.1
	$(Q) $(CC) $(COMPILE) $(CUDA_FLAGS) $(LDFLAGS) $^ -o $@ -ldl

$(GPU)/through_real_nccl: tests/gpu/through_real_nccl.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $< -o $@ -ldl

$(GPU)/only_v%.so: tests/gpu/one_version.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(Q) $(SHARED) -Wl,-Bsymbolic -DONLY_VERSION=$* $< -o $@ -ldl

GPU_PROGRAMS := $(if $(and $(HAS_TOOLKIT),$(wildcard $(NVIDIA)/nvml)), \
    $(addprefix $(GPU)/,job libnvidia-ml.so.1 through_real_nccl only_v3.so only_v4.so) \
    $(patsubst $(NVIDIA)/%,$(GPU)/%/libcupti.so.13,$(wildcard $(NVIDIA)/cupti-*)))

NO_TOOLKIT := No CUDA toolkit in $(CUDA_HOME), so the GPU tests are left out (ddptrace itself is \
    whole). To get them, install it from developer.nvidia.com/cuda-downloads, or set CUDA_HOME.

.PHONY: nvidia-libraries test-gpu

nvidia-libraries:
	@$(if $(HAS_TOOLKIT),PYTHON=$(PYTHON) scripts/nvidia-libraries $(NVIDIA),:)

test-gpu: all $(if $(HAS_TOOLKIT),$(GPU)/job)
	@$(if $(HAS_TOOLKIT),:,false)
	@DDPTRACE_BUILD=$(BUILD) CUDA_HOME=$(CUDA_HOME) $(PYTHON) tests/gpu/on_hardware.py $(ONLY)
