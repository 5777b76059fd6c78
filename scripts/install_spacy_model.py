"""Install spaCy's small English pipeline, which PyPI lacks, from its package on conda-forge."""

import hashlib
import io
import sysconfig
import tarfile
import urllib.request
import zipfile
from pathlib import Path

import zstandard

PACKAGE = "spacy-model-en_core_web_sm-3.8.0-pyhd8ed1ab_0"
SHA256 = "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121"


def download() -> bytes:
    url = f"https://conda.anaconda.org/conda-forge/noarch/{PACKAGE}.conda"
    with urllib.request.urlopen(url, timeout=300) as response:
        content: bytes = response.read()
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise SystemExit(f"{PACKAGE} is not the file that was expected")
    return content


def main() -> None:
    # A conda package is a zip file, in which a compressed tar file holds what is installed.
    packed = zipfile.ZipFile(io.BytesIO(download())).read(f"pkg-{PACKAGE}.tar.zst")
    with tarfile.open(fileobj=zstandard.ZstdDecompressor().stream_reader(packed), mode="r|") as archive:
        for member in archive:
            if not member.name.startswith("site-packages/"):
                continue
            file = archive.extractfile(member)
            if file is None:
                continue
            path = Path(sysconfig.get_path("purelib"), member.name.removeprefix("site-packages/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read())


if __name__ == "__main__":
    main()
