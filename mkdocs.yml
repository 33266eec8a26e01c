site_name: subspan
site_description: Low-rank estimation from messy data
use_directory_urls: false # So that the built pages open from a folder too.
exclude_docs: |
  *.py
  __pycache__

theme:
  name: material
  font: false # The site fetches nothing from elsewhere. A repo_url would, as would diagrams.
  features: [navigation.footer, navigation.sections, search.highlight, toc.integrate]
  palette:
    primary: blue grey

extra:
  generator: false
extra_css: [style.css]

nav:
  - Start: index.md
  - Use:
      - Which method: choosing.md
      - Command line: command-line.md
      - Python: python.md
      - Report and figures: report.md
      - Migrating: migrating.md
  - Gaps:
      - The default model: model.md
      - Sensor tables: time.md
      - Long lists: scale.md
      - Published methods: solvers.md
      - Monotone links: monotone.md
  - Faults and structure:
      - Outliers and anomalies: robust.md
      - Streams: streams.md
      - Calibration: calibration.md
      - PCA: pca.md
      - Regression: regression.md
      - Clustering: clustering.md
  - Reference:
      - Files: files.md
      - Model files: model-file.md
      - API:
          - api/completion.md
          - api/solvers.md
          - api/monotone.md
          - api/sensors.md
          - api/pca.md
          - api/regression.md
          - api/clustering.md
          - api/evaluation.md
          - api/theory.md
          - api/io.md
          - api/plot.md
          - api/distributed.md
      - Benchmarks: benchmarks.md
      - Timings: timings.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            line_length: 90
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
