# make            builds; installs nothing
# make install    into PREFIX (/usr/local), under DESTDIR; also uninstall, dist and deb
# make wheel      wheels for x86-64 and aarch64, in build/dist; installs what is missing
# make demo       records, merges and reports a small MPI job; installs what is missing
# make demo-torch the same with PyTorch DDP
# make demo-nccl  the same on real NCCL, with a simulated GPU
# make test-fast  the tests that need no PyTorch, MPI, CUDA or browser; installs what is missing
# make test       the tests, or those that ONLY=WORD names; installs what is missing
# make test-wheel installs the wheels, and from a git URL, and tests both; installs what is missing
# make test-launchers   the recipes of docs/launchers.md; needs root; installs what is missing
# make gpu-kit    a folder that tests the collector on a host with only a driver and PyTorch
# make test-gpu   runs that on this host's GPU; installs nothing
# make fuzz       the fuzzers, briefly or for FUZZ_SECONDS each; installs what is missing
# make lint       formatter, linters and type checker; installs what is missing
# make bench      the figures in docs/measurements.md
# make bench-accuracy   how often the diagnosis is right; installs what is missing
# make screenshot the README's picture; installs what is missing
#
# CC, CFLAGS, CPPFLAGS, LDFLAGS, MPICC, CUDA_HOME and V=1 work as usual. BUILD moves the output.

BUILD ?= build
CFLAGS ?= -O2 -g
MPICC ?= mpicc
PYTHON ?= python3
DOWNLOADS ?= $(BUILD)

CJSON_FLAGS := $(shell pkg-config --cflags libcjson 2>/dev/null || echo -I/usr/include/cjson)
OWN_CPPFLAGS := -D_GNU_SOURCE -I. $(patsubst -I%,-isystem %,$(CJSON_FLAGS))
OWN_CFLAGS := -std=gnu17 -Wall -Wextra -Wshadow -Wstrict-prototypes -pthread
LIBS := $(shell pkg-config --libs libcjson 2>/dev/null || echo -lcjson) -lsqlite3 -lz -lm -ldl
ISAL := $(shell $(CC) $(CPPFLAGS) -E -include isa-l/igzip_lib.h -x c /dev/null >/dev/null 2>&1 \
    && echo with || echo without)
OWN_CPPFLAGS += $(if $(filter with,$(ISAL)),-DHAVE_ISAL)
COMPILE = $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(CFLAGS) $(EXTRA_FLAGS)
Q = $(if $(V),,@echo '  make $@' &&)

TOOL_SOURCES := $(wildcard $(foreach layer,base trace merger analysis report watch,$(layer)/*.c \
    $(layer)/*/*.c) $(patsubst %,collector/%/*.c,config clock stacks recorder launcher doctor)) \
    collector/ring.c
CLI_SOURCES := $(wildcard cli/*.c)
GUEST_SOURCES := $(wildcard $(patsubst %,collector/%/*.c,inject gpu torch) mpi/*.c) collector/ring.c
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/obj/tool/%.o)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/obj/tool/%.o)
GUEST_OBJECTS := $(GUEST_SOURCES:%.c=$(BUILD)/obj/guest/%.o)
PYTHON_HOOKS := $(patsubst collector/%,$(BUILD)/share/ddptrace/%,$(wildcard collector/python/*.py))
PRESETS := $(addprefix $(BUILD)/share/ddptrace/,$(wildcard configs/*.json))
# Installed too, to be built with a cluster's own MPI.
LINK_SOURCES := mpi/shard/link.c base/tasks/link.h base/numbers.h
LINK_COPIES := $(addprefix $(BUILD)/share/ddptrace/src/,$(LINK_SOURCES))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c \
    tests/unit/*/test_*.c))
MPI_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c tests/jobs/mpi_*.c))

.PHONY: all offline-programs programs demo demo-torch bench bench-accuracy screenshot clean
.DELETE_ON_ERROR:

HAS_MPI := $(shell $(MPICC) -E -include mpi.h -x c /dev/null >/dev/null 2>&1 && echo yes)

all: $(BUILD)/bin/ddptrace $(BUILD)/lib/libddptrace.so $(PYTHON_HOOKS) $(PRESETS) $(LINK_COPIES) \
    $(if $(HAS_MPI),$(BUILD)/lib/libddptrace-shard.so)
	@$(if $(HAS_TOOLKIT),:,echo '$(NO_TOOLKIT)')

