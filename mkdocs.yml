site_name: luxfix
site_description: Indoor positioning by visible light
site_dir: build/manual
use_directory_urls: false  # so that the pages also open from disk
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, CHANGELOG.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme's own fonts come from the internet
  features: [navigation.footer, toc.integrate, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # anchors as a forge makes them

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters:  # private members, and those that only luxfix's own modules call
              - "!^_"
              - "!^(arrays|check|chunks|columns|configure|fixes|solve|describe_misplaced|off_surfaces)$"
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

# docs/hooks.py makes index.md, changelog.md, commands.md and the pages that follow api.md.
nav:
  - Home: index.md
  - tutorial.md
  - ordinary.md
  - Guides:
      - install.md
      - Plan:
          - plan.md
          - warehouse.md
          - floor-plans.md
      - Calibrate:
          - drive.md
          - survey.md
          - health.md
      - Locate:
          - learning.md
          - tracking.md
          - live.md
          - streams.md
          - ros.md
      - Build a receiver:
          - kit.md
          - hardware.md
          - demodulation.md
          - export.md
      - Research:
          - evaluation.md
          - studies.md
          - paper-wknn-dnn.md
          - paper-axis-nets.md
  - twin.md
  - Reference:
      - commands.md
      - Python API:
          - Index and conventions: api.md
      - tables.md
      - scenes.md
      - methods.md
      - simulator.md
      - model-files.md
      - limits.md
      - benchmarks.md
      - changelog.md
  - contributing.md
