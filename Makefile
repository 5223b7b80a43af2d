# Each target sets up what it needs, under .venv/. You need only Python 3.11 or later.

PYTHON ?= python3
ENV := .venv/$(if $(filter python3,$(PYTHON)),main,$(notdir $(PYTHON)))
BIN := $(ENV)/bin
UV := .venv/uv/bin/uv
# These build or run the functions, so they need Lambda's Python.
LIKE_LAMBDA := .venv/build/.ready .venv/ministack/.ready .venv/runtime/.ready

# pyenv hides the versions that are not selected. The functions' bytecode needs 3.13.
export PATH := $(PATH)$(shell prefix=$$(pyenv prefix 3.13 2>/dev/null) && echo ":$$prefix/bin")

.PHONY: demo dev install quick test test-all lint lock

demo: $(ENV)/.ready
	@$(BIN)/grant-webhook demo

dev: $(ENV)/.ready
	@$(BIN)/grant-webhook dev

install: $(ENV)/.ready
	@echo "Ready. Put grant-webhook on your path with: . $(BIN)/activate"

PYTEST = $(BIN)/pytest -n 2 --dist loadgroup

quick: $(ENV)/.ready-to-test
	$(PYTEST) -m quick $(ARGS)

MARKS = not lengthy
test: lint .venv/checkov/.ready
	$(PYTEST) -m "$(MARKS)" $(ARGS)

# Also builds the functions, deploys them on ministack, judges the IAM policies, and drives the console in a browser.
test-all: .venv/sam/.ready
	@$(MAKE) --silent .venv/iam/.ready || echo "Without Node.js, the tests of the IAM policies are skipped."
	@$(MAKE) --silent $(LIKE_LAMBDA) || echo "Without Python 3.13, the tests of the built functions are skipped."
	@$(MAKE) --no-print-directory test MARKS=

lint: $(ENV)/.ready-to-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/cfn-lint template.yaml $(wildcard examples/*.yaml examples/*/template.yaml)
	$(BIN)/zizmor --offline --quiet --strict-collection .github/workflows/ci.yml src/grant_webhook/deploy/skeleton/workflow.yml

# `sam build` calls this for each function.
build-%: .venv/build/.ready
	@SAM_CALLED_FROM="$(PWD)" UV=$(UV) PYTHONPATH=src .venv/build/bin/python -m grant_webhook.deploy.bundle "$(ARTIFACTS_DIR)"

# Pins every dependency again. Add ARGS=--upgrade for newer versions.
COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
lock: $(UV)
	$(COMPILE) pyproject.toml --all-extras --group test --group functions -o tooling/test.txt
	$(COMPILE) pyproject.toml --all-extras -c tooling/test.txt -o tooling/run.txt
	$(COMPILE) --group functions -c tooling/test.txt -o tooling/functions.txt
	for tool in sam ministack checkov runtime; do $(COMPILE) --group $$tool -o tooling/$$tool.txt || exit; done

$(UV):
	@python3 -m venv .venv/uv
	@.venv/uv/bin/pip install --quiet --disable-pip-version-check uv==0.14.0

# $(call environment,FOLDER,PYTHON,WHAT TO INSTALL)
environment = $(UV) venv --quiet --allow-existing --python $(2) $(1) && $(UV) pip install --quiet --compile-bytecode --python $(1) $(3)

$(ENV)/.ready: tooling/run.txt pyproject.toml | $(UV)
	@echo "Setting up $(ENV) ..."
	@$(call environment,$(ENV),$(PYTHON),-r $< -e .) && touch $@

$(ENV)/.ready-to-test: tooling/test.txt $(ENV)/.ready
	@$(call environment,$(ENV),$(PYTHON),-r $<) && touch $@

# The evaluator is under the AGPL, so the tests run it and nothing ships it.
.venv/iam/.ready: $(wildcard tooling/iam/*)
	@mkdir -p $(@D) && cp $^ $(@D) && cd $(@D) && npm ci --silent --ignore-scripts && touch .ready

.venv/build/.ready: tooling/functions.txt | $(UV)
	@$(call environment,$(@D),3.13,-r $<) && touch $@

.venv/%/.ready: tooling/%.txt | $(UV)
	@$(call environment,$(@D),$(if $(filter $@,$(LIKE_LAMBDA)),3.13,python3),-r $<) && touch $@
