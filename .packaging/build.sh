#!/bin/sh
# Builds one program as it is released: build.sh PROGRAM OS/ARCH FOLDER, from the top folder.
set -eu
CGO_ENABLED=0 GOOS=${2%/*} GOARCH=${2#*/} GOARM=6 GOMIPS=softfloat exec go build -trimpath -o "$3/" \
  -tags "$(grep '^[a-z]' .packaging/tags | paste -sd, -)" \
  -ldflags "-s -w -X github.com/nodegate/nodegate/gateway/internal/release.version=${VERSION:-}" "./cmd/$1"
