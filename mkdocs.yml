site_name: mtgym
site_description: Machine translation as a Gymnasium environment
use_directory_urls: false  # so that the site opens from the disk too
exclude_docs: "*.py"
hooks: [docs/site_hooks.py]
extra_css: [site.css]

theme:
  name: material
  font: false  # nothing is fetched from elsewhere
  palette: { primary: teal, accent: teal }
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, baselines]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

not_in_nav: /files/**
nav:
  - Home: index.md
  - Concepts: concepts.md
  - Results: results.md
  - Tutorials:
      - tutorials/agent.md
      - tutorials/problem.md
      - tutorials/shaping.md
      - tutorials/corpus.md
  - Problems:
      - environment.md
      - problems.md
      - own-problem.md
      - data.md
      - rewards.md
      - metrics.md
      - feedback.md
  - Agents:
      - training.md
      - methods.md
      - baselines.md
      - agents.md
      - own-loop.md
      - huggingface.md
  - Comparing:
      - benchmarking.md
      - reports.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - Python API:
          - reference/api.md
          - mtgym: reference/mtgym.md
          - mtgym.envs: reference/mtgym.envs.md
          - mtgym.problems: reference/mtgym.problems.md
          - mtgym.rewards: reference/mtgym.rewards.md
          - mtgym.metrics: reference/mtgym.metrics.md
          - mtgym.data: reference/mtgym.data.md
          - mtgym.training: reference/mtgym.training.md
          - mtgym.models: reference/mtgym.models.md
          - mtgym.search: reference/mtgym.search.md
          - mtgym.bench: reference/mtgym.bench.md
          - mtgym.checks: reference/mtgym.checks.md
          - mtgym.cli: reference/mtgym.cli.md
          - mtgym_agents.sb3: reference/mtgym_agents.sb3.md
      - formats.md
      - performance.md
  - Development:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - architecture.md
