"""Install spaCy's trained pipelines, which PyPI lacks, from their packages on conda-forge.

Each pipeline has its own licence, which is in its folder.
"""

import argparse
import hashlib
import io
import sysconfig
import tarfile
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import zstandard

# The SHA-256 of each pipeline's package.
CHECKSUMS = {
    "ca_core_news_md": "4a28d4e7fa766b642e6d09ba33c7ba422e3b565aa0f5e3fff62b25a22a6f1d0e",
    "da_core_news_md": "0b3bf4552567df6336f000f72794e5ade5431ac79932a81cde13301e2564c5df",
    "de_core_news_md": "c893399593b3beefb3feef6366c1f82a35cbaa3376f3045f6563d5039f91b1fc",
    "de_core_news_sm": "5b21a34874c4b6c77b34f3df43e5c95c6215551d92961ddaaf208f4887ab9dfc",
    "el_core_news_md": "d6824e2fa3f880f4277a032d2864022523de888d1f9bf95c27c9f8a87e0a90ea",
    "en_core_web_lg": "7f327ddbca8c1a72d9e2540dfdb11c1a6a0d2303b56d0f0f9420a8c8565850c5",
    "en_core_web_md": "7f17980c348cfb26040533a7f94aa228740375c5645256b1861a52a546f14a6c",
    "en_core_web_sm": "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121",
    "es_core_news_md": "d9326356f53a8dc9c140d7475989ccf737dc1e66748ad22fe51ea8f64fa26037",
    "fi_core_news_md": "800e82ff50de47c277de6b371b34bbbc051abe3d763a0cd7cdda585f869d48d8",
    "fr_core_news_md": "39a8d255a1a028cd8e29317a53837d66669e72609676aedfe171bcf4229d5cab",
    "hr_core_news_md": "bf00d120d886a17bc922446bfe9aa26df70537c7d5c5b68270e32743102b0962",
    "it_core_news_md": "a0d34cf1941398dd4f237e7cfeaef6e67b5ba597fc03bb97818e363a902cfdbe",
    "ja_core_news_md": "fdf8232b7991d367446799277bac44a3f808228ec9087e81196c78b975f1ac90",
    "ko_core_news_md": "5cf4795b75fb4103dcf1e050ebd9364da05a8cdcc77729322bc69fa6a6d30248",
    "lt_core_news_md": "a921cb0fb214dd4b8639fd3c555f4b5482d607c83c0ced1a22f237d6567d6585",
    "mk_core_news_md": "6920d0702d676b96965d6a4f813ed788b34cdb91fdc13ad97c87d716b7454842",
    "nb_core_news_md": "7fd8bb1e0de8edaa79de0dd51cae52d70b94180e484964eba0cfb27344c09bad",
    "nl_core_news_md": "9294de0e292e9519d617381f803e26b7714388bd59ec19dcdb858833814f21d7",
    "pl_core_news_md": "09650ff6a671cf0bd5fd3bf3b60ea542a423967a7734576edbcb536af4347d3e",
    "pt_core_news_md": "deb8baca04613fa8492d3219fc59217801355dc63aa5f3b6f7bb5b635cee6569",
    "ro_core_news_md": "01334d06d22353da96ea1b4cdb3f529273e08b7efc5838400b9234a625238f35",
    "sl_core_news_md": "8a065e1dc1f98d2e15071fb58099cff19838f20b9d87f202c8ab9c70265ab86e",
    "sv_core_news_md": "e22f2b0f72d09c9a4c0c649181b868e45c1921ff0a6547a52ca904d38e2cb921",
    "xx_ent_wiki_sm": "f81ff07a6519e196ff787ecf994ddc613ede0d728347d2ee70035b595a507693",
    "zh_core_web_sm": "d206b612314bb9d67e0e8a9ce616086f8a34a093979c7ac534b3fa55a8d1d282",
}


def download(name: str) -> bytes:
    """The compressed tar file that holds what the pipeline's package installs."""
    package = f"spacy-model-{name}-3.8.0-pyhd8ed1ab_0"
    url = f"https://conda.anaconda.org/conda-forge/noarch/{package}.conda"
    with urllib.request.urlopen(url, timeout=300) as response:
        content: bytes = response.read()
    if hashlib.sha256(content).hexdigest() != CHECKSUMS[name]:
        raise SystemExit(f"{package} is not the file that was expected")
    return zipfile.ZipFile(io.BytesIO(content)).read(f"pkg-{package}.tar.zst")


def unpack(packed: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=zstandard.ZstdDecompressor().stream_reader(packed), mode="r|") as archive:
        for member in archive:
            if not member.name.startswith("site-packages/"):
                continue
            file = archive.extractfile(member)
            if file is None:
                continue
            path = folder / member.name.removeprefix("site-packages/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.read())


def install(name: str, site: Path) -> Path:
    """Puts the Python package of a pipeline into the folder `site`, unless it is there. Returns its path."""
    package = site / name
    if package.is_dir():
        return package
    site.mkdir(parents=True, exist_ok=True)
    # The package appears whole or not at all, so an interrupted run leaves nothing that looks installed.
    with tempfile.TemporaryDirectory(dir=site) as unpacked:
        unpack(download(name), Path(unpacked))
        for folder in [*Path(unpacked).glob("*.dist-info"), Path(unpacked, name)]:
            if not (site / folder.name).exists():
                folder.rename(site / folder.name)
    return package


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=CHECKSUMS, metavar="NAME", help="such as en_core_web_sm")
    for name in parser.parse_args().names:
        install(name, Path(sysconfig.get_path("purelib")))


if __name__ == "__main__":
    main()
