"""The dataset card, whose metadata is what lets `load_dataset` open the folder."""

import yaml

from hf_vqa.data.manifest import FACTS_FILE, LABEL_SPACE_FILE, SCENE_GRAPHS_FILE, Manifest, split_file

SIZE_CATEGORIES = ["n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M"]


def dataset_card(name: str, manifest: Manifest) -> str:
    configs = {"questions": {split: split_file(split) for split in manifest.splits}}
    for config, file in [("facts", FACTS_FILE), ("scene_graphs", SCENE_GRAPHS_FILE)]:
        if file in manifest.files:
            configs[config] = {"train": file}
    rows = sum(manifest.splits.values())
    metadata = {
        "pretty_name": name,
        "task_categories": ["visual-question-answering"],
        "size_categories": [SIZE_CATEGORIES[min(max(len(str(rows)) - 3, 0), len(SIZE_CATEGORIES) - 1)]],
        "tags": ["hf_vqa", manifest.kind],
        "configs": [
            {
                "config_name": config,
                **({"default": True} if config == "questions" else {}),
                # `datasets` keys its cache on the card and not on the files: without this it serves stale rows.
                "description": "content " + " ".join(manifest.files[file] for file in files.values()),
                "data_files": [{"split": split, "path": file} for split, file in files.items()],
            }
            for config, files in configs.items()
        ],
    }
    counts = "".join(f"\n| {split} | {count:,} |" for split, count in manifest.splits.items())
    sections = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---",
        f"# {name}",
        manifest.description or "Questions about photos, prepared with hf_vqa.",
        f"| Split | Questions |\n|---|---:|{counts}",
        f"`load_dataset` opens this folder or its Hub id. Configs: {', '.join(f'`{config}`' for config in configs)}. "
        "The `image` column holds a path relative to the folder of photos.",
        f"`{LABEL_SPACE_FILE}` sorts the answers into concept groups." if LABEL_SPACE_FILE in manifest.files else "",
        f"## Credit\n\n{manifest.credit}" if manifest.credit else "",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
