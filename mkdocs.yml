site_name: adwhy
site_dir: build/site
strict: true
use_directory_urls: false  # The site then also works from disk.
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [style.css]
hooks: [docs/generate_reference.py]
exclude_docs: "*.py"
markdown_extensions: [tables, pymdownx.superfences, {pymdownx.snippets: {check_paths: true}}, {toc: {permalink: true}}]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - guides/install.md
  - Weekly work:
      - guides/exports.md
      - guides/several-files.md
      - guides/store.md
      - guides/pull.md
      - guides/clients.md
      - guides/report.md
      - guides/decide.md
      - guides/bulk.md
      - guides/changes.md
      - guides/breakdown.md
      - guides/trends.md
      - guides/brief.md
      - guides/forecast.md
      - guides/fatigue.md
      - guides/concepts.md
      - guides/funnel.md
      - guides/assets.md
      - guides/workbench.md
  - Creatives:
      - guides/ranking.md
      - guides/write.md
      - guides/check.md
      - guides/priors.md
      - guides/media.md
      - guides/interactions.md
  - Experiments:
      - guides/plan.md
      - guides/abtest.md
      - guides/targeting.md
      - guides/biased-logs.md
  - Products and audiences:
      - guides/recommend.md
      - guides/personalize.md
      - guides/links.md
  - Any table:
      - guides/labels.md
      - guides/click-models.md
      - guides/explanations.md
      - guides/training.md
      - guides/scale.md
  - Reference:
      - reference/python.md
      - reference/json-api.md
      - reference/file-formats.md
      - reference/backbones.md
      - reference/methods.md
      - limits.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/ranking.md
      - benchmarks/writing.md
      - benchmarks/priors.md
      - benchmarks/accounts.md
      - benchmarks/decisions.md
      - benchmarks/changes.md
      - benchmarks/breakdown.md
      - benchmarks/trends.md
      - benchmarks/forecast.md
      - benchmarks/monitoring.md
      - benchmarks/funnel.md
      - benchmarks/check.md
      - benchmarks/media.md
      - benchmarks/labels.md
      - benchmarks/attention.md
      - benchmarks/interactions.md
      - benchmarks/experiments.md
      - benchmarks/recommend.md
      - benchmarks/personalize.md
      - benchmarks/links.md
      - benchmarks/workbench.md
      - benchmarks/pull.md
      - benchmarks/store.md
      - benchmarks/scoring.md
      - benchmarks/scale.md
  - Development:
      - design.md
      - contributing.md
