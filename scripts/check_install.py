"""Install Sinnet as a user would, outside the checkout, and follow the README's first example.

It needs only Python's standard library, and runs on Linux, macOS and Windows.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# An environment of the caller's must not lend the new one anything.
INHERITED = ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYO3_PYTHON")


class User:
    """An empty working folder, and an environment in which to run programs there."""

    def __init__(self, folder: Path, has_rust: bool) -> None:
        self.folder = folder
        self.environment = {name: value for name, value in os.environ.items() if name not in INHERITED}
        self.path = os.environ["PATH"].split(os.pathsep)
        if not has_rust:
            self.path = [place for place in self.path if not has_any(place, ["cargo", "rustc"])]

    def run(self, program: str, *arguments: str | Path, typed: str = "") -> str:
        path = os.pathsep.join(self.path)
        found = shutil.which(program, path=path)
        if found is None:
            raise SystemExit(f"{program} is not on the path")
        print("$", program, *arguments, flush=True)
        return subprocess.run(
            [found, *arguments],
            cwd=self.folder,
            env=self.environment | {"PATH": path},
            input=typed,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout

    def use_programs_in(self, folder: Path) -> None:
        if not has_any(str(folder), ["sinnet"]):
            raise SystemExit(f"{folder} has no command `sinnet`")
        self.path.insert(0, str(folder))

    def pip_install(self, *arguments: str | Path) -> None:
        venv.create(self.folder / "venv", with_pip=True)
        programs = self.folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.path.insert(0, str(programs))
        self.run("python", "-m", "pip", "install", "--disable-pip-version-check", *arguments)
        self.use_programs_in(programs)


def has_any(folder: str, programs: list[str]) -> bool:
    return any(shutil.which(program, path=folder) for program in programs)


def readme_block(language: str, content: str) -> str:
    """The first of the README's blocks in this language that has `content`."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    blocks: list[str] = re.findall(rf"^```{language}\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)
    return next(block for block in blocks if content in block)


def follow_commands(user: User) -> None:
    (user.folder / "examples").mkdir()
    for name in ["text_classifier.cfg", "messages.csv"]:
        shutil.copy(ROOT / "examples" / name, user.folder / "examples")
    train, predict = readme_block("sh", "sinnet train").splitlines()
    user.run(*shlex.split(train))
    _, message, _, *command = shlex.split(predict)
    answer = user.run(*command, typed=message)
    print(answer, end="")
    if not answer.startswith("delivery\t0."):
        raise SystemExit("the command's answer is wrong")


def follow_python(user: User) -> None:
    (user.folder / "session.txt").write_text(readme_block("pycon", "sinnet.load"), encoding="utf-8")
    user.run("python", "-m", "doctest", "session.txt")


def check(how: str, what: str, folder: Path) -> None:
    user = User(folder, has_rust=how in ("pip", "cargo"))
    if how == "wheel":
        user.pip_install("--only-binary", ":all:", Path(what).resolve())
    elif how == "pip":
        user.pip_install(f"git+{what}")
    elif how == "archive":
        shutil.unpack_archive(what, folder / "unpacked")
        (unpacked,) = (folder / "unpacked").iterdir()
        user.use_programs_in(unpacked)
    else:
        user.run("cargo", "install", "--locked", "--root", folder / "cargo", "--git", what, "sinnet-cli")
        user.use_programs_in(folder / "cargo/bin")

    follow_commands(user)
    if how in ("wheel", "pip"):
        follow_python(user)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("how", choices=["wheel", "archive", "pip", "cargo"], help="the last two get Rust")
    parser.add_argument("what", help="the file, or for pip and cargo a git URL")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(arguments.how, arguments.what, Path(folder))
    print(f"{arguments.what} works.")


if __name__ == "__main__":
    main()
