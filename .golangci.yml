version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoglobals
    - gocognit
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    lll:
      line-length: 140
    gocognit:
      min-complexity: 30
    # The layers of docs/architecture.md. A name also covers the packages whose paths begin with it.
    depguard:
      rules:
        sdk:
          files: ["**/sdk/*.go", "!$test"]
          allow: [$gostd, github.com/trimtab/trimtab/internal/wire]
        sandbox:
          files: ["**/engine/internal/sandbox/**", "!$test"]
          deny:
            - {pkg: github.com/trimtab/trimtab/engine/internal/decision, desc: a sandbox only runs code}
            - {pkg: github.com/trimtab/trimtab/engine/internal/modules, desc: a sandbox only runs code}
        no-cluster:
          files: ["**/engine/internal/sandbox/**", "**/engine/internal/decision/**", "**/engine/internal/fair/**", "**/engine/internal/modules/artifact/**", "**/engine/internal/modules/oci/**", "**/engine/internal/modules/repository/**", "**/engine/internal/modules/scaffold/**", "**/engine/internal/modules/history/**", "**/engine/internal/modules/lifecycle/**", "**/engine/internal/modules/status/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/kube, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/dryrun, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/uninstall, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/telemetry, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/modules/registry, desc: this layer knows no cluster}
            - {pkg: github.com/trimtab/trimtab/engine/internal/modules/store, desc: this layer knows no cluster}
        lifecycle:
          files: ["**/engine/internal/modules/lifecycle/**", "!$test"]
          list-mode: strict
          allow: [errors, fmt, slices, time, github.com/trimtab/trimtab/engine/internal/modules/artifact, github.com/trimtab/trimtab/engine/internal/modules/history]
        below-controllers:
          files: ["**/engine/internal/sandbox/**", "**/engine/internal/decision/**", "**/engine/internal/modules/**", "**/engine/internal/kube/**", "**/engine/internal/dryrun/**", "**/engine/internal/uninstall/**", "**/engine/internal/telemetry/**", "!$test"]
          deny:
            - {pkg: github.com/trimtab/trimtab/engine/internal/controller, desc: this layer knows no controller}
            - {pkg: github.com/trimtab/trimtab/engine/internal/app, desc: this layer knows no controller}
            - {pkg: github.com/trimtab/trimtab/engine/internal/cli, desc: this layer knows no controller}
        controllers:
          files: ["**/engine/internal/controller/**", "**/engine/internal/controllers/**", "!$test"]
          deny:
            - {pkg: github.com/trimtab/trimtab/engine/internal/controllers, desc: a controller knows only the layers below it}
            - {pkg: github.com/trimtab/trimtab/engine/internal/app, desc: a controller knows only the layers below it}
            - {pkg: github.com/trimtab/trimtab/engine/internal/cli, desc: a controller knows only the layers below it}
            - {pkg: github.com/trimtab/trimtab/engine/internal/modules/registry, desc: a controller knows only the layers below it}
            - {pkg: github.com/trimtab/trimtab/engine/internal/modules/store, desc: a controller knows only the layers below it}
            - {pkg: github.com/trimtab/trimtab/engine/internal/sandbox, desc: a controller knows only the layers below it}
        app:
          files: ["**/engine/internal/app/**", "!$test"]
          deny:
            - {pkg: github.com/trimtab/trimtab/engine/internal/cli, desc: cli is the top layer}
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      # Its defaults, less those that want a comment on everything or a _ for every unused parameter.
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets:
      - comments
      - std-error-handling
    rules:
      # services/proxy and older clients still read Endpoints, so the engine keeps them.
      - linters: [staticcheck]
        text: "SA1019: corev1.Endpoint"

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/trimtab/trimtab
