# The work is done by crates/xtask, which reads variables such as PG_CONFIG from the environment
# that make exports them to. `cargo xtask help TARGET` lists them.
TARGETS = demo test test-all test-assert test-releases fuzz mutants lint \
	install uninstall package bench serve

NO_CARGO = error: cargo is not on PATH. Install Rust from https://rustup.rs, and run make without sudo.

.PHONY: help $(TARGETS)
help $(TARGETS):
	@command -v cargo >/dev/null || { echo '$(NO_CARGO)' >&2; exit 1; }
	@cargo xtask $@
