#!/bin/sh
# Installs the wheel among Colab's versions, checks that it replaces none, and runs the tests there.
# FOLDER, a path below the current folder, is emptied and gets the environment.
# Usage: test_on_colab_versions.sh PYTHON WHEEL FOLDER [PYTEST OPTIONS]
set -eu
python=$1
wheel=$2
folder=$3
shift 3

"$python" -m venv --clear "$folder"
pip="$folder/bin/pip"
"$pip" install --quiet --requirement tests/colab-requirements.txt
"$pip" freeze >"$folder/before.txt"

# As a learner does: the wheel and one lesson in a folder. The lesson's first cell installs it.
mkdir "$folder/upload"
cp "$wheel" notebooks/00_start.ipynb "$folder/upload"
PATH="$PWD/$folder/bin:$PATH" jupyter nbconvert --execute --inplace "$folder/upload/00_start.ipynb"

"$pip" freeze >"$folder/after.txt"
if grep --invert-match --line-regexp --fixed-strings --file "$folder/after.txt" "$folder/before.txt"; then
  echo "Installing the wheel replaced the packages above." >&2
  exit 1
fi
echo "Installing the wheel replaced none of $(wc -l <"$folder/before.txt") packages."

"$pip" install --quiet --constraint "$folder/before.txt" "$wheel[test]"
"$folder/bin/python" -m pytest -n 2 --dist loadfile "$@"
