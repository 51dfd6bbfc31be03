# conda env create --file environment.yml && conda activate token-inspection-toolkit
name: token-inspection-toolkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - accelerate>=1.1
  - anywidget>=0.9
  - ipywidgets>=7.7
  - jupyterlab>=4.2
  - lazy-loader>=0.4
  - matplotlib-base>=3.8
  - nbclient>=0.10
  - nbconvert>=7.16
  - numpy>=1.26
  - pandas>=2.1
  - pyarrow>=15
  - pydantic>=2.7
  - pytorch>=2.6
  - rapidfuzz>=3.9
  - regex>=2023.6
  - tqdm>=4.66
  - transformers>=5.3
  - xopen>=2.1
  # For the tests.
  - conllu
  - datasets
  - hypothesis
  - nbval>=0.11
  - notebook>=7
  - peft
  - psutil
  - pytest>=8
  - pip
  # This project, and with it sentencex, which conda-forge lacks.
  - pip:
      - attn-gym
      - playwright
      - scorch
      - seqeval
      - trl
      - --editable .