include tests/gpu/rules.mk tests/rules.mk tests/fuzz/rules.mk packaging/rules.mk packaging/wheel/rules.mk

$(BUILD)/obj/ready:
	@CC='$(CC) $(COMPILE)' scripts/need --check build
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/tool/report/html/html_report.o: $(wildcard report/html/page/*)

# So that installing ISA-L takes effect without a clean.
$(BUILD)/obj/tool/base/gzip.o: $(BUILD)/obj/$(ISAL)-isal
$(BUILD)/obj/%-isal: | $(BUILD)/obj/ready
	@rm -f $(BUILD)/obj/*-isal && touch $@

$(BUILD)/obj/tool/%.o: %.c | $(BUILD)/obj/ready
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) -MMD -MP -c $< -o $@

# What runs inside the job. C++ exceptions pass through its frames, which takes unwind tables.
$(BUILD)/obj/guest/%.o: %.c | $(BUILD)/obj/ready
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -MMD -MP -c $< -o $@

$(BUILD)/bin/ddptrace: $(CLI_OBJECTS) $(TOOL_OBJECTS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $^ -o $@ $(LIBS)

$(BUILD)/lib/libddptrace.so: $(GUEST_OBJECTS) collector/inject/exports.map
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) -shared $(GUEST_OBJECTS) -o $@ -ldl \
	    -Wl,-soname,$(@F),-z,nodelete,-z,now,--version-script=collector/inject/exports.map

$(BUILD)/lib/libddptrace-shard.so: $(LINK_SOURCES)
	@mkdir -p $(@D)
	$(Q) $(MPICC) $(COMPILE) $(LDFLAGS) -fPIC -shared $< -o $@

$(BUILD)/share/ddptrace/%: collector/%
	@mkdir -p $(@D)
	$(Q) cp $< $@

$(PRESETS): $(BUILD)/share/ddptrace/%: %
	@mkdir -p $(@D)
	$(Q) cp $< $@

$(LINK_COPIES): $(BUILD)/share/ddptrace/src/%: %
	@mkdir -p $(@D)
	$(Q) cp $< $@

# With -rdynamic, the sampler finds a test's own symbols.
$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tool/tests/unit/%.o $(TOOL_OBJECTS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) -rdynamic $^ -o $@ $(LIBS) -lcmocka

$(MPI_PROGRAMS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(Q) $(MPICC) $(COMPILE) $(LDFLAGS) $< -o $@ -lm

$(BUILD)/tests/jobs/plugin_loop: tests/jobs/plugin_loop.c tests/gpu/nccl_events.h
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $< -o $@ -ldl

SCANNER_SOURCES := trace/kineto/event_scanner.c $(wildcard trace/json/*.c) \
    base/cpu.c base/text.c base/memory.c
$(BUILD)/tests/jobs/scanner_check: $(addprefix $(BUILD)/obj/tool/,tests/jobs/scanner_check.o \
    $(SCANNER_SOURCES:.c=.o))
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $^ -o $@ $(LIBS)

TOOL_PROGRAMS := $(addprefix $(BUILD)/tests/jobs/,stretch_check watch_simulation)
$(TOOL_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/tool/%.o $(TOOL_OBJECTS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $^ -o $@ $(LIBS)

# For NEON, under emulation. What needs cJSON is not called, and is dropped.
ARM_CC ?= aarch64-linux-gnu-gcc
ARM_PROGRAMS := $(if $(shell command -v $(ARM_CC)),$(BUILD)/tests/jobs/scanner_check-arm)
$(BUILD)/tests/jobs/scanner_check-arm: tests/jobs/scanner_check.c $(SCANNER_SOURCES) \
    $(wildcard base/*.h trace/*.h trace/*/*.h)
	@mkdir -p $(@D)
	$(Q) $(ARM_CC) $(OWN_CPPFLAGS) $(OWN_CFLAGS) -O2 -static -ffunction-sections -Wl,--gc-sections \
	    $(filter %.c,$^) -o $@

$(BUILD)/bench/libcupti-replay.so: bench/kernel_replay.c collector/gpu/cupti_abi.h
	@mkdir -p $(@D)
	$(Q) $(SHARED) $< -o $@ -ldl

