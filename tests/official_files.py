"""Writes tiny copies of each benchmark's download, shaped as its publisher shapes it, photos included.

All of them describe one made-up world: photo `n` shows a coloured thing on or under a table. `WRITERS[kind](folder)`
returns a folder that `hf-vqa prepare KIND` reads.
"""

import base64
import json
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 64, 48
THING_BOX = {"x": 16, "y": 12, "w": 16, "h": 12}
TABLE_BOX = {"x": 0, "y": 24, "w": 64, "h": 24}
USES = {"cup": "drinking", "book": "reading"}
TRAIN, VALIDATION, TEST = range(1, 13), range(13, 17), range(17, 21)
PHOTOS = range(1, 21)


class Scene(NamedTuple):
    colour: str
    thing: str
    relation: str


def scene(photo):
    return Scene(("red", "blue", "green")[photo % 3], ("cup", "book")[photo % 2], ("on", "under")[photo // 2 % 2])


def questions_about(photo):
    """Each is a question, its answer and the answer's type."""
    colour, thing, _ = scene(photo)
    return [
        (f"What color is the {thing}?", colour, "other"),
        ("Is there a cup?", "yes" if thing == "cup" else "no", "yes/no"),
        ("What is next to the table?", thing, "other"),
    ]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_photo(path, photo):
    colour, thing, _ = scene(photo)
    picture = Image.new("RGB", (WIDTH, HEIGHT), (200 + photo,) * 3)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 24, 64, 48), fill="tan")
    (draw.ellipse if thing == "cup" else draw.rectangle)((16, 12, 32, 24), fill=colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "JPEG")


def gqa_graph(photo):
    colour, thing, relation = scene(photo)
    edge = {"name": relation, "object": f"{photo}02"}
    objects = {
        f"{photo}01": {"name": thing, **THING_BOX, "attributes": [colour], "relations": [edge]},
        f"{photo}02": {"name": "table", **TABLE_BOX, "attributes": [], "relations": []},
    }
    return {"width": WIDTH, "height": HEIGHT, "objects": objects}


def gqa_question(photo, question, answer, balanced=True):
    return {
        "question": question,
        "imageId": str(photo),
        "isBalanced": balanced,
        "answer": answer,
        "fullAnswer": f"It is {answer}.",
        "types": {"structural": "verify" if answer in ("yes", "no") else "query", "semantic": "attr", "detailed": "x"},
        "groups": {"global": None, "local": None},
        "entailed": [],
        "equivalent": [],
        "annotations": {"question": {"5": f"{photo}02"}, "answer": {}, "fullAnswer": {"1": f"{photo}01"}},
        "semantic": [{"operation": "select", "argument": f"table ({photo}02)", "dependencies": []}],
        "semanticStr": f"select: table ({photo}02)",
    }


def write_gqa(folder):
    """The `all` files hold one more question a photo than the balanced ones. `test` has no answers."""
    for split, photos in {"train": TRAIN, "val": VALIDATION, "testdev": TEST[:2], "test": TEST[2:]}.items():
        records = {}
        for photo in photos:
            write_photo(folder / "images" / f"{photo}.jpg", photo)
            for index, (question, answer, _) in enumerate([*questions_about(photo), ("Is there a table?", "yes", "")]):
                records[f"0{photo}{index}"] = gqa_question(photo, question, answer, balanced=index < 3)
        if split == "test":
            public = ("question", "imageId", "isBalanced")
            records = {key: {field: record[field] for field in public} for key, record in records.items()}
        balanced = {key: record for key, record in records.items() if record["isBalanced"]}
        write_json(folder / f"{split}_balanced_questions.json", balanced)
        if split == "train":
            for shard in range(2):
                path = folder / "train_all_questions" / f"train_all_questions_{shard}.json"
                write_json(path, dict(list(records.items())[shard::2]))
        else:
            write_json(folder / f"{split}_all_questions.json", records)
        if split in ("train", "val"):
            write_json(folder / f"{split}_sceneGraphs.json", {str(photo): gqa_graph(photo) for photo in photos})
    return folder


def _vqa_records(folder, photos, coco_folder, **more):
    questions, annotations = [], []
    for photo in photos:
        write_photo(folder / coco_folder / f"COCO_{coco_folder}_{photo:012d}.jpg", photo)
        for index, (question, answer, answer_type) in enumerate(questions_about(photo)):
            ids = {"question_id": photo * 1000 + index, "image_id": photo, **more}
            votes = [answer] * 9 + [f"odd {photo}" if answer_type == "other" else answer]
            questions.append({**ids, "question": question})
            annotations.append(
                {
                    **ids,
                    "question_type": " ".join(question.lower().split()[:2]),
                    "answer_type": answer_type,
                    "multiple_choice_answer": answer,
                    "answers": [
                        {"answer": vote, "answer_confidence": "yes", "answer_id": number}
                        for number, vote in enumerate(votes, 1)
                    ],
                }
            )
    return questions, annotations[::-1]  # the two files need not share an order


