.PHONY: bench bench-docs

# ONLY="counts delays" runs just those scenarios.
bench: $(INSTALLED)
	$(BIN)/python -m bench $(addprefix --only ,$(ONLY))

bench-docs: $(INSTALLED)
	$(BIN)/python -m bench --write-docs
