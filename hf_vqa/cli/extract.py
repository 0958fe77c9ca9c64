"""`hf-vqa extract`: fills a feature store ahead of training, from photos or from published feature files."""

import argparse
from pathlib import Path

from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help="prepared datasets, folders of photos, or photos")
    parser.add_argument("--backbone", metavar="NAME", help="a Hub vision model, a folder, or pixels (default: SigLIP)")
    parser.add_argument(
        "--import",
        dest="published",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="bottom-up or LXMERT TSV, or GQA's HDF5, in place of photos",
    )
    parser.add_argument(
        "--skip-bad-rows", action="store_true", help="with --import, leave out and count bad rows, instead of stopping"
    )
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="where a dataset's photos are, if not where they were"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the store (default: the cache that training uses)")


def run(options: argparse.Namespace) -> None:
    if bool(options.sources) == bool(options.published):
        raise InputError("give either photos and datasets, or --import FILE")
    if options.published and not options.out:
        raise InputError("--import needs --out DIR")
    if options.skip_bad_rows and not options.published:
        raise InputError("--skip-bad-rows needs --import FILE")

    from hf_vqa.hardware import processes
    from hf_vqa.vision.extraction import extract, open_store
    from hf_vqa.vision.importing import import_features, views_in
    from hf_vqa.vision.spec import DEFAULT_BACKBONE, FeatureSpec

    if options.published:
        store, count = import_features(options.published, options.out, options.skip_bad_rows)
    else:
        views = list(dict.fromkeys(view for source in options.sources for view in views_in(source, options.images)))
        store = open_store(FeatureSpec.for_backbone(options.backbone or DEFAULT_BACKBONE), options.out)
        count = len(set(extract(views, store)))
    if processes().is_main_process:
        print(f"{store.folder} holds the features of these {count:,} photos.")
