# conda env create -f environment.yml && conda activate tfrkit && tfrkit lab
# With an NVIDIA GPU, `tfrkit doctor` then prints the command that adds CUDA.
name: tfrkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # TensorFlow and the rest come from PyPI: conda-forge's TensorFlow is older.
  - pip:
      - -e .[test]
