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
  - tutorial.md
  - glossary.md
  - Using it:
      - configuration.md
      - agents.md
      - environments.md
      - sweeps.md
      - reports.md
      - papers.md
      - generalisation.md
      - datasets.md
      - learning-from-data.md
      - imitation.md
      - sharing.md
  - Extending it: [python.md, notebooks.md, columns.md]
  - At scale: [clusters.md, scaling.md, monitoring.md, diagnosis.md, reliability.md]
  - Evidence: [methods.md, results.md, performance.md]
  - Reference: [settings.md, api.md, changelog.md]
  - The code: [architecture.md, contributing.md]
