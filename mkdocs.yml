INHERIT: annolint/site/assets/theme.yml
site_name: annolint
site_description: The linter that keeps comments in PyTorch model code true.

theme:
  features:
    - content.code.copy
    - navigation.footer
    - navigation.prune
    - navigation.tabs
    - toc.follow

plugins:
  annolint:
    # The last path takes in every other model; those before it set the order.
    paths: [model_src/transformer, model_src/deepseek_v3, model_src]
    exclude: [/model_src/*.py, /model_src/commands/]
    title: 模型源码
    labels:
      exercise transformer: Transformer tiny
      exercise deepseek-v3: V3 tiny
      preset 671b: V3 671B
      exercise deepseek-v4: V4 tiny
      preset flash: V4 Flash
      training.exercise: 训练流程

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn

nav:
  - Home: index.md
  - Manual:
      - tutorial.md
      - scheme.md
      - check.md
      - claims.md
      - verify.md
      - annotate.md
      - drift.md
      - baseline.md
      - glossary.md
      - site.md
      - integrations.md
      - models.md
      - training.md
      - speed.md
      - architecture.md
  - Reference:
      - reference/commands.md
      - reference/rules.md
      - reference/settings.md
  - 模型源码: code/
