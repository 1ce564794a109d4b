site_name: Paceline
strict: true  # Any warning fails the build, and each kind of broken link is one.
use_directory_urls: false
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
hooks: [scripts/site_pages.py]
not_in_nav: source/
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., actors, learner, replay, services]
          options:
            preload_modules: [paceline_base, paceline_learner, paceline_replay, paceline_services]
            show_root_heading: true
            show_source: false
            members_order: source
            filters: ["!^_"]
nav:
  - Paceline: index.md
  - Tutorials: [first-run.md, tutorial.md]
  - Guides:
      - guides.md
      - agents.md
      - environments.md
      - simulators.md
      - jax-and-isaac.md
      - extending.md
      - columns.md
      - python.md
      - notebooks.md
      - resuming.md
      - diagnosis.md
      - monitoring.md
      - sweeps.md
      - reports.md
      - papers.md
      - generalisation.md
      - datasets.md
      - learning-from-data.md
      - imitation.md
      - sharing.md
      - exporting.md
      - gpu.md
      - scaling.md
      - studies.md
      - clusters.md
  - Reference:
      - configuration.md
      - settings.md
      - tasks.md
      - files.md
      - api.md
      - glossary.md
      - results.md
      - performance.md
      - changelog.md
  - How it works: [architecture.md, methods.md, statistics.md, reliability.md, contributing.md]
