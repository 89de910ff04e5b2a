# make            builds build/respgate
# make install    installs it under PREFIX, in DESTDIR; `make uninstall` undoes that
# make dist       packs the last commit as a tarball
# make deb        builds a Debian package
# make distcheck  builds and runs those two outside the checkout
# make image      builds a container image; check-image and check-chart try it and the Helm chart
# make demo       shows the proxy at work in front of a throwaway Redis
# make demo-console  starts the web console on throwaway data, and prints its address and logins
# make test       runs every test, or those in TEST_FILES
# make sanitize   runs every test under AddressSanitizer and UndefinedBehaviorSanitizer
# make fuzz       runs each fuzz target for FUZZ_SECONDS
# make soak       keeps a sanitized proxy under good and bad clients for SOAK_SECONDS
# make bench      compares its speed with HAProxy's and stunnel's; BENCH=--help lists the options
# make threads    runs the black-box tests on two workers and shared links, under ThreadSanitizer
# make lint       checks the format, runs the linters, and builds with warnings as errors
# make format     formats the C sources
# make clean      removes what was built
#
# All but `make`, install, uninstall, dist and clean first install the Debian packages that they
# lack. docs/internals/development.md has more.

BUILD ?= build
# With no CFLAGS, gcc optimizes the files on a command's way as one. LTO= turns that off. At its
# usual limit on growth, gcc stops inlining before it has reached even buffer_slice().
ifeq ($(origin CFLAGS),undefined)
LTO ?= $(if $(shell LC_ALL=C $(CC) -v 2>&1 | grep '^gcc version [1-9][0-9]'),-flto=auto \
	-finline-limit=200 --param=inline-unit-growth=200 --param=max-inline-insns-single=400)
endif
CFLAGS ?= -g
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Debian's Python packages belong to this interpreter, which may not be the first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 600
# How far the static analyzer explores one function. Its own default, 225000, is too slow for CI.
TIDY_STEPS ?= 10000

# These come before CFLAGS and LDFLAGS, so a packager's flags add to them, and override only what
# they name. Fortification needs the optimizer.
HARDENING := -O2 -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3) \
	$(shell $(CC) -Werror -fcf-protection -E - </dev/null >/dev/null 2>&1 && echo -fcf-protection)
LINK_HARDENING := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed

LIBRARIES := libevent libevent_openssl openssl libpcre2-8 lmdb yaml-0.1 libxcrypt jansson hiredis \
	cjose libcurl zlib libzstd liblz4
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
SANITIZERS := -O1 -g -U_FORTIFY_SOURCE -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all
# These two are expanded only in recipes, by when pkg-config is known to be there. -isystem keeps
# WARNINGS off the libraries' headers.
LANGUAGE = -std=c11 -D_GNU_SOURCE -I. -pthread \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
LINK = $(CC) -pthread $(LINK_HARDENING) $(LINK_LTO) $(CFLAGS) $(LDFLAGS) -o $@ $^ \
	$(shell pkg-config --libs $(LIBRARIES))

C_FILES := $(sort $(shell find policy audit certs proxy tests bench -name '*.[ch]'))
SOURCES := $(filter %.c,$(C_FILES))
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/% bench/%,$(SOURCES))) $(BUILD)/pages.o
DATA_PATH := policy/base policy/command policy/decide policy/mask policy/pattern proxy/client \
	proxy/net proxy/reply proxy/resp proxy/session proxy/state proxy/upstream proxy/worker
PAGES := proxy/console/pages
PAGE_FILES := $(sort $(filter %.html %.js %.css %.svg,$(shell find $(PAGES) -type f)))
MAIN := $(BUILD)/proxy/cli/main.o
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter tests/unit/test_%,$(SOURCES)))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(filter tests/fuzz/fuzz_%,$(SOURCES)))
FUZZ_RUNS := $(FUZZERS:%=fuzz/%)
TIDY_CHECKS := $(SOURCES:%=tidy/%)

PACKAGES := bash proxy/scripts/packages.sh
IN_PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all demo test sanitize threads lint format clean programs cycles libraries tidy $(TIDY_CHECKS)
.PHONY: demo-console bench soak fuzz fuzz-seeds $(FUZZ_RUNS)
.DELETE_ON_ERROR:

all: $(BUILD)/respgate

demo:
	@$(PACKAGES) install demo
	@$(MAKE) $(IN_PARALLEL) all
	@bash proxy/scripts/demo.sh $(BUILD)/respgate

demo-console:
	@$(PACKAGES) install demo
	@$(MAKE) $(IN_PARALLEL) all
	@bash proxy/scripts/demo_console.sh $(BUILD)/respgate

test:
	@$(PACKAGES) install test
	@$(PACKAGES) unpack search build/search
	@$(PACKAGES) unpack peers build/peers
	@$(PACKAGES) unpack glewlwyd build/glewlwyd
	@$(MAKE) $(IN_PARALLEL) programs
	@RESPGATE=$(BUILD)/respgate $(PYTHON) tests/run.py $(UNIT_TESTS) $(TEST_FILES)

sanitize:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZERS)'

soak:
	@$(PACKAGES) install test
	@$(MAKE) $(IN_PARALLEL) $(BUILD)/sanitize/metered BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZERS)'
	@RESPGATE=$(BUILD)/sanitize/metered PYTHONPATH=tests $(PYTHON) tests/soak/run.py $(SOAK_SECONDS)

fuzz:
	@$(PACKAGES) install fuzz
	@$(MAKE) $(IN_PARALLEL) --keep-going $(FUZZ_RUNS) BUILD=$(BUILD)/fuzz CC=clang \
		CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link'

