PYTHON ?= python3
# DVC's stages find `aqua-kit` on PATH, so the environment needs no activation.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro lab test lint docs bench

repro: .venv/.installed
	.venv/bin/dvc repro

# Given the notebook as an argument, Jupyter would serve its folder alone, without results/.
# In a container the only user is often root, and Jupyter would refuse to start.
lab: .venv/.installed
	.venv/bin/jupyter lab --notebook-dir=. --LabApp.default_url=/lab/tree/notebooks/explore.ipynb \
		$(if $(filter 0,$(shell id -u)),--allow-root)

test: .venv/.installed
	.venv/bin/pytest -n 2 --dist loadfile

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/.installed
	.venv/bin/zensical build --clean --strict

bench: .venv/.installed
	.venv/bin/pip install -q -c constraints.txt -e ".[bench]"
	.venv/bin/python -m benchmarks.speed

.venv/.installed: pyproject.toml constraints.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install -c constraints.txt -e ".[dev]"
	.venv/bin/python -m compileall -q aqua_kit
	touch $@
