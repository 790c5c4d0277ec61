version: "2"
run:
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocognit
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    misspell:
      locale: UK
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/snugvm/snug
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
