"""Writes the first inputs of each fuzz target to fuzz/corpus.

It needs the packages sinnet, onnx, spacy and en_core_web_sm.
"""

import gzip
import io
import pickle
import pickletools
import re
import zlib
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnx.parser
import spacy
from spacy.tokens import DocBin

import sinnet.onnx
from sinnet import api

SEEDS = Path(__file__).resolve().parent
ROOT = SEEDS.parents[1]
FIXTURES = ROOT / "tests/fixtures/format-1"

GRAPHS = [
    """g (float[n, 4] x) => (float[n, 4] y) <float[4] b = {1, 2, 3, 4}, float low = {0}, float high = {6}> {
        a = Add(x, b)  r = Relu(a)  c = Clip(r, low, high)  t = Transpose<perm = [1, 0]>(c)
        y = Transpose<perm = [1, 0]>(t) }""",
    """g (float[n, 2, 3] x) => (float[n, 6] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}> {
        s = Shape(x)  n = Slice(s, zero, one)  t = Concat<axis = 0>(n, rest)  r = Reshape(x, t)
        u = Unsqueeze(r, zero)  y = Squeeze(u, zero) }""",
    """g (float[1, 1, 3, 3] x) => (float[1, 1, 3, 3] y) <float[1, 1, 1, 1] w = {2}, float[1] v = {1}> {
        c = Conv<pads = [0, 0, 0, 0], strides = [1, 1]>(x, w)  y = BatchNormalization(c, v, v, v, v) }""",
    """g (float[2] x) => (float[2] y) <bool c = {1}, int64 rounds = {3}> {
        y = If(c) <then_branch = a () => (float[2] t) { t = Neg(x) },
                   else_branch = b () => (float[2] e) {
            e = Loop(rounds, c, x) <body = l (int64 i, bool k, float[2] v) => (bool m, float[2] w) {
                m = Identity(k)  w = Add(v, v) }> }> }""",
    """g (float[n, 2] x) => (float[n, 2] y, int64[2, 2] z)
        <float[2, 2] w = {1, 2, 3, 4}, int64[2] s = {2, 2}, int64 a = {0}, int64 b = {2}, int64 c = {1}> {
        m = MatMul(x, w)  k = Constant<value_floats = [1.0, 2.0]>()  y = Add(m, k)
        r = Range(a, b, c)  g = Gather(s, r)  e = Expand(g, s)  z = Cast<to = 7>(e) }""",
    """g (float[2] x) => (float[2] y) { y = own.twice<by = 2.0>(x) }
    <domain: "own", opset_import: ["": 18]>
    twice <by> (a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }""",
]

SENTENCES = [
    "# text = I'm here\n1-2\tI'm\t_\t_\t_\t_\t_\t_\t_\t_\n1\tI\tI\tPRON\t_\t_\t0\troot\t_\t_\n"
    "2\t'm\tbe\tAUX\t_\t_\t1\tcop\t_\t_\n2.1\tx\t_\t_\t_\t_\t_\t_\t_\t_\n\n",
    '# global.columns = ID FORM XPOS UPOS\r\n1\tCafé\tNN\tNOUN\r\n2\t""""\t_\t_\r\n',
    "The cat sleeps .\n\nA dog\n",
    "#\tO\nOslo\tB-LOC\n\t\n2017\tO\n",
    "-DOCSTART- -X- O\n\nEU NNP B-ORG\n",
]

TEXTS = [
    "__label__a , a late goal __label__b\n\nwhere is it, please?\n",
    '"3","A title, long","A ""text""\nin lines"\n',
    'ham\t"Hi, you; there\nspam\twin\n',
    "1,5;2,5\n0,5;3\n",
]

TABLES = [
    'Title\n\ntext,label\n"a, ""b""\r\nc",sport\nplain,food\n',
    "sep=;\nx;y;label\n1,5;1.234,5;wide\n-2e3;true;tall\n",
    '\ttext\tlabel\n0\t"Hi there\tsport\n1\tbye"\tfood\n',
    '{"text": "a \\u00e9", "label": 1, "x": 0.5, "y": "1,5", "more": [NaN, {"a": null}]}\n',
]

