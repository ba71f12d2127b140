site_name: mvglm
site_description: Regression and choice models for responses with more than two categories
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [admonition, pymdownx.highlight, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            filters: ["!^_"]
            force_inspection: true  # a model's help is completed when it is imported
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Start: index.md
  - which-model.md
  - coming-from.md
  - Using it:
      - data.md
      - after-the-fit.md
      - margins.md
      - tests.md
      - plots.md
      - saving.md
      - messages.md
      - dask.md
  - Prediction:
      - penalties.md
      - validation.md
      - scikit-learn.md
  - More ordinal models:
      - continuous.md
      - stereotype.md
  - Repeated responses:
      - random-effects.md
      - gee.md
  - Surveys:
      - surveys.md
      - imputation.md
  - bayes.md
  - Choice and probit:
      - choice.md
      - conjoint.md
      - mixed-logit.md
      - latent-classes.md
      - probit.md
  - Notebooks:
      - Alligators: notebooks/alligators.ipynb
      - Mental impairment: notebooks/mental_impairment.ipynb
      - Ideology, tonsils and toxicity: notebooks/adjacent_and_continuation.ipynb
      - From a survey to a paper: notebooks/survey_paper.ipynb
      - Wine and insomnia: notebooks/repeated_responses.ipynb
      - Travel mode: notebooks/travel_mode.ipynb
      - A conjoint study: notebooks/conjoint.ipynb
      - An election: notebooks/election.ipynb
  - Reference:
      - models.md
      - methods.md
      - limits.md
      - performance.md
      - file-format.md
      - api.md
      - architecture.md
