name: nodegate-node
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The nodegate authors
description: The node host of nodegate alone, for small machines
homepage: https://github.com/nodegate/nodegate
license: MIT
contents:
  - { src: .build/stage/nodegate-node, dst: /usr/bin/nodegate-node, file_info: { mode: 0755 } }
  - { src: .build/stage/nodegate-node.bash, dst: /usr/share/bash-completion/completions/nodegate-node }
  - { src: .build/stage/nodegate-node.zsh, dst: /usr/share/zsh/vendor-completions/_nodegate-node }
  - { src: .build/stage/nodegate-node.fish, dst: /usr/share/fish/vendor_completions.d/nodegate-node.fish }
  - { src: LICENSE, dst: /usr/share/doc/nodegate-node/copyright }