def write_vqa_v2(folder):
    for name, photos in {
        "train2014": TRAIN,
        "val2014": VALIDATION,
        "test2015": TEST,
        "test-dev2015": TEST[:2],
    }.items():
        questions, annotations = _vqa_records(folder, photos, name.replace("-dev", ""))
        header = {"info": {"year": 2017}, "license": {}, "data_type": "mscoco", "data_subtype": name}
        write_json(folder / f"v2_OpenEnded_mscoco_{name}_questions.json", {**header, "questions": questions})
        if "test" not in name:
            write_json(folder / f"v2_mscoco_{name}_annotations.json", {**header, "annotations": annotations})
    return folder


def write_vqa_cp(folder):
    for split, photos in {"train": [*TRAIN, *VALIDATION], "test": TEST}.items():
        odd = _vqa_records(folder, photos[::2], "train2014", coco_split="train2014")
        even = _vqa_records(folder, photos[1::2], "val2014", coco_split="val2014")
        write_json(folder / f"vqacp_v2_{split}_questions.json", odd[0] + even[0])
        write_json(folder / f"vqacp_v2_{split}_annotations.json", odd[1] + even[1])
    return folder


def write_visual_genome(folder, version="1.2", photos=PHOTOS):
    """`version` is "1.0", "1.2", "1.4", or "scene_graphs" for the one-file form."""
    old = version == "1.0"
    image_key, object_key = ("id", "id") if old else ("image_id", "object_id")
    files = {"image_data": [], "objects": [], "attributes": [], "relationships": [], "scene_graphs": []}
    for photo in photos:
        colour, name, relation = scene(photo)
        part = "VG_100K" if photo % 2 else "VG_100K_2"
        write_photo(folder / part / f"{photo}.jpg", photo)
        thing, table = {object_key: photo * 100 + 1, **THING_BOX}, {object_key: photo * 100 + 2, **TABLE_BOX}
        names_key = "object_names" if old else "names"
        described = [{**thing, names_key: [name], "attributes": [f"{colour} "]}, {**table, names_key: ["table"]}]
        if version == "1.4":  # attributes.json keeps the older id
            thing = {**thing, object_key: photo * 100 + 51, "merged_object_ids": [photo * 100 + 1]}
        objects = [{**thing, "names": [name]}, {**table, "names": ["Table"]}]
        ends = {"subject": objects[0] if version == "1.4" else {**thing, "name": name}}
        ends["object"] = {**table, "name": "table"}
        edge = {"id" if old else "relationship_id": photo, "predicate": relation.upper()}
        by_id = {**edge, "subject_id": thing[object_key], "object_id": table[object_key]}
        image = {image_key: photo}
        url = f"https://example.org/{part}/{photo}.jpg"
        files["image_data"].append({**image, "url": url, "width": WIDTH, "height": HEIGHT, "coco_id": None})
        files["objects"].append({**image, "objects": objects})
        files["attributes"].append({**image, "attributes": described})
        files["relationships"].append({**image, "relationships": [{**edge, **ends}]})
        files["scene_graphs"].append(
            {**image, "objects": described, "relationships": [by_id, {**by_id, "object_id": 999_999}]}
        )
    for name, entries in files.items():
        if name == "image_data" or (name == "scene_graphs") == (version == "scene_graphs"):
            write_json(folder / f"{name}.json", entries)
    return folder


def _fvqa_facts():
    facts = [(thing, "/r/UsedFor", use) for thing, use in USES.items()] + [("A table", "/r/AtLocation", "kitchen")]
    return {
        f"conceptnet/e/{subject}": {"KB": "conceptnet", "e1_label": subject, "r": relation, "e2_label": end}
        for subject, relation, end in facts
    }


def write_fvqa(folder, folds=True):
    release = folder / "new_dataset_release"
    names = {
        photo: f"COCO_val2014_{photo:012d}.jpg" if photo % 4 else f"ILSVRC2012_test_{photo:08d}.JPEG"
        for photo in PHOTOS
    }
    records = {}
    for photo, name in names.items():
        write_photo(release / "images" / name, photo)
        thing = scene(photo).thing
        for question, answer, source in [
            (f"Which object is used for {USES[thing]}?", f"A {thing}s ", "image"),
            ("What is the object on the left used for?", USES[thing], "kb"),
        ]:
            key = str(len(records))
            records[key] = {
                "question_id": key,
                "question": question,
                "answer": answer,
                "img_file": name,
                "fact": [f"conceptnet/e/{thing}"],
                "fact_surface": f"[[{thing}]] is for [[{USES[thing]}]]",
                "kb_source": "conceptnet",
                "ans_source": source,
                "visual_concept": "obj",
            }
    write_json(release / "all_qs_dict_release.json", records)
    write_json(release / "all_fact_triples_release.json", _fvqa_facts())
    for fold in range(5 if folds else 0):
        (folder / "Name_Lists").mkdir(exist_ok=True)
        for split in ("train", "test"):
            listed = [name for photo, name in names.items() if (photo % 5 == fold) == (split == "test")]
            (folder / "Name_Lists" / f"{split}_list_{fold}.txt").write_text("\n".join(listed) + "\n")
    return folder


