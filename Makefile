# Where release archives are downloaded from. The krew manifest is built on it.
DOWNLOAD_BASE ?= https://github.com/kubectl-machine/kubectl-machine/releases/download
VERSION ?= v0.1.0
PREFIX ?= $(HOME)/.local

export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
export PATH := $(PATH):$(CURDIR)/.tools/bin

E2E := hack/e2e.sh
TEST_MODULES := test test/cloudsim test/contract test/programs/mco
# Each cloud's tests take turns, and mostly wait for that.
CONTRACT := go test -C test/contract . -count=1 -parallel=64
# The race detector needs cgo, and so a C compiler.
RACE := CGO_ENABLED=1

.PHONY: build install krew-install dist sandbox-programs race-plugin demo sandbox picture docs lint test test-long test-aws test-openstack fuzz bench clean

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ ./cmd/kubectl-machine

install: build
	mkdir -p '$(PREFIX)/bin'
	install bin/kubectl-machine '$(PREFIX)/bin/'
	bin/kubectl-machine completion install '$(PREFIX)/bin'

krew-install: build
	hack/tools.sh krew
	hack/krew-install.sh '$(VERSION)' '$(DOWNLOAD_BASE)'

# Builds every platform's archive, and the manifest with their checksums.
dist:
	hack/tools.sh goreleaser
	VERSION='$(VERSION)' goreleaser release --snapshot --clean
	hack/krew-manifest.sh '$(VERSION)' '$(DOWNLOAD_BASE)' dist/*.tar.gz dist/*.zip > dist/machine.yaml
	cp dist/machine.yaml krew/machine.yaml

sandbox-programs: build
	hack/tools.sh kubernetes
	go build -C test -ldflags '-s -w' -o ../bin/sandbox/ ./cmd/...
	go build -C test/programs/mco -ldflags '-s -w' -o ../../../bin/sandbox/ .

demo: sandbox-programs
	@bin/sandbox/demo

sandbox: sandbox-programs
	@bin/sandbox/demo -stay -page $(or $(PAGE),paged)

picture: sandbox-programs
	bin/sandbox/demo -picture docs/demo.svg

docs:
	go test ./pkg/preflight -count=1 -run TestChecksPageIsCurrent -update
	go test ./pkg/print -count=1 -run TestDocumentsMatch -update
	go test ./cmd/kubectl-machine -count=1 -run TestReferenceIsCurrent -update

# The linter's cache holds paths. From another checkout, they would not match the exclusions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	hack/tools.sh golangci-lint actionlint
	go vet ./...
	golangci-lint run ./...
	for module in $(TEST_MODULES); do (cd $$module && go vet -tags aws,nova ./... && golangci-lint run ./...) || exit; done
	actionlint .github/workflows/*.yaml

# The end-to-end tests run --parallel under the race detector.
race-plugin:
	$(RACE) go build -race -ldflags '-s -w' -o bin/race/ ./cmd/kubectl-machine

test: sandbox-programs race-plugin
	hack/tools.sh krew
	$(RACE) go test -race ./...
	go build -C test/contract ./released
	$(CONTRACT)
	$(E2E) -timeout=30m

# The long tests take turns: side by side, they starve each other's controllers until those seem stuck.
test-long: sandbox-programs race-plugin
	$(CONTRACT) -timeout=60m -run OnlyLeaks -long
	names=$$(go test -C test ./e2e -list '^TestLong') && \
	for name in $$(echo "$$names" | grep ^Test); do $(E2E) -timeout=60m -v -run "^$$name$$" -long || exit; done

test-aws: sandbox-programs
	hack/tools.sh krew moto
	$(E2E) -timeout=20m -tags aws -run AWS

test-openstack: sandbox-programs
	hack/tools.sh nova
	$(E2E) -timeout=20m -tags nova -run OpenStack

fuzz:
	go test ./internal/dump -run '^$$' -fuzz . -fuzztime 200000x -fuzzminimizetime 50x
	go test ./internal/rules/ctrllog -run '^$$' -fuzz . -fuzztime 200000x -fuzzminimizetime 50x
	go test ./internal/rules/provider -run '^$$' -fuzz . -fuzztime 200000x -fuzzminimizetime 50x

bench: sandbox-programs
	hack/tools.sh etcd-3.6
	@KUBEBUILDER_ASSETS='$(CURDIR)/.tools/etcd-3.6' bin/sandbox/bench

clean:
	rm -rf bin dist
