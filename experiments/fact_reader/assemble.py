"""Makes a starter KM-net from the reader's weights. `rankers.py` then trains its ranker."""

import argparse
from pathlib import Path

from safetensors.torch import load_file

from hf_vqa.models.kmnet import KmNetModel, KmNetProcessor
from hf_vqa.models.kmnet.memory import FactMemory
from hf_vqa.starters import starter_features, starter_folder
from hf_vqa.training.kmnet_building import question_tokenizer
from train import ENCODER, Networks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", type=Path, help="the weights from train.py")
    parser.add_argument("out", type=Path, help="the model's folder")
    options = parser.parse_args()
    config = Networks().config
    config.update({"features": starter_features(), "sentence_encoder": ENCODER._asdict(), "dag": "starter-dag"})
    config.answers_in_scene_words = False
    model = KmNetModel(config)
    assert not model.load_state_dict(load_file(options.reader), strict=False).unexpected_keys
    model.memory = FactMemory.load(str(starter_folder("starter-kmnet") / "facts.csv"), None)
    model.save_pretrained(options.out)
    KmNetProcessor(question_tokenizer([]), starter_features()).save_pretrained(options.out)


if __name__ == "__main__":
    main()
