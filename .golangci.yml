version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [initialiser, initialisers]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The public packages document the methods that they hand on.
      - {path: internal/engine/, text: "^exported: exported (method|function)"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
