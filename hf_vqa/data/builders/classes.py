"""A `datasets` builder class for each benchmark. Each gives the rows that `hf-vqa prepare` writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import datasets
import xxhash

from hf_vqa import __version__
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.builders.benchmark import Benchmark
from hf_vqa.data.builders.download import download
from hf_vqa.data.builders.fvqa import Fvqa
from hf_vqa.data.builders.gqa import GqaBenchmark
from hf_vqa.data.builders.hvqr import Hvqr
from hf_vqa.data.builders.visual_genome import VisualGenome
from hf_vqa.data.builders.vqa import VqaCp, VqaV2
from hf_vqa.data.schema import ROW_SCHEMA
from hf_vqa.data.writing import FACT_SCHEMA, SCENE_GRAPH_SCHEMA, Row, complete_row
from hf_vqa.errors import InputError
from hf_vqa.files.sources import ZipMember, list_files
from hf_vqa.text.normalisation import canonical_answer

_SIDE_TABLES = {"facts": FACT_SCHEMA, "scene_graphs": SCENE_GRAPH_SCHEMA}


@dataclass
class BenchmarkConfig(datasets.BuilderConfig):
    """`data_dir` holds the official files; without it they are downloaded. `images` holds the photos."""

    images: str | None = None


def _configs(benchmark: type[Benchmark], *side_tables: str) -> list[BenchmarkConfig]:
    return [BenchmarkConfig(name) for name in (*benchmark.configs, *side_tables)]


class BenchmarkBuilder(datasets.GeneratorBasedBuilder):
    BUILDER_CONFIG_CLASS = BenchmarkConfig
    benchmark_class: type[Benchmark]

    def __init__(self, *, config_name: str | None = None, **options: Any) -> None:
        options |= {name: str(options[name]) for name in ("data_dir", "images") if options.get(name)}
        # `datasets` would serve its cached rows even after the files had changed.
        state = xxhash.xxh3_64(__version__.encode())
        for root in filter(None, (options.get("data_dir"), options.get("images"))):
            for path in dict.fromkeys(one.archive if isinstance(one, ZipMember) else one for one in list_files(root)):
                status = path.stat() if path.exists() else None
                state.update(repr((path, status and (status.st_size, status.st_mtime_ns))).encode())
        options = {"dataset_name": self.benchmark_class.kind.replace("-", "_"), "hash": state.hexdigest()} | options
        super().__init__(config_name=config_name or self.benchmark_class.configs[0], **options)

    @cached_property
    def benchmark(self) -> Benchmark:
        source = self.config.data_dir or download(self.benchmark_class, self.dl_manager)
        config = None if self.config.name in _SIDE_TABLES else self.config.name
        return self.benchmark_class(source, images=self.config.images, config=config)

    @cached_property
    def label_space(self) -> LabelSpace | None:
        """The groups that the `group` column names."""
        return self.benchmark.read_label_space() if self.benchmark.clustered else None

    def _info(self) -> datasets.DatasetInfo:
        features = datasets.Features.from_arrow_schema(_SIDE_TABLES.get(self.config.name, ROW_SCHEMA))
        benchmark = self.benchmark_class
        return datasets.DatasetInfo(description=benchmark.description, citation=benchmark.credit, features=features)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        if isinstance(dl_manager, datasets.DownloadManager):  # the streaming one fetches nothing
            self.dl_manager = dl_manager
        splits = ["train"] if self.config.name in _SIDE_TABLES else self.benchmark.splits()
        # One empty split would stop the whole dataset from loading.
        if filled := [split for split in splits if next(self._generate_examples(split), None)]:
            return [datasets.SplitGenerator(split, {"split": split}) for split in filled]
        raise InputError(f"{self.benchmark.source}: has nothing for the {self.config.name} config")

    def _generate_examples(self, split: str) -> Iterator[tuple[int, Row]]:
        if self.config.name == "facts":
            return enumerate(fact._asdict() for fact in self.benchmark.facts())
        if self.config.name == "scene_graphs":
            return enumerate(
                graph._asdict()
                | {part: [item._asdict() for item in getattr(graph, part)] for part in ("objects", "relations")}
                for graph in self.benchmark.scene_graphs()
            )
        return enumerate(self._questions(split))

    def _questions(self, split: str) -> Iterator[Row]:
        seen = set()
        for row in map(complete_row, self.benchmark.splits()[split]):
            if row["question_id"] in seen:
                raise InputError(f"split {split}: question id {row['question_id']!r} is repeated")
            seen.add(row["question_id"])
            groups = self.label_space.groups_of(canonical_answer(row.get("answer") or "")) if self.label_space else []
            yield dict.fromkeys(ROW_SCHEMA.names) | {"group": next(iter(groups), None)} | row


class GqaBuilder(BenchmarkBuilder):
    benchmark_class = GqaBenchmark
    BUILDER_CONFIGS = _configs(GqaBenchmark, "scene_graphs")


class VqaV2Builder(BenchmarkBuilder):
    benchmark_class = VqaV2
    BUILDER_CONFIGS = _configs(VqaV2)


class VqaCpBuilder(BenchmarkBuilder):
    benchmark_class = VqaCp
    BUILDER_CONFIGS = _configs(VqaCp)


class VisualGenomeBuilder(BenchmarkBuilder):
    benchmark_class = VisualGenome
    BUILDER_CONFIGS = _configs(VisualGenome, "scene_graphs")


class HvqrBuilder(BenchmarkBuilder):
    benchmark_class = Hvqr
    BUILDER_CONFIGS = _configs(Hvqr, "facts", "scene_graphs")


class FvqaBuilder(BenchmarkBuilder):
    benchmark_class = Fvqa
    BUILDER_CONFIGS = _configs(Fvqa, "facts")
