# Installing and packaging. The program finds lib/ and share/ beside its own bin/, so an installed
# tree can be moved.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*DDPTRACE_VERSION "\(.*\)"/\1/p' base/version.h)
# Not every shell expands the tilde in PREFIX=~/x.
TARGET = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
MANUAL := $(BUILD)/share/man/man1/ddptrace.1
BASH_COMPLETION := share/bash-completion/completions/ddptrace
ZSH_COMPLETION := share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_ddptrace
FISH_COMPLETION := share/fish/vendor_completions.d/ddptrace.fish
DOCUMENTS := README.md configs/README.md $(wildcard docs/* configs/monitoring/*)
SHARED_FILES := $(patsubst $(BUILD)/%,%,$(PYTHON_HOOKS) $(PRESETS) $(LINK_COPIES) $(MANUAL))
SOURCE_TREE := .ci .clang-format .clang-tidy .gitignore Makefile README.md pyproject.toml analysis \
    base bench cli collector configs docs examples merger mpi packaging python report scripts tests trace \
    watch

.PHONY: install uninstall dist deb

$(MANUAL): $(BUILD)/bin/ddptrace packaging/make-manual packaging/manual-tail.1
	@mkdir -p $(@D)
	$(Q) packaging/make-manual $< >$@

# install(1) replaces a file and does not write into it, which spares jobs that are running.
install: all $(MANUAL)
	@install -D -m 755 $(BUILD)/bin/ddptrace "$(TARGET)/bin/ddptrace"
	@install -D -m 644 -t "$(TARGET)/lib" $(BUILD)/lib/*.so
	@set -e; for file in $(SHARED_FILES); do install -D -m 644 $(BUILD)/$$file "$(TARGET)/$$file"; done
	@set -e; for file in $(DOCUMENTS); do install -D -m 644 $$file "$(TARGET)/share/doc/ddptrace/$$file"; done
	@install -D -m 644 packaging/completion.bash "$(TARGET)/$(BASH_COMPLETION)"
	@install -D -m 644 packaging/completion.zsh "$(TARGET)/$(ZSH_COMPLETION)"
	@install -D -m 644 packaging/completion.fish "$(TARGET)/$(FISH_COMPLETION)"
	@echo "Installed $(TARGET)/bin/ddptrace"
	@$(if $(HAS_MPI),:,echo 'No mpicc was found, so report and merge cannot share work under mpirun.')

uninstall:
	@cd "$(TARGET)" && rm -f bin/ddptrace lib/libddptrace.so lib/libddptrace-shard.so \
	    share/man/man1/ddptrace.1 $(BASH_COMPLETION) $(ZSH_COMPLETION) $(FISH_COMPLETION) \
	    && rm -rf share/ddptrace share/doc/ddptrace
	@echo "Removed ddptrace from $(TARGET)"

dist:
	@mkdir -p $(BUILD)
	@tar -czf $(BUILD)/ddptrace-$(VERSION).tar.gz --sort=name --owner=0 --group=0 --numeric-owner \
	    --exclude=__pycache__ --transform='s,^,ddptrace-$(VERSION)/,' $(SOURCE_TREE)
	@echo "Made $(BUILD)/ddptrace-$(VERSION).tar.gz"

deb:
	@scripts/need build isal deb
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb/root
	@packaging/make-deb $(BUILD)/deb $(VERSION)
