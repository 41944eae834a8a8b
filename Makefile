.PHONY: build demo test test-matrix test-install test-undo-long test-kills test-large bench lint format

BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json
MAJORS ?= 14 16 18

build: $(INSTALLED)
	$(BIN)/tsc

demo: build
	@node bin/deedglass.js demo

# TESTS names files or folders: make test TESTS=test/config
test: build
	@node test/support/run.js $(TESTS)

# BENCH names some of them: make bench BENCH="bulk undo"
bench: build
	@node test/bench/run.js $(BENCH)

# kill -9 of the decoder under load, KILLS times, and then the other faults.
KILLS ?= 200
test-kills: build
	KILLS=$(KILLS) TAP_TIMEOUT=0 node test/observe/faults.test.js

# Values of 100 MB to over 1 GB. It needs about 8 GB of memory.
test-large: build
	node test/decoder/large-values.js

lint: $(INSTALLED)
	$(BIN)/eslint --max-warnings 0 .
	$(BIN)/prettier --check .
	$(BIN)/tsc --noEmit

format: $(INSTALLED)
	$(BIN)/prettier --log-level warn --write .

# The machine's own Postgres, then conda-forge's build of each of MAJORS.
test-matrix: test
	@set -e; for major in $(MAJORS); do \
	  echo "Postgres $$major"; \
	  bin=$$(node test/support/conda-postgres.js $$major); \
	  PG_BIN=$$bin node test/support/run.js $(TESTS); \
	done

# Installs the package outside the checkout, and uses it. FROM=git installs the last commit instead of a tarball.
test-install: build
	node test/support/install.js $(FROM)

# UNDO_SEED=N gives other sequences.
test-undo-long: build
	UNDO_SEQUENCES=5000 node test/undo/property.test.js

$(INSTALLED): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@
