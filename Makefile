PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
BASE := .venv/.installed-base
INSTALLED := .venv/.installed

.PHONY: demo test lint docs install speed scale warm-starts

demo: $(BASE)
	@$(BIN)/mtgym demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

install: $(INSTALLED)

speed: $(INSTALLED)
	$(INSTALL) --editable '.[speed]'
	$(BIN)/python -m benchmarks.speed $(if $(ROWS),--rows $(ROWS)) $(if $(RUN),--run $(RUN))

scale: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed.scale $(if $(ROWS),--rows $(ROWS))

warm-starts: $(INSTALLED)
	$(BIN)/python benchmarks/warm_starts.py

$(BASE): pyproject.toml constraints.txt
	@echo "Installing mtgym into .venv. This takes a few minutes, once."
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]'
	touch $(BASE) $@
