#!/bin/sh
# Builds the release archives and Debian packages into .build/dist. Run "make dist".
set -eu
out=.build/dist stage=.build/stage
rm -rf $out $stage && mkdir -p $out $stage
export CGO_ENABLED=0 VERSION="${VERSION#v}"
for shell in bash zsh fish; do go run ./cmd/nodegate completion $shell >$stage/completion.$shell; done

for target in ${TARGETS:-linux/amd64 linux/arm64 linux/arm darwin/amd64 darwin/arm64 windows/amd64}; do
  os=${target%/*} arch=${target#*/}
  name=nodegate_${VERSION}_${os}_$(echo "$arch" | sed 's/^arm$/armv6/')
  mkdir "$stage/$name" && cp -R README.md CHANGELOG.md LICENSE docs "$stage/$name"
  GOOS=$os GOARCH=$arch GOARM=6 go build -trimpath -o "$stage/$name/" \
    -ldflags "-s -w -X github.com/nodegate/nodegate/gateway/internal/release.version=$VERSION" ./cmd/nodegate
  tar -C $stage -czf "$out/$name.tar.gz" "$name"
  if [ "$os" = linux ]; then
    cp "$stage/$name/nodegate" $stage/nodegate
    ARCH=$(echo "$arch" | sed 's/^arm$/arm6/') $NFPM package --config .packaging/nfpm.yaml --packager deb --target $out/
  fi
done
(cd $out && shasum -a 256 -- * >SHA256SUMS)
