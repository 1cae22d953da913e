version: "2"
run:
  build-tags: [netns, interop, models, micropython, mosquitto, openclaw, qemu, soak]
linters:
  enable: [bodyclose, copyloopvar, errorlint, gosec, makezero, misspell, nolintlint, revive, unconvert, unparam, wastedassign]
  settings:
    gosec:
      # Paths, programs and addresses come from the operator: that is the product.
      excludes: [G104, G204, G304, G703, G704]
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    makezero:
      always: false
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec]
      # Tests import their vocabulary with a dot.
      - path: _test\.go
        text: dot.imports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nodegate/nodegate]
