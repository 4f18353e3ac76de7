- id: mnn-opgen-check
  name: mnn-opgen check
  description: Validates the op definitions, and fails if the generated sources are stale.
  entry: python -m generator check
  language: python
  files: \.(ya?ml|j2|cu|cuh|h|hpp|cpp|txt|json|py)$
  pass_filenames: false