# Five patterns, a special case and a text.
TOKENIZERS = [
    "^[(¿]|^\\$\n[),.]$|(?<=[0-9])km$\n(?<=\\w)-(?=\\w)\n\n^https?://\\S+$\ndo|n't\n(I don't re-run  3km.)",
    "^\\.{2,}\n(?:'s|!+)$\n(?<=['’])(?![0-9])\n(?iu)^[a-zé]+-là$\n\n:|-|)\nl'été-là :-)!! ...it's\n",
]


def write(target: str, seeds: list[bytes]) -> None:
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)


def in_both_encodings(texts: list[str]) -> list[bytes]:
    return [text.encode(encoding) for text in texts for encoding in ["utf-8", "utf-16"]]


def saved(save: Any, array: Any) -> bytes:
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def write_document_seeds() -> None:
    text = "Zoë can't stay in Leeds.\nGo!"
    doc = spacy.load("en_core_web_sm")(text)
    doc.cats = {"TRAVEL": 1.0}
    doc.spans["sc"] = [doc[0:2], *doc.ents]
    doc.spans["sc"].attrs["scores"] = numpy.ones(len(doc.spans["sc"]), dtype="float32")
    files = [DocBin(docs=[doc]), DocBin(["TAG"], docs=[doc, doc])]
    write("docbin", [zlib.decompress(file.to_bytes()) for file in files])

    operations = pickletools.genops(pickle.dumps(sinnet.load("en_core_web_sm")(text)))
    pickled = [argument for _, argument, _ in operations if isinstance(argument, bytes)]
    write("document", pickled + in_both_encodings(SENTENCES))

    tokenizer: Any = spacy.blank("en").tokenizer
    tokenizer.rules = {"don't": tokenizer.rules["don't"]}
    write("tokenizer", [tokenizer.to_bytes(exclude=["vocab"]), *(seed.encode() for seed in TOKENIZERS)])


def main() -> None:
    layers = (SEEDS / "layers.cfg").read_text()
    configs = [path.read_bytes() for path in sorted(ROOT.glob("examples/*.cfg"))]
    write("config", configs + in_both_encodings([layers]))

    ids = [numpy.array([[7, 1], [12, 0]], dtype="uint64")]
    model = api.registry.resolve(api.Config().from_str(layers))["model"].initialize(X=ids)
    write("model_file", [model.to_bytes(), (FIXTURES / "regressor/model.bin").read_bytes()])

    stored = sorted(ROOT.glob("tests/fixtures/checkpoints/version-*.bin"))
    checkpoints = [path.read_bytes() for path in [FIXTURES / "regressor/checkpoint.bin", *stored]]
    write("checkpoint", checkpoints + [checkpoint.partition(b"\n")[2] for checkpoint in checkpoints])

    header = '<ir_version: 8, opset_import: ["": 18, "own": 1]>'
    graphs = [onnx.parser.parse_model(header + graph).SerializeToString() for graph in GRAPHS]
    rows = numpy.ones((2, 3), dtype="float32")
    exported = sinnet.onnx.export(api.Maxout(2, normalize=True).initialize(X=rows), rows)
    write("onnx", [*graphs, exported.to_bytes()])

    page = (ROOT / "docs/annotations.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(?:json|conll)\n(.*?)```", page, re.DOTALL)
    write("annotations", [text.encode() for text in examples + SENTENCES])

    write("conllu", in_both_encodings(SENTENCES))
    texts = in_both_encodings(TEXTS)
    write("texts", texts + [gzip.compress(text, mtime=0) for text in texts])
    write("tables", [bytes([name]) + table for name in range(4) for table in in_both_encodings(TABLES)])

    arrays = [rows, rows.T, rows.astype(">c8"), rows > 0, numpy.array(["é", "ab"]), numpy.array(b"ab")]
    savers = [numpy.save, numpy.savez, numpy.savez_compressed]
    write("arrays", [saved(save, array) for save in savers for array in arrays])

    write_document_seeds()


if __name__ == "__main__":
    main()
