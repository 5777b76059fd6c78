# Sourced by the other scripts. Installs the pinned Python packages once, outside the checkout, and
# puts them on the path. Needs Python 3.11 or later.

environment="${XDG_CACHE_HOME:-$HOME/.cache}/sinnet/python-$(cksum <scripts/requirements.txt | cut -d' ' -f1)"
if [ ! -e "$environment/complete" ] || [ ! -x "$environment/bin/python" ]; then
  "${PYTHON:-python3}" -m venv --clear "$environment"
  "$environment/bin/python" -m pip install --quiet --no-compile --requirement scripts/requirements.txt
  "$environment/bin/python" -m pip install --quiet --no-compile --no-deps mxnet==1.9.1
  touch "$environment/complete"
fi
# The tests compare these with spaCy. One that is added here is installed without rebuilding the rest.
for spacy_pipeline in en_core_web_sm de_core_news_sm; do
  if [ ! -e "$environment/has-$spacy_pipeline" ]; then
    "$environment/bin/python" scripts/install_spacy_model.py "$spacy_pipeline"
    # Without `set -e` a failure comes here too, and must be tried again the next time.
    [ $? -ne 0 ] || touch "$environment/has-$spacy_pipeline"
  fi
done
# The packages are installed without bytecode, since most of it is never needed. Unless Python may
# save it, each process compiles PyTorch anew.
unset PYTHONDONTWRITEBYTECODE
export PATH="$environment/bin:$PATH"
export SINNET_TEST_PYTHON="$environment/bin/python" SINNET_PYTHON="$environment/bin/python"
export PYO3_PYTHON="$environment/bin/python"

# Builds the wheel, and puts its content on Python's path. Arguments go to maturin, such as --release.
install_package() {
  local folder="${CARGO_TARGET_DIR:-$PWD/target}/python"
  rm -rf "$folder/wheel" "$folder/site"
  # This shares cargo's target folder. Only PyO3 and the crates above it are built again, as an extension.
  maturin build --quiet --compatibility linux --out "$folder/wheel" "$@"
  python -m pip install --quiet --no-deps --target "$folder/site" "$folder"/wheel/*.whl
  export PYTHONPATH="$folder/site${PYTHONPATH:+:$PYTHONPATH}"
}

cupy_folder="$environment/cupy-$(cksum <scripts/requirements-cupy.txt | cut -d' ' -f1)"

# Installs CuPy once, into a folder that is not on Python's path.
install_cupy() {
  if [ ! -e "$cupy_folder/complete" ]; then
    rm -rf "$cupy_folder"
    python -m pip install --quiet --no-compile --no-deps --target "$cupy_folder" --requirement scripts/requirements-cupy.txt
    touch "$cupy_folder/complete"
  fi
}

# Runs pytest with CuPy, on the double of NVIDIA's libraries.
pytest_on_gpu_double() {
  install_cupy
  PYTHONPATH="$cupy_folder:$PWD/tests/gpu/double${PYTHONPATH:+:$PYTHONPATH}" pytest -p gpu_double "$@"
}
