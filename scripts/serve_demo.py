"""Put the page in examples/browser together with the npm package and some models, and serve it.

The folder that it serves is static, so any web server can serve a copy.
"""

import argparse
import contextlib
import functools
import http.server
import json
import shutil
import sysconfig
from pathlib import Path
from typing import Any

from install_spacy_model import install

ROOT = Path(__file__).resolve().parents[1]
PIPELINE = "en_core_web_sm"
# What a model folder has besides the model. The page does not need it, and a checkpoint is large.
NOT_OF_THE_MODEL = shutil.ignore_patterns(".*", "previous", "checkpoint.bin", "metrics.jsonl", "curves.svg")


class Handler(http.server.SimpleHTTPRequestHandler):
    # Python would ask Windows' registry, which often has the wrong type for scripts.
    extensions_map = {".js": "text/javascript", ".wasm": "application/wasm"}

    def end_headers(self) -> None:
        # A browser must not mix the cached files of a model with those of its next training.
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *args: Any) -> None:
        """Loading a model asks for optional files, whose absence would look like errors."""


def assemble(site: Path, models: dict[str, Path]) -> None:
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(ROOT / "examples/browser", site)
    shutil.copytree(ROOT / "js/dist", site / "sinnet")
    for name, folder in models.items():
        shutil.copytree(folder, site / "models" / name, ignore=NOT_OF_THE_MODEL)
    (site / "models.json").write_text(json.dumps(list(models)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="more models to offer")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    parser.add_argument(
        "--pipelines", type=Path, default=sysconfig.get_path("purelib"), help=argparse.SUPPRESS
    )
    arguments = parser.parse_args()

    models = {}
    for folder in arguments.folders:
        name = folder.resolve().name
        if not (folder / "config.cfg").is_file() and not (folder / "config.json").is_file():
            parser.error(f"{folder} is no model folder: it has neither config.cfg nor config.json")
        if name in models:
            parser.error(f"two of the folders are called {name}")
        models[name] = folder
    (pipeline,) = install(PIPELINE, arguments.pipelines).glob(f"{PIPELINE}-*")
    models.setdefault(PIPELINE, pipeline)

    site = ROOT / "target/demo"
    handler = functools.partial(Handler, directory=site)
    try:
        server = http.server.ThreadingHTTPServer(("127.0.0.1", arguments.port), handler)
    except OSError as error:
        parser.error(f"cannot listen on port {arguments.port} ({error.strerror}): choose another with --port")
    assemble(site, models)
    print(f"Serving {site} at http://127.0.0.1:{server.server_port}/", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
