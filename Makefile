PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint install speed scale warm-starts

demo: $(INSTALLED)
	$(BIN)/mtgym demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

speed: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[speed]'
	$(BIN)/python -m benchmarks.speed $(if $(ROWS),--rows $(ROWS)) $(if $(RUN),--run $(RUN))

scale: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed.scale $(if $(ROWS),--rows $(ROWS))

warm-starts: $(INSTALLED)
	$(BIN)/python benchmarks/warm_starts.py

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
