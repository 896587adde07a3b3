version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    - proto/google
breaking:
  use:
    - FILE
