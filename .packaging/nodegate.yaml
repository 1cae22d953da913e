name: nodegate
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The nodegate authors
description: A gateway that your devices find, pair with and take commands from
homepage: https://github.com/nodegate/nodegate
license: MIT
depends: [adduser]
contents:
  - { src: .build/stage/nodegate, dst: /usr/bin/nodegate, file_info: { mode: 0755 } }
  - { src: .packaging/nodegate.service, dst: /lib/systemd/system/nodegate.service }
  - { src: .build/stage/nodegate.bash, dst: /usr/share/bash-completion/completions/nodegate }
  - { src: .build/stage/nodegate.zsh, dst: /usr/share/zsh/vendor-completions/_nodegate }
  - { src: .build/stage/nodegate.fish, dst: /usr/share/fish/vendor_completions.d/nodegate.fish }
  - { src: docs, dst: /usr/share/doc/nodegate, type: tree }
  - { src: LICENSE, dst: /usr/share/doc/nodegate/copyright }
scripts:
  postinstall: .packaging/postinst
  preremove: .packaging/prerm
