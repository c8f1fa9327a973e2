conda_install golangci-lint=2.12.2 actionlint=1.7.12
