VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
SUPPORTED := import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
# The distribution's comes first, since it is built with profile-guided optimisation.
PYTHON ?= $(firstword $(shell for name in /usr/bin/python3 python3 python3.13 python3.12 python3.11; do \
	$$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name; done))
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Compilers for the guest programs, and the tools that tests and benchmarks hold ours against.
PACKAGES := patch gcc g++ libc6-dev gcc-i686-linux-gnu g++-i686-linux-gnu libc6-dev-i386-cross libc6-i386 \
	lib32stdc++6 musl-tools binutils gdb strace valgrind graphviz chromium bc gzip mawk sqlite3 qemu-user \
	gcc-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-riscv64-linux-gnu \
	libc6-dev-riscv64-cross g++-aarch64-linux-gnu gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm

# The tests start hundreds of processes, which would each compile their imports again.
unexport PYTHONDONTWRITEBYTECODE

STUDIED := replace schedule schedule2 tokens qsort
STUDY_CC ?= i686-linux-gnu-gcc -O0 -static -fno-pie -no-pie

.PHONY: demo picture study comparison test test-all compiled-machine compiled-diff lint tools clean

demo: $(VENV)/installed
	@mkdir -p build/demo
	@$(BIN)/python examples/tools/unpack_program.py traces/thermostat.golden build/demo/thermostat
	@echo "The first run compiles tracer's inner loops, which takes about a minute."
	$(VENV)/bin/tracer record -o build/demo/golden --stdin examples/thermostat/readings.txt -- build/demo/thermostat
	$(VENV)/bin/tracer inject build/demo/golden -o build/demo/faulty var:name=sensor,on=write,hit=8,bit=7
	$(VENV)/bin/tracer diff build/demo/golden build/demo/faulty --dot build/demo/graph.dot

picture: $(VENV)/installed tools
	@rm -rf build/picture && mkdir -p build/picture
	gcc -g -static examples/thermostat/thermostat.c -o build/picture/thermostat
	$(BIN)/tracer record -o build/picture/golden --stdin examples/thermostat/readings.txt -- build/picture/thermostat
	$(BIN)/tracer campaign build/picture/golden -o build/picture/runs.db --model var --target sensor
	$(BIN)/tracer graph build/picture/runs.db --svg docs/thermostat.svg

study: $(VENV)/installed tools
	@rm -rf build/study && mkdir -p build/study
	@for name in $(STUDIED); do \
		$(STUDY_CC) -g examples/study/$$name.c -o build/study/$$name && \
		$(BIN)/tracer record -o build/study/$$name.golden --stdin examples/study/$$name.txt -- build/study/$$name \
			>/dev/null || exit; \
	done
	$(VENV)/bin/tracer study $(STUDIED:%=build/study/%.golden) -o build/study $(STUDY_OPTIONS)

comparison: $(VENV)/installed tools
	@rm -rf build/comparison
	@$(BIN)/python -m benchmarks.comparison build/comparison $(COMPARED)
	$(VENV)/bin/tracer study build/comparison/*.golden -o build/comparison $(STUDY_OPTIONS)

test: tools compiled-machine compiled-diff
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(CASES)

test-all: CASES := --all-cases
test-all: test

# These fill the cache of compiled code, or each test process would compile it all.
compiled-machine: $(VENV)/installed-dev
	@mkdir -p build && rm -f build/first.db
	@$(BIN)/tracer campaign traces/thermostat.golden -o build/first.db --model var --sample 9

compiled-diff: $(VENV)/installed-dev
	@$(BIN)/tracer diff traces/thermostat.golden traces/thermostat.faulty >/dev/null

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check -q .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	@missing=$$(for name in $(PACKAGES); do dpkg -s $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done; \
		command -v rustc >/dev/null || echo rustc); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends $$missing; }

$(VENV)/bin/pip:
	@[ -n "$(PYTHON)" ] || { echo "tracer needs Python 3.11, 3.12 or 3.13, with its venv module"; exit 2; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(VENV)/bin/pip
	$(BIN)/pip install -q -e .
	@$(BIN)/python -m compileall -q tracer propagate injector tracer_cli
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(VENV)/bin/pip
	$(BIN)/pip install -q --no-compile -e '.[dev]'
	@touch $@ $(VENV)/installed

clean:
	rm -rf build $(VENV)
