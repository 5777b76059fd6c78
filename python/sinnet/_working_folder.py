"""Importing this takes the working folder off `sys.path`, if `python -m sinnet` has put it there.

Otherwise a `json.py` among the user's data would run. It must be the package's first import, and uses only
modules that Python has loaded already.
"""

import os
import sys


def _is_starting_the_command() -> bool:
    # While Python looks for the module of `-m`, that flag stands in the place of the program's name.
    if sys.argv[:1] != ["-m"] or len(sys.orig_argv) < len(sys.argv):
        return False
    module = sys.orig_argv[-len(sys.argv)]
    # The name may be joined to its flag, as in `-msinnet` and `-umsinnet`.
    if module.startswith("-"):
        module = module.partition("m")[2]
    return module in ("sinnet", "sinnet.__main__")


def _has_added_the_folder() -> bool:
    if sys.flags.isolated or getattr(sys.flags, "safe_path", False):
        return False
    try:
        return sys.path[0] == os.getcwd()
    except OSError:  # the folder has been deleted
        return False


if _is_starting_the_command() and _has_added_the_folder():
    del sys.path[0]
