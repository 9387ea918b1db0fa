version: "2"
run:
  build-tags: [aws, nova]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocyclo, lll, misspell, nilerr, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 150
      tab-width: 4
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^kube\.Client\.(Create|Patch|Delete)$
          msg: every write goes through internal/write
        - pattern: ^rest\.(RESTClientFor|UnversionedRESTClientFor|HTTPClientFor|TransportFor)
          msg: internal/kube is the one way to the API server
        - pattern: ^(cloud\.Cloud|write\.Remover)\.(Terminate|Remove)$
          msg: every write goes through internal/write
    depguard:
      rules:
        no-second-client:
          files: ["!**/test/**", "!$test"]
          deny:
            - pkg: k8s.io/client-go/kubernetes$
            - pkg: k8s.io/client-go/kubernetes/typed
            - pkg: k8s.io/client-go/dynamic
            - pkg: k8s.io/client-go/metadata
            - pkg: sigs.k8s.io/controller-runtime
        only-cloud-has-sdks:
          files: ["!**/internal/cloud/*/**", "!**/test/**"]
          deny:
            - pkg: github.com/aws
            - pkg: github.com/Azure
            - pkg: github.com/gophercloud
            - pkg: github.com/vmware
            - pkg: google.golang.org/api
        only-cmd-acts-and-prints:
          files: ["!**/cmd/kubectl-machine/**", "!**/example_test.go", "!**/test/contract/**"]
          deny:
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/ops
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/print
        only-print-draws:
          files: ["!**/pkg/print/**"]
          deny:
            - pkg: github.com/fatih/color
            - pkg: github.com/olekukonko/tablewriter
        model-stands-alone:
          files: ["**/pkg/model/**"]
          deny:
            - pkg: github.com/kubectl-machine
        # These may import only each other and libraries without a client, so none is reached through an import either.
        rules-are-pure:
          list-mode: strict
          files:
            - "**/pkg/model/**"
            - "**/pkg/preflight/**"
            - "**/internal/facts/**"
            - "**/internal/record/*.go"
            - "**/internal/remedy/**"
            - "**/internal/rules/**"
            - "**/internal/text/**"
            - "!$test"
          allow:
            - net/netip$
            - github.com/kubectl-machine/kubectl-machine/pkg/model$
            - github.com/kubectl-machine/kubectl-machine/internal/facts$
            - github.com/kubectl-machine/kubectl-machine/internal/record$
            - github.com/kubectl-machine/kubectl-machine/internal/remedy
            - github.com/kubectl-machine/kubectl-machine/internal/rules/
            - github.com/kubectl-machine/kubectl-machine/internal/text$
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/component-helpers/resource$
            - k8s.io/component-helpers/scheduling/
            - k8s.io/component-helpers/storage/ephemeral
            - k8s.io/klog/
            - k8s.io/utils/ptr$
            - sigs.k8s.io/cluster-api/api/
            - bufio$
            - bytes$
            - cmp$
            - crypto/sha256$
            - encoding/
            - errors$
            - fmt$
            - io$
            - iter$
            - maps$
            - math
            - path$
            - reflect$
            - regexp$
            - slices$
            - strconv$
            - strings$
            - sync$
            - time$
            - unicode
        plumbing-is-below-operations:
          files:
            - "**/internal/cloud/**"
            - "**/internal/dump/**"
            - "**/internal/kube/**"
            - "**/internal/progress/**"
            - "**/internal/record/**"
            - "**/internal/write/**"
            - "**/pkg/cluster/**"
            - "**/pkg/orphan/**"
            - "**/pkg/print/**"
            - "!$test"
          deny:
            - pkg: github.com/kubectl-machine/kubectl-machine/internal/run
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/cluster
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/orphan
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/preflight
        reading-and-printing-cannot-write:
          files: ["**/internal/dump/**", "**/internal/kube/**", "**/internal/progress/**", "**/pkg/cluster/**", "**/pkg/print/**"]
          deny:
            - pkg: github.com/kubectl-machine/kubectl-machine/internal/cloud
            - pkg: github.com/kubectl-machine/kubectl-machine/internal/write
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tables of cases, and inputs, read best as one line each.
      - path: _test\.go$|^test/
        linters: [gocyclo, lll]
      - path: ^internal/write/
        linters: [forbidigo]
      - path: ^(internal/kube|test)/
        linters: [forbidigo]
        text: rest\.
      # Clusters that serve only v1beta1 are supported.
      - linters: [staticcheck]
        text: 'SA1019: "sigs.k8s.io/cluster-api/api/(core|ipam)/v1beta1"'
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt]
