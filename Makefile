# The work is done by crates/xtask, which reads variables such as PG_CONFIG from the environment
# that make exports them to. `cargo xtask help TARGET` lists them.
TARGETS = demo test test-assert fuzz mutants lint install uninstall bench serve

.PHONY: help $(TARGETS)
help $(TARGETS):
	@cargo xtask $@
