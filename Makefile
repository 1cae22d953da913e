# nodegate is pure Go. Only the race detector wants a C compiler, so the tests
# use it where there is one.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo 0.0.0+$$(git rev-parse --short HEAD))
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
RELEASE_TAGS := $(shell grep '^[a-z]' .packaging/tags | paste -sd, -)
PRIVATE_NETWORK := unshare --net sh -c 'ip link set lo up && exec \"\$$0\" \"\$$@\"'
# Where "make openclaw" installs OpenClaw and its Node.js. It must be an absolute path.
OPENCLAW_DIR ?= $(CURDIR)/.build/openclaw
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build test test-netns test-guides test-interop test-models test-micropython test-mqtt bench-mqtt test-qemu test-tags test-openclaw openclaw lint lint-js dist bench soak fuzz

build:
	CGO_ENABLED=0 go build -tags $(RELEASE_TAGS) -o .build/ ./cmd/...

test:
	RAPID_SEED=1 go test $(RACE) $(TESTFLAGS) ./...

# Needs root, Avahi, dig, named-checkzone, openssl and socat. The test itself gets a
# network namespace too, so that nothing reaches a real network.
test-netns:
	CGO_ENABLED=0 go test -tags netns,$(RELEASE_TAGS) -parallel 6 -run Netns -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/cli

# Follows each page of docs/guides. Needs root, user namespaces, micropython on PATH, jq, mosquitto, mosquitto-clients and openssl.
test-guides: build
	CGO_ENABLED=0 go test -tags netns,$(RELEASE_TAGS) -count 1 -parallel 6 -run '^TestGuide' -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/cli

# Needs Chromium and Node.js.
test-interop: .ci/node_modules
	CGO_ENABLED=0 NODE_PATH=$(CURDIR)/.ci/node_modules go test -tags interop -run Interop $(TESTFLAGS) ./...

# Needs llama-server and ollama on PATH, but no model: the tests write their own.
test-models:
	CGO_ENABLED=0 go test -tags models -run '^TestModels' $(TESTFLAGS) ./gateway

# Needs micropython on PATH.
test-micropython:
	CGO_ENABLED=0 go test -tags micropython -parallel 6 -run '^TestMicroPython' $(TESTFLAGS) ./gateway

# Needs Linux, and qemu-arm, qemu-mips and qemu-mipsel on PATH, which Debian has in qemu-user.
test-qemu:
	CGO_ENABLED=0 go test -tags qemu -count 1 -run '^TestReleased' $(TESTFLAGS) ./gateway/cli

# Tests the tailnet without the parts of Tailscale that a release leaves out.
test-tags:
	CGO_ENABLED=0 go test -tags $(RELEASE_TAGS) $(TESTFLAGS) ./gateway/internal/network/...

# Needs root, micromamba, over 1 GB in OPENCLAW_DIR and, after the download, six minutes.
test-openclaw: openclaw
	CGO_ENABLED=0 NODEGATE_TEST_OPENCLAW=$(OPENCLAW_DIR) go test -tags netns,openclaw -count 1 -parallel 3 -timeout 30m \
		-run '^TestRealOpenClaw' -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/cli

openclaw: $(foreach release,2026.9.6 2026.5.7,$(OPENCLAW_DIR)/$(release)/package-lock.json)

$(OPENCLAW_DIR)/%/package-lock.json: | $(OPENCLAW_DIR)/node/bin/node
	PATH="$(OPENCLAW_DIR)/node/bin:$$PATH" npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund openclaw@$*
	HOME=$(@D) $(OPENCLAW_DIR)/node/bin/node $(@D)/node_modules/openclaw/openclaw.mjs node --help >/dev/null # Its first run completes it.

$(OPENCLAW_DIR)/node/bin/node:
	micromamba create --yes --quiet --prefix $(OPENCLAW_DIR)/node --override-channels --channel conda-forge nodejs=24

# Both need root, mosquitto and mosquitto-clients.
test-mqtt:
	CGO_ENABLED=0 go test -tags mosquitto -parallel 6 -run '^TestMosquitto' -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/internal/operator/mqtt

bench-mqtt:
	CGO_ENABLED=0 go test -tags mosquitto -run none -bench Mosquitto -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/internal/operator/mqtt

lint: lint-js
	CGO_ENABLED=0 $(GOLANGCI_LINT) run

lint-js: .ci/node_modules
	.ci/node_modules/.bin/eslint --config .ci/eslint.config.mjs .ci/*.mjs cmd gateway --no-error-on-unmatched-pattern
	.ci/node_modules/.bin/tsc --project .ci/tsconfig.json

.ci/node_modules: .ci/package-lock.json
	npm ci --prefix .ci --no-audit --no-fund && touch $@

dist:
	VERSION=$(VERSION) NFPM="$(NFPM)" sh .packaging/dist.sh

# Under root it gets a network namespace. Otherwise its servers listen on loopback.
bench: build .build/nats-server
	$(if $(shell unshare --net true 2>/dev/null && echo can),unshare --net sh -c 'ip link set lo up && exec "$$0" "$$@"') \
		.build/nodegate-bench -nats .build/nats-server -openclaw $(OPENCLAW_DIR) $(BENCH)

.build/nats-server:
	CGO_ENABLED=0 GOBIN=$(CURDIR)/.build go install github.com/nats-io/nats-server/v2@v2.15.3

# Each takes over half an hour. The soak needs root.
soak:
	CGO_ENABLED=0 go test -tags netns,soak -run Soak -timeout 2h -v -exec "$(PRIVATE_NETWORK)" $(TESTFLAGS) ./gateway/cli

# Shrinking is bounded, since over real sockets it can take all of a fuzzer's time.
FUZZTIME ?= 5m
fuzz:
	for file in $$(git grep -l '^func Fuzz'); do for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
		CGO_ENABLED=0 go test -run none -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $(TESTFLAGS) ./$$(dirname $$file) || exit; done; done
