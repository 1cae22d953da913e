#!/bin/sh
# Builds the release archives and Debian packages into .build/dist. Run "make dist".
set -eu
out=.build/dist stage=.build/stage
rm -rf $out $stage && mkdir -p $out $stage
export VERSION="${VERSION#v}"

for program in nodegate nodegate-node; do
  sh .packaging/build.sh $program "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" $stage/host
  for shell in bash zsh fish; do $stage/host/$program completion $shell >$stage/$program.$shell; done
done

# pack PROGRAM OS ARCH makes an archive, and leaves the program in $stage/$name.
pack() {
  name=$1_${VERSION}_$2_$(echo "$3" | sed 's/^arm$/armv6/')
  mkdir "$stage/$name" && cp -R README.md CHANGELOG.md LICENSE docs "$stage/$name"
  sh .packaging/build.sh "$1" "$2/$3" "$stage/$name"
  tar -C $stage -czf "$out/$name.tar.gz" "$name"
}

for target in ${TARGETS:-linux/amd64 linux/arm64 linux/arm linux/mips linux/mipsle darwin/amd64 darwin/arm64 windows/amd64}; do
  os=${target%/*} arch=${target#*/}
  case $arch in mips*) # These are routers, which have no dpkg and no room for a gateway.
    pack nodegate-node "$os" "$arch"
    continue
    ;;
  esac
  for program in nodegate nodegate-node; do
    pack $program "$os" "$arch"
    if [ "$os" = linux ]; then
      cp "$stage/$name/$program" $stage/$program
      ARCH=$(echo "$arch" | sed 's/^arm$/arm6/') $NFPM package --config .packaging/$program.yaml --packager deb --target $out/
    fi
  done
done
(cd $out && shasum -a 256 -- * >SHA256SUMS)
