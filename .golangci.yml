version: "2"
run:
  build-tags: [aws, nova]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, misspell, nilerr, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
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
        checks-are-pure:
          files: ["**/pkg/preflight/**", "**/internal/drain/**", "!$test"]
          deny:
            - pkg: os
            - pkg: net
            - pkg: k8s.io/client-go
            - pkg: github.com/kubectl-machine/kubectl-machine/internal/kube
            - pkg: github.com/kubectl-machine/kubectl-machine/pkg/cluster
  exclusions:
    presets: [std-error-handling]
    rules:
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
