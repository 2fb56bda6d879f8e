# The libFuzzer targets. They are built in a folder of their own, by clang.

FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_SECONDS ?= 0

.PHONY: fuzz fuzzers build-fuzz

$(FUZZERS): $(BUILD)/%: $(addprefix $(BUILD)/obj/tool/tests/fuzz/,%.o commands.o) $(TOOL_OBJECTS) \
    $(filter-out %/main.o,$(CLI_OBJECTS))
	$(Q) $(CC) $(COMPILE) $(LDFLAGS) -fsanitize=fuzzer $^ -o $@ $(LIBS)

fuzzers: $(FUZZERS)

build-fuzz:
	@scripts/need build isal python fuzz
	@$(MAKE) --no-print-directory fuzzers BUILD=$(BUILD)/fuzz CC=clang EXTRA_FLAGS='$(FUZZ_FLAGS)'

fuzz: build-fuzz
	@DDPTRACE_BUILD=$(BUILD)/fuzz $(PYTHON) -B tests/fuzz/run.py $(FUZZ_SECONDS) $(ONLY)
