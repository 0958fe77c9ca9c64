"""Asks each starter model about a real photo that comes with scikit-image."""

from PIL import Image
from skimage import data

import hf_vqa

cat, coffee = Image.fromarray(data.chelsea()), Image.fromarray(data.coffee())

for model, photo, question in [
    ("starter-dag", cat, "What animal is this?"),
    ("starter-kmnet", coffee, "Which object here is used for stirring?"),
]:
    [best] = hf_vqa.pipeline(model)(image=photo, question=question, top_k=1)
    print(f"{model}: {question}\n  {best['answer']} ({best['score']:.0%}), at {best['box']}")
    print(f"  group: {best['group']}" if "group" in best else f"  facts: {best['facts']}")