offline-programs: all $(UNIT_TESTS) $(TOOL_PROGRAMS) $(BUILD)/tests/jobs/scanner_check $(ARM_PROGRAMS)
programs: offline-programs $(BUILD)/tests/jobs/plugin_loop $(MPI_PROGRAMS) $(GPU_PROGRAMS)

# Each of these installs first and builds in a second make, which then sees what was installed.
demo:
	@scripts/need build isal mpi mpi4py
	@$(MAKE) --no-print-directory all
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-mpi4py) && \
	    echo 'Rank 0 uploads metrics in every step, and the others wait for it.' && \
	    PYTHONPATH=python scripts/demo $(BUILD) demo "$$python" -B examples/train.py

demo-torch:
	@scripts/need build isal mpi python
	@$(MAKE) --no-print-directory all
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(BUILD)) && \
	    echo 'Rank 2 has a slow data loader.' && \
	    scripts/demo $(BUILD) demo-torch "$$python" examples/torch_train.py --slow-rank 2

HTA := $(BUILD)/hta
$(HTA)/complete:
	@echo 'Installing Holistic Trace Analysis from PyPI into $(HTA)'
	@$(PYTHON) -m venv $(HTA) && $(HTA)/bin/python -m pip install --quiet \
	    holistictraceanalysis==0.5.0 'pandas<3'
	@touch $@

PYARROW := $(DOWNLOADS)/pyarrow
$(PYARROW)/complete:
	@echo 'Installing pyarrow from PyPI into $(PYARROW)'
	@$(PYTHON) -m venv $(PYARROW) && $(PYARROW)/bin/python -m pip install --quiet \
	    --disable-pip-version-check pyarrow
	@touch $@

$(BUILD)/bench/scan: $(BUILD)/obj/tool/bench/scan.o $(TOOL_OBJECTS)
	@mkdir -p $(@D)
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) $^ -o $@ $(LIBS)

# On-Demand is fastest when it is compiled for the very processor.
$(BUILD)/bench/simdjson_scan: bench/simdjson_scan.cpp
	@mkdir -p $(@D)
	$(Q) $(CXX) -std=c++17 -O3 -DNDEBUG -march=native $< -o $@ -lsimdjson

BENCH_ENVIRONMENT = $(TEST_ENVIRONMENT) DDPTRACE_PATIENCE=3600 DDPTRACE_HTA_PYTHON=$(HTA)/bin/python
HTA_IF_USED := $(if $(wildcard ../shared/traces),$(HTA)/complete)
PYARROW_IF_USED := $(if $(wildcard ../shared/pipelines),$(PYARROW)/complete)
# $(call for_part,NAME,FILES) is FILES, unless ONLY leaves out that part.
for_part = $(if $(filter $(1),$(or $(ONLY),$(1))),$(2))

bench: nvidia-libraries $(PY_SPY) $(call for_part,wheel_speed,wheel)
	@scripts/need build isal mpi python browser test bench
	@$(MAKE) --no-print-directory programs $(HTA_IF_USED) \
	    $(addprefix $(BUILD)/bench/,libcupti-replay.so scan simdjson_scan)
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(BUILD)) && \
	    $(BENCH_ENVIRONMENT) $(PYTHON) -B bench/run.py $(ONLY)

bench-accuracy: $(call for_part,real_findings real_dumps,nvidia-libraries)
	@scripts/need build isal mpi python
	@$(MAKE) --no-print-directory all $(call for_part,against_hta,$(HTA_IF_USED)) \
	    $(call for_part,pipelines,$(PYARROW_IF_USED)) $(call for_part,real_findings real_dumps,gpu-programs) \
	    $(call for_part,real_hangs,$(BUILD)/tests/jobs/mpi_deadlock)
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(BUILD)) && \
	    $(BENCH_ENVIRONMENT) DDPTRACE_PYARROW_PYTHON=$(PYARROW)/bin/python \
	    $(PYTHON) -B bench/accuracy.py $(ONLY)

screenshot:
	@scripts/need build python browser
	@$(MAKE) --no-print-directory all
	@DDPTRACE_BUILD=$(BUILD) $(PYTHON) -B bench/pictures.py $(BUILD)/screenshot docs/report.png

clean:
	rm -rf $(BUILD)

-include $(wildcard $(addprefix $(BUILD)/obj/*/,*/*.d */*/*.d */*/*/*.d))
