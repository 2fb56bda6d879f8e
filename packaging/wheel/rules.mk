# Wheels. docs/install.md says what they hold.

.PHONY: wheel build-wheels

ARCHITECTURES ?= x86_64 aarch64
ZIG := $(DOWNLOADS)/zig

$(ZIG)/complete: packaging/wheel/requirements.txt
	@echo 'Installing' $$(cat $<) 'from PyPI into $(@D)'
	@$(PYTHON) -m venv --clear $(@D) && $(@D)/bin/python -m pip install --quiet \
	    --disable-pip-version-check -r $<
	@touch $@

wheel:
	@scripts/need python
	@$(MAKE) --no-print-directory build-wheels

build-wheels: $(ZIG)/complete
	@rm -f $(BUILD)/dist/*.whl
	@$(ZIG)/bin/python -B packaging/wheel/backend.py $(BUILD) $(ARCHITECTURES)

.PHONY: test-wheel run-wheel-tests

WHEEL_TOOLS := $(DOWNLOADS)/wheel-tools
OLD_GLIBC := $(DOWNLOADS)/glibc-2.17

$(WHEEL_TOOLS)/complete: tests/requirements-wheel.txt
	@echo 'Installing' $$(cat $<) 'from PyPI into $(@D)'
	@$(PYTHON) -m venv --clear $(@D) && $(@D)/bin/python -m pip install --quiet \
	    --disable-pip-version-check -r $<
	@touch $@

$(OLD_GLIBC):
	@echo 'Installing glibc 2.17 from conda-forge into $@'
	@micromamba create -y -q -p $(abspath $@) -c conda-forge sysroot_linux-64=2.17 >/dev/null || \
	    { rm -rf $@; echo 'That failed, so the tests on it will be skipped.'; }

test-wheel: test-setup
	@scripts/need wheel
	@$(MAKE) --no-print-directory run-wheel-tests

run-wheel-tests: programs build-wheels $(WHEEL_TOOLS)/complete \
    $(if $(shell command -v micromamba),$(OLD_GLIBC))
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(DOWNLOADS)) && \
	    $(TEST_ENVIRONMENT) $(PYTEST) -n0 tests/wheel