def write_hvqr(folder):
    """One question of each of the seven types a photo, beside Visual Genome's and FVQA's files."""
    write_visual_genome(folder)
    write_json(folder / "all_fact_triples_release.json", _fvqa_facts())
    records, splits = [], {"train": [], "val": [], "test": []}
    for photo in PHOTOS:
        _, thing, relation = scene(photo)
        seen = {"e1_label": thing, "r": relation, "e2_label": "table"}
        use = {"KB": "conceptnet", "e1_label": thing, "r": "/r/UsedFor", "e2_label": USES[thing]}
        place = {"KB": "conceptnet", "e1_label": "table", "r": "/r/AtLocation", "e2_label": "kitchen"}
        asked = [
            (f"What is the relation of the {thing} and the table?", relation, [seen]),
            (f"What is the {thing} {relation}?", "table", [seen]),
            (f"What is used for {USES[thing]}?", thing, [use]),
            (f"How does what the {thing} is {relation} relate to a kitchen?", "/r/AtLocation", [seen, place]),
            (f"How does the {thing} relate to what is found in a kitchen?", relation, [seen, place]),
            (f"Where is the thing that the {thing} is {relation} found?", "kitchen", [seen, place]),
            (f"What is {relation} the thing found in a kitchen?", thing, [seen, place]),
        ]
        for qtype, (question, answer, reason) in enumerate(asked):
            splits["train" if photo in TRAIN else "val" if photo in VALIDATION else "test"].append(len(records))
            records.append(
                {
                    "question_id": len(records),
                    "image_id": photo,
                    "question": question,
                    "answer": answer,
                    "level": len(reason),
                    "KB": int(any("KB" in triplet for triplet in reason)),
                    "qtype": qtype,
                    "reason": reason,
                }
            )
    write_json(folder / "question_answer_reason.json", records)
    write_json(folder / "splits.json", splits)
    return folder


WRITERS = {
    "gqa": write_gqa,
    "vqa-v2": write_vqa_v2,
    "vqa-cp": write_vqa_cp,
    "visual-genome": write_visual_genome,
    "hvqr": write_hvqr,
    "fvqa": write_fvqa,
}


def regions(photo, size=2048):
    """A photo's features (regions, size) and boxes (regions, 4) in pixels. The number of regions varies."""
    count = 2 + photo % 3
    features = np.random.default_rng(photo).random((count, size), dtype=np.float32)
    features[:, photo % 6] += 5  # colour and thing can be read from this
    return features, np.array([[8 * index, 12, 32 + 8 * index, 36] for index in range(count)], np.float32)


def _encoded(array):
    return base64.b64encode(array.tobytes()).decode()


def write_feature_tsv(path, photos=PHOTOS, lxmert=False, size=2048):
    lines = []
    for photo in photos:
        features, boxes = regions(photo, size)
        start = [photo, WIDTH, HEIGHT]
        if lxmert:
            labels = [_encoded(np.zeros(len(boxes), np.int64)), _encoded(np.ones(len(boxes), np.float32))]
            start = [f"COCO_train2014_{photo:012d}", HEIGHT, WIDTH, *labels, *labels]
        lines.append("\t".join(map(str, [*start, len(boxes), _encoded(boxes), _encoded(features)])) + "\r\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), newline="")
    return path


def write_gqa_hdf5(folder, kind="objects", merged=False, photos=PHOTOS, size=2048):
    """`kind` is "objects" or "spatial". Shards have unequal lengths, as the real ones do."""
    folder.mkdir(parents=True, exist_ok=True)
    info = {}
    for number, shard in enumerate([photos] if merged else [photos[:3], photos[3:]]):
        with h5py.File(folder / (f"gqa_{kind}.h5" if merged else f"gqa_{kind}_{number}.h5"), "w") as file:
            shape = (100, size) if kind == "objects" else (size, 7, 7)
            stored = file.create_dataset("features", (len(shard), *shape), np.float32, chunks=(1, *shape))
            if kind == "objects":
                file.create_dataset("bboxes", (len(shard), 100, 4), np.float32)
            for row, photo in enumerate(shard):
                features, boxes = regions(photo, size)
                info[str(photo)] = {"index": row} if merged else {"file": number, "idx": row}
                if kind == "objects":
                    stored[row, : len(boxes)], file["bboxes"][row, : len(boxes)] = features, boxes
                    info[str(photo)] |= {"objectsNum": len(boxes), "width": WIDTH, "height": HEIGHT}
                else:
                    stored[row] = features[0, :, None, None] + np.arange(49).reshape(7, 7)
    write_json(folder / f"gqa_{kind}{'_merged' if merged else ''}_info.json", info)
    return folder
