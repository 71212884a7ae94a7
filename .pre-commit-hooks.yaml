- id: annolint
  name: annolint
  description: Check the four-layer notes in PyTorch model code.
  entry: annolint check --force-exclude
  language: python
  types: [python]
  require_serial: true

- id: annolint-drift
  name: annolint drift
  description: Report notes whose statement changed since the last commit while they did not.
  entry: annolint check --force-exclude --since HEAD --select stale-note
  language: python
  types: [python]
  require_serial: true
