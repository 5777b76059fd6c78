# Sourced by the other scripts. Installs the pinned Python packages once, outside the checkout, and
# puts them on the path. Needs Python 3.11 or later.

environment="${XDG_CACHE_HOME:-$HOME/.cache}/sinnet/python-$(cksum <scripts/requirements.txt | cut -d' ' -f1)"
if [ ! -e "$environment/complete" ] || [ ! -x "$environment/bin/python" ]; then
  "${PYTHON:-python3}" -m venv --clear "$environment"
  "$environment/bin/python" -m pip install --quiet --requirement scripts/requirements.txt
  touch "$environment/complete"
fi
export PATH="$environment/bin:$PATH"
export SINNET_TEST_PYTHON="$environment/bin/python"
