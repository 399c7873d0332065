PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
GLOVE ?= glove.6B.100d
BIN := .venv/bin

.PHONY: demo test lint bench published-comparison

demo: .venv/.runtime
	$(BIN)/interp demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/pytest --benchmark-only --benchmark-json benchmark.json
	$(BIN)/interp bench-report benchmark.json

COMPARISON := reports/published-comparison
published-comparison: $(COMPARISON)/model.safetensors
	$(BIN)/interp analyze $< --data imdb --shorter-than 400 --limit 500 --sample all \
		--target probability --methods grad-fixed-attention,loo --out $(COMPARISON)/jain-wallace
	$(BIN)/interp analyze $< --data imdb --shorter-than 241 --limit 500 --sample 0 \
		--target probability --methods ig --steps 50 --out $(COMPARISON)/neely

$(COMPARISON)/model.safetensors: | .venv/.runtime
	$(BIN)/interp train --arch bilstm-additive --data imdb --shorter-than 400 \
		--embeddings $(GLOVE) --out $@

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
