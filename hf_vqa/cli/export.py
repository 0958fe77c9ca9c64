"""`hf-vqa export`: a model as ONNX files."""

import argparse
import json
from pathlib import Path

from hf_vqa.errors import InputError
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.outputs import edited_files, files_in, refuse_foreign_files
from hf_vqa.files.writing import atomic_folder
from hf_vqa.inference.quick_start import RECORD, exported_digests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="starter-dag, or a model that was taught from it")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder, or an earlier export")
    parser.add_argument("--concepts", type=Path, metavar="FILE", help="more answers, as {group: [concepts]}")


def run(options: argparse.Namespace) -> None:
    _refuse_to_lose(options.out)

    from hf_vqa.concepts.label_space import LabelSpace
    from hf_vqa.inference.export import check_exportable, write_export
    from hf_vqa.models.loading import load_model

    model, processor = load_model(options.model)
    check_exportable(model)
    if options.concepts:
        model = model.with_concepts(LabelSpace.load(options.concepts).groups)
    with atomic_folder(options.out) as folder:
        write_export(model, processor, folder)
        digests = {name: file_digest(folder / name) for name in sorted(files_in(folder))}
        (folder / RECORD).write_text(json.dumps(digests, indent=2) + "\n", encoding="utf-8")
        size = sum((folder / name).stat().st_size for name in digests)
        _refuse_to_lose(options.out)  # files may have arrived meanwhile
    print(f"Exported {options.model} to {options.out} ({size / 1e6:,.0f} MB)")


def _refuse_to_lose(out: Path) -> None:
    if out.is_file():
        raise InputError(f"{out}: is a file, and a folder is needed")
    digests = exported_digests(out)
    compiled = {name for name in files_in(out) if digests and "__pycache__" in name}  # from the export's code
    refuse_foreign_files(out, {RECORD, *digests, *compiled} if digests else set())
    if edited := edited_files(out, digests):
        raise InputError(f"{out}: its {edited[0]} was edited, and would be lost. Name another folder.")