bench:
	@$(PACKAGES) install bench $(BUILD)/peers
	@$(MAKE) $(IN_PARALLEL) all $(BUILD)/bench/name_clients.so
	@BUILD=$(BUILD) $(PYTHON) bench/run.py $(BENCH)

# ThreadSanitizer would otherwise hold each program for a second as it exits.
threads:
	@RESPGATE_TUNED=1 TSAN_OPTIONS=atexit_sleep_ms=0 $(MAKE) --no-print-directory test \
		BUILD=$(BUILD)/threads UNIT_TESTS= CFLAGS='-O1 -g -U_FORTIFY_SOURCE -fsanitize=thread'

lint:
	@$(PACKAGES) install lint
	@clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy
	$(PYTHON) proxy/scripts/layers.py
ifdef RESPGATE_NODE_MODULES
	NODE_PATH=$(RESPGATE_NODE_MODULES) $(RESPGATE_NODE_MODULES)/.bin/eslint \
		-c tests/clients/eslint.config.js tests/clients proxy/console/pages
	$(RESPGATE_NODE_MODULES)/.bin/tsc -p proxy/console
else
	@echo "Skipped ESLint and tsc: .ci/run shows how to add the Node.js packages."
endif
	shellcheck .ci/run proxy/scripts/*.sh tests/fuzz/*.sh proxy/packaging/*.*sh proxy/packaging/debian/p*
	@$(MAKE) $(IN_PARALLEL) --keep-going programs cycles tidy BUILD=$(BUILD)/lint WERROR=-Werror LTO=

format:
	@$(PACKAGES) install lint
	@clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

programs: $(BUILD)/respgate $(BUILD)/unwrap $(UNIT_TESTS)

cycles: $(OBJECTS)
	@$(PYTHON) proxy/scripts/cycles.py $^

libraries:
	@$(PACKAGES) check '$(firstword $(CC))' $(LIBRARIES)

fuzz-seeds:
	@PYTHONPATH=tests $(PYTHON) tests/fuzz/seeds.py $(BUILD)/seeds

$(FUZZ_RUNS): fuzz/%: $(BUILD)/tests/fuzz/fuzz_% fuzz-seeds
	@bash tests/fuzz/run.sh $(BUILD) $* -max_total_time=$(FUZZ_SECONDS) $(FUZZ_FLAGS)

tidy: $(TIDY_CHECKS)

$(TIDY_CHECKS): tidy/%:
	@echo "  TIDY  $*"
	@clang-tidy --quiet $(TIDY_FLAGS) $* -- $(LANGUAGE) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS)

# cmocka passes every test a state, which most have no use for.
$(BUILD)/tests/%.o: WARNINGS += -Wno-unused-parameter
tidy/tests/%: TIDY_FLAGS := --checks=-misc-unused-parameters

# The objects keep their ordinary code too, for the tests, which replace functions as they link.
$(foreach folder,$(DATA_PATH),$(BUILD)/$(folder)/%.o): \
	COMPILE_LTO = $(if $(LTO),$(LTO) -ffat-lto-objects)
LINK_LTO = $(if $(LTO),-fno-lto)
$(BUILD)/respgate: LINK_LTO = $(LTO)

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) $(LANGUAGE) $(HARDENING) $(COMPILE_LTO) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) $(WERROR) \
		-MMD -MP -c -o $@ $<

# The folders are named too, so that a file that is removed leaves the program.
$(BUILD)/pages.o: proxy/scripts/embed.sh $(PAGE_FILES) $(shell find $(PAGES) -type d)
	@mkdir -p $(@D)
	@echo "  EMBED $(PAGES)"
	@bash $< $(PAGES) $(PAGE_FILES) >$(@:.o=.c)
	@$(CC) -I. $(HARDENING) $(CPPFLAGS) $(CFLAGS) -c -o $@ $(@:.o=.c)

$(BUILD)/librespgate.a: $(filter-out $(MAIN),$(OBJECTS))
	@rm -f $@
	@$(AR) rcs $@ $^

# From the objects, as the library would hide a name that two of them define.
$(BUILD)/respgate: $(OBJECTS)
	@echo "  LINK  $@"
	@$(LINK)

$(BUILD)/metered: $(MAIN) $(BUILD)/tests/soak/heap_meter.o $(BUILD)/librespgate.a
	@$(LINK)

$(BUILD)/unwrap: $(BUILD)/tests/formats/unwrap.o $(BUILD)/librespgate.a
	@$(LINK)

$(BUILD)/bench/audit_fill: $(BUILD)/bench/audit_fill.o $(BUILD)/librespgate.a
	@$(LINK)

$(BUILD)/bench/name_clients.so: bench/name_clients.c
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) -O2 $(WARNINGS) $(WERROR) -shared -fPIC -o $@ $<

$(UNIT_TESTS): %: %.o
	@$(LINK) $(shell pkg-config --libs cmocka)

# The archive is named last, as it must follow every object that draws on it.
$(addprefix $(BUILD)/tests/unit/test_audit_,list store writer): $(BUILD)/tests/unit/audit_support.o
$(UNIT_TESTS): $(BUILD)/librespgate.a

$(FUZZERS:%=$(BUILD)/tests/fuzz/fuzz_%): %: %.o $(BUILD)/tests/fuzz/support.o $(BUILD)/librespgate.a
	@$(LINK) -fsanitize=fuzzer -Wl,--wrap=loader_read_file

include proxy/packaging/packaging.mk
include tests/unit/session.mk

-include $(SOURCES:%.c=$(BUILD)/%.d)
