"""`hf-vqa extract`: fills a feature store ahead of training, from photos or from published feature files."""

import argparse
from pathlib import Path

from hf_vqa.cli.options import add_device_option
from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help="prepared datasets, folders of photos, or photos")
    parser.add_argument(
        "--backbone", metavar="NAME", help="a Hub vision model, a folder, or pixels (default: starter-dag's)"
    )
    parser.add_argument("--resolution", type=int, metavar="PIXELS", help="the side at which BLIP reads a photo")
    parser.add_argument("--list", action="store_true", help="list the stores in the cache, with their sizes")
    parser.add_argument(
        "--prune", nargs="+", metavar="NAME", help='delete these stores, "all", or only the "results" of questions'
    )
    add_device_option(parser)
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
    if options.list or options.prune:
        return _tend_cache(options)
    if bool(options.sources) == bool(options.published):
        raise InputError("give either photos and datasets, or --import FILE")
    if options.published and not options.out:
        raise InputError("--import needs --out DIR")
    if options.skip_bad_rows and not options.published:
        raise InputError("--skip-bad-rows needs --import FILE")

    from hf_vqa.hardware import processes
    from hf_vqa.starters import starter_features
    from hf_vqa.vision.extraction import extract, open_store
    from hf_vqa.vision.importing import import_features, views_in
    from hf_vqa.vision.spec import FeatureSpec
    from hf_vqa.vision.store import MANIFEST, FeatureStore

    if options.published:
        store, count = import_features(options.published, options.out, options.skip_bad_rows)
    else:
        views = list(dict.fromkeys(view for source in options.sources for view in views_in(source, options.images)))
        if options.backbone:
            spec = FeatureSpec.for_backbone(options.backbone, options.resolution)
        elif options.out and (options.out / MANIFEST).exists():
            spec = FeatureStore(options.out).spec
        else:
            spec = FeatureSpec(**starter_features())
        store = open_store(
            spec.at(options.resolution) if options.resolution and spec.resolution else spec, options.out
        )
        count = len(set(extract(views, store)))
    if processes().is_main_process:
        print(f"{store.folder} holds the features of these {count:,} photos.")


def _tend_cache(options: argparse.Namespace) -> None:
    if options.sources or options.published or options.out:
        raise InputError("--list and --prune are about the cache, and take no photos or --out")

    from hf_vqa.vision.inventory import cached_stores, compiled_sizes, prune, size_of

    if options.prune:
        print(f"Freed {prune(options.prune) / 1e6:,.0f} MB.")
    if options.list:
        print(f"{'entries':>9}{'features':>12}{'results':>12}  store")
        for folder, entries, features, results in map(size_of, cached_stores()):
            print(f"{entries:>9,}{features / 1e6:>9,.0f} MB{results / 1e6:>9,.0f} MB  {folder.name}")
        for folder, size in compiled_sizes().items():
            print(f"{'':>9}{size / 1e6:>9,.0f} MB{'':>12}  {folder.name} (networks prepared for the processor)")
