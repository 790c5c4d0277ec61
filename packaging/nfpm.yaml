name: snug
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The snug project
description: Sizes and packs the workloads of a private cloud
homepage: https://github.com/snugvm/snug
license: Apache-2.0
umask: 0o022
contents:
  - {src: dist/work/root/snug*, dst: /usr/bin/}
  - {src: packaging/*.service, dst: /usr/lib/systemd/system/}
  - {src: packaging/sysusers.conf, dst: /usr/lib/sysusers.d/snug.conf}
  - {src: packaging/monitor.yaml, dst: /etc/snug/monitor.yaml, type: config|noreplace}
  - {src: dist/work/completions/bash, dst: /usr/share/bash-completion/completions/snug}
  - {src: dist/work/completions/fish, dst: /usr/share/fish/vendor_completions.d/snug.fish}
  - {src: dist/work/completions/zsh, dst: /usr/share/zsh/vendor-completions/_snug, packager: deb}
  - {src: dist/work/completions/zsh, dst: /usr/share/zsh/site-functions/_snug, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/snug/copyright}
  - {src: README.md, dst: /usr/share/doc/snug/README.md}
  - {src: docs, dst: /usr/share/doc/snug/docs, type: tree}
  - {src: examples, dst: /usr/share/snug/examples, type: tree}
scripts:
  postinstall: packaging/postinstall
