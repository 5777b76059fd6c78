"""Opening an archive from `torch.export.save` without running code from it.

PyTorch never sees the user's file. It gets a new archive with the records that are known and have been
checked, so it makes no difference how its reader treats odd names or repeated records.
"""

import io
import json
import os
import re
import zipfile
from typing import IO, Any

from .._frameworks import import_torch, is_torch_array
from ..util import convert_recursive
from ._export_program import NotJustAGraphError, check_attribute_path, check_text, checked_program

# The records by their kind. Those that start with `serialized` are PyTorch 2.7's.
_MARKERS = re.compile(r"archive_format|archive_version|byteorder|version|\.data/(version|serialization_id)")
_PROGRAM = re.compile(r"models/model\.json|serialized_exported_program\.json")
_TENSOR_INDEX = re.compile(r"data/(weights/model_weights|constants/model_constants)_config\.json")
_TENSOR = re.compile(r"data/(weights/weight|constants/tensor)_[0-9]+")
_PICKLE = re.compile(
    r"data/(weights|constants|sample_inputs)/model\.pt|serialized_(state_dict|constants|example_inputs)\.pt"
)
_USERS_FILE = re.compile(r"(extra|extra_files)/.*")


def load_program(path: str | os.PathLike[str]) -> Any:
    """The `ExportedProgram` in a file, if that holds only a graph of tensor operators and its weights."""
    torch = import_torch()
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a file from torch.export.save")
        try:
            return torch.export.load(_checked_copy(file))
        except NotJustAGraphError as error:
            raise ValueError(
                f"{path} holds more than a graph and its weights, namely {error}. If you trust it to run "
                "code, pass `torch.export.load(path)` in place of the path"
            ) from None
        except Exception as error:
            raise ValueError(f"{path} is corrupt, or from another release of PyTorch: {error}") from error


def _checked_copy(file: IO[bytes]) -> io.BytesIO:
    """A new archive with a checked form of each record that PyTorch needs."""
    result = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(result, "w") as copy:
        # All records are in one folder that is named after the file, except in PyTorch 2.7.
        has_folder = "version" not in source.namelist()
        records = _records_by_name(source, has_folder)

        pickled_tensors: set[str] = set()
        for name, record in records.items():
            if _TENSOR_INDEX.fullmatch(name):
                pickled_tensors |= _check_tensor_index(name, source.read(record))

        for name, record in records.items():
            if _USERS_FILE.fullmatch(name):
                continue
            if _PROGRAM.fullmatch(name):
                data = checked_program(source.read(record))
            elif _PICKLE.fullmatch(name) or name in pickled_tensors:
                data = _checked_pickle(name, source.read(record))
            elif _MARKERS.fullmatch(name) or _TENSOR_INDEX.fullmatch(name) or _TENSOR.fullmatch(name):
                data = source.read(record)
            else:
                raise NotJustAGraphError(f"the record {name!r}")
            copy.writestr(f"archive/{name}" if has_folder else name, data)
    result.seek(0)
    return result


def _records_by_name(archive: zipfile.ZipFile, has_folder: bool) -> dict[str, zipfile.ZipInfo]:
    """The archive's files, by their paths inside its top folder. Of two with one name, the last counts."""
    records = {}
    for record in archive.infolist():
        if record.is_dir():
            continue
        name = record.filename.partition("/")[2] if has_folder else record.filename
        records[name] = record
    return records


def _check_tensor_index(name: str, data: bytes) -> set[str]:
    """Check an index of weights or constants, and return the records in it that PyTorch will unpickle."""
    folder = name.rpartition("/")[0]
    pickled = set()
    for attribute, entry in json.loads(data.decode())["config"].items():
        check_attribute_path(attribute)
        record = f"{folder}/{entry['path_name']}"
        if not _TENSOR.fullmatch(record):
            raise NotJustAGraphError(f"the object {entry['path_name']!r}")
        if entry["use_pickle"]:
            pickled.add(record)
    return pickled


def _checked_pickle(name: str, data: bytes) -> bytes:
    """A new pickle of the same tensors. PyTorch would run the original if it held anything else."""
    if not data:
        return data
    torch = import_torch()
    try:
        content = torch.load(io.BytesIO(data), weights_only=True)
    except Exception as error:
        raise NotJustAGraphError(f"a damaged or pickled object in {name!r}") from error

    def check_item(item: Any) -> Any:
        # PyTorch pastes the keys of the sample inputs into its guards.
        if isinstance(item, str):
            check_text(item)
        elif not is_torch_array(item) and not isinstance(item, int | float | None):
            raise NotJustAGraphError(f"a {type(item).__name__} in {name!r}")
        return item

    if isinstance(content, dict):
        for attribute in content:
            check_attribute_path(attribute)
    plain = convert_recursive(_is_leaf, check_item, content)
    result = io.BytesIO()
    torch.save(plain, result)
    return result.getvalue()


def _is_leaf(item: Any) -> bool:
    return not isinstance(item, list | tuple | dict)
