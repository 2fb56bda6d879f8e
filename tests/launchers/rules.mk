# The recipes of docs/launchers.md, under the real launchers and frameworks.

.PHONY: test-launchers run-launcher-tests

# It sees the packages of the Python that has PyTorch, so that is not fetched again.
FRAMEWORKS ?= $(DOWNLOADS)/frameworks
$(FRAMEWORKS)/complete: tests/launchers/requirements.txt
	@echo 'Installing' $$(cat $<) 'from PyPI into $(@D)'
	@python=$$(PYTHON=$(PYTHON) scripts/python-with-torch $(DOWNLOADS)) && \
	    "$$python" -m venv --clear $(@D) && \
	    packages=$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])') && \
	    "$$python" -c 'import torch; print(torch.__path__[0] + "/..")' >"$$packages/torch.pth"
	@DS_BUILD_OPS=0 $(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

test-launchers:
	@scripts/need build isal mpi python launchers
	@$(MAKE) --no-print-directory run-launcher-tests

run-launcher-tests: all $(PYTEST_HOME)/complete $(FRAMEWORKS)/complete
	@DDPTRACE_BUILD=$(BUILD) DDPTRACE_FRAMEWORKS=$(FRAMEWORKS) $(PYTEST) -n0 tests/launchers
