# Sourced by the other scripts. Installs the pinned Python packages once, outside the checkout, and
# puts them on the path. Needs Python 3.11 or later.

environment="${XDG_CACHE_HOME:-$HOME/.cache}/sinnet/python-$(cksum <scripts/requirements.txt | cut -d' ' -f1)"
if [ ! -e "$environment/complete" ] || [ ! -x "$environment/bin/python" ]; then
  "${PYTHON:-python3}" -m venv --clear "$environment"
  "$environment/bin/python" -m pip install --quiet --no-compile --requirement scripts/requirements.txt
  "$environment/bin/python" -m pip install --quiet --no-compile --no-deps mxnet==1.9.1
  "$environment/bin/python" scripts/install_spacy_model.py
  touch "$environment/complete"
fi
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
  # A folder of its own, or PyO3 would be rebuilt at each change between extending and embedding.
  maturin build --quiet --compatibility linux --target-dir "$folder" --out "$folder/wheel" "$@"
  python -m pip install --quiet --no-deps --target "$folder/site" "$folder"/wheel/*.whl
  export PYTHONPATH="$folder/site${PYTHONPATH:+:$PYTHONPATH}"
}

# Runs pytest with CuPy, on the double of NVIDIA's libraries.
pytest_on_gpu_double() {
  local cupy="$environment/cupy-$(cksum <scripts/requirements-cupy.txt | cut -d' ' -f1)"
  if [ ! -e "$cupy/complete" ]; then
    rm -rf "$cupy"
    python -m pip install --quiet --no-compile --no-deps --target "$cupy" --requirement scripts/requirements-cupy.txt
    touch "$cupy/complete"
  fi
  PYTHONPATH="$cupy:$PWD/tests/gpu/double${PYTHONPATH:+:$PYTHONPATH}" pytest -p gpu_double "$@"
}
