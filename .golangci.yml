version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [initialiser, initialisers]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
