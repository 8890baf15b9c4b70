site_name: Calipers
site_description: Turns a scanner's export into a table of measurements.
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages open from a disk too
hooks: [.ci/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
  navigation_depth: 3
extra_css: [docs/site.css, code.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/api]
          options:
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            line_length: 90
            docstring_options: {returns_multiple_items: false, returns_named_value: false}

nav:
  - Home: README.md
  - Get started:
      - docs/installing.md
      - docs/walkthrough.md
      - docs/troubleshooting.md
  - How to:
      - Measure your images: docs/measuring.md
      - Group files into exams: docs/exams.md
      - Review the results: docs/reviewing.md
      - Share a report: docs/report.md
      - Compare with other numbers: docs/comparing.md
      - Measure a large cohort: docs/cohorts.md
      - Annotate in 3D Slicer: docs/annotating.md
      - Work from a PACS: docs/pacs.md
      - Train and evaluate: docs/training.md
  - Tasks:
      - docs/fetal-biometry.md
      - docs/fetal-head.md
      - docs/fetal-abdomen-femur.md
      - docs/left-ventricle.md
      - docs/carotid-wall.md
  - With MONAI:
      - docs/monai.md
      - docs/bundles.md
      - docs/transforms.md
      - docs/recipes.md
      - docs/head-models.md
  - Reference:
      - docs/inputs.md
      - docs/results.md
      - docs/dicom-results.md
      - docs/devices.md
      - docs/speed.md
      - docs/api.md
      - Model cards:
          - monai_bundles/fetal_planes/docs/README.md
          - monai_bundles/fetal_head/docs/README.md
          - monai_bundles/fetal_head_fusion_unetpp/docs/README.md
          - monai_bundles/fetal_head_dual_branch/docs/README.md
          - monai_bundles/fetal_abdomen/docs/README.md
          - monai_bundles/fetal_femur/docs/README.md
          - monai_bundles/left_ventricle/docs/README.md
          - monai_bundles/left_ventricle_fcn_keypoints/docs/README.md
          - monai_bundles/carotid_wall_dcaw/docs/README.md
  - The project:
      - CONTRIBUTING.md
      - docs/architecture.md
      - CHANGELOG.md
