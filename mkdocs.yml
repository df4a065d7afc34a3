# The manual's site. `make docs` builds it with Zensical.
site_name: aqua-kit
site_dir: build/manual  # site/ is the study's own

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Tasks:
      - tasks/data.md
      - tasks/studies.md
      - tasks/python.md
      - tasks/exploring.md
      - tasks/orders.md
      - tasks/verify.md
      - tasks/dialects.md
      - tasks/plugins.md
      - tasks/agents.md
      - tasks/language-models.md
      - tasks/binance.md
      - tasks/brain.md
      - tasks/cluster.md
      - tasks/upgrading.md
  - Concepts:
      - concepts/prices.md
      - concepts/calendars.md
      - concepts/seal.md
      - concepts/mining.md
      - concepts/models.md
      - concepts/leaps.md
      - concepts/forecast.md
      - concepts/trade.md
      - concepts/optimiser.md
      - concepts/report.md
      - concepts/evidence.md
      - concepts/limits.md
      - concepts/papers.md
      - concepts/architecture.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/parameters.md
      - reference/formulas.md
      - reference/python.md
      - reference/markets.md
      - reference/formats.md
      - reference/figures.md
      - reference/stress-tests.md
      - reference/speed.md

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, toggle: {icon: lucide/sun, name: Dark theme}}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, toggle: {icon: lucide/moon, name: Light theme}}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
