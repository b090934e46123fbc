VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
DIST ?= dist

ARCHIVES = $(PLATFORMS:%=cdc-relay_$(VERSION)_%.tar.gz)
ARCHIVED = $(wildcard README.md CHANGELOG.md LICENSE) docs deploy

.PHONY: dist

dist: $(ARCHIVES:%=$(DIST)/%) ## Build static archives and their checksums in dist/
	cd $(DIST) && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) $(ARCHIVES) > SHA256SUMS

# Go knows what has changed, so the archives are always rebuilt.
$(DIST)/cdc-relay_$(VERSION)_%.tar.gz: archive = $(notdir $(@:.tar.gz=))
$(DIST)/cdc-relay_$(VERSION)_%.tar.gz: FORCE
	@test -n "$(VERSION)" || { echo "Outside a git checkout, set VERSION." >&2; exit 1; }
	rm -rf $(DIST)/$(archive)
	CGO_ENABLED=0 GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) \
		go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o $(DIST)/$(archive)/cdc-relay ./cmd/cdc-relay
	cp -R $(ARCHIVED) $(DIST)/$(archive)
	rm $(DIST)/$(archive)/deploy/dist.mk
	COPYFILE_DISABLE=1 tar -C $(DIST) -czf $@ $(archive)
	rm -r $(DIST)/$(archive)

FORCE:
