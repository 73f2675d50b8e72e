# A thin front to meson. `make` builds; `test`, `demo` and `bench` first install what is missing.
BUILD = build
MESON_OPTIONS =
TARGETS =
BENCH =
MAKEFLAGS += --no-print-directory

.PHONY: all test demo bench clean

all:
	@command -v meson >/dev/null || { echo "meson is missing: run scripts/install-packages.sh" >&2; exit 1; }
	@test -f $(BUILD)/build.ninja || meson setup $(BUILD) $(MESON_OPTIONS)
	$(if $(MESON_OPTIONS),meson configure $(BUILD) $(MESON_OPTIONS))
	ninja -C $(BUILD) $(TARGETS)

# System tests start daemons and ranks that need the cores to themselves.
test:
	@scripts/install-packages.sh
	@$(MAKE) all
	@scripts/run-tests.sh $(BUILD)/unit-tests
	@scripts/run-tests.sh $(BUILD)/system-tests --jobs 1

demo:
	@scripts/install-packages.sh nocheck
	@$(MAKE) all
	@scripts/demo.sh

# BENCH holds rows and flags, such as BENCH='forward --rounds 3'. Meson looks again for ns-3.
bench:
	@scripts/install-packages.sh pkg.weft.bench
	@$(MAKE) all TARGETS=reconfigure >/dev/null
	@$(MAKE) all TARGETS='all tests/bench/ns3-ring' >&2
	@tests/bench/speed.py $(BENCH)

clean:
	rm -rf build build-sanitized
