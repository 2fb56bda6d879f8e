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
