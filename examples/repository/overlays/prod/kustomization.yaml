namespace: prod
resources:
  - ../../base
patches:
  - path: sizes.yaml
