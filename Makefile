# The work is done by crates/xtask, which reads variables such as PG_CONFIG from the environment
# that make exports them to. `cargo xtask help TARGET` lists them.
TARGETS = demo test test-all test-aarch64 test-assert test-releases fuzz mutants lint \
	install uninstall package bench serve

require = command -v $(1) >/dev/null || { echo 'error: $(1) is not on PATH. $(2)' >&2; exit 1; }

.PHONY: help $(TARGETS)
help $(TARGETS):
	@$(call require,cargo,Install Rust from https://rustup.rs and run make without sudo.)
	@$(call require,cc,Install a C compiler: sudo apt-get install build-essential)
	@cargo xtask $@
