"""Print what examples/classify.c should for every class, by timm's own model in PyTorch.

usage: timm_classify.py MODEL IMAGE.ppm
       timm_classify.py --cat OUT.ppm      writes scikit-image's sample photograph (CC0, by Stefan van der Walt)
"""

import json
import sys
from pathlib import Path

import timm  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from huggingface_hub import hf_hub_download
from skimage import data, io  # type: ignore[import-not-found]


def classify(name: str, path: str) -> None:
    model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    settings = model.pretrained_cfg
    side = settings["input_size"][1]
    image = torch.from_numpy(io.imread(path)).permute(2, 0, 1)[None] / 255
    # The example resamples bilinearly, where timm's own transform is bicubic.
    size = [length * int(side / settings["crop_pct"]) // min(image.shape[2:]) for length in image.shape[2:]]
    image = torch.nn.functional.interpolate(image, size, mode="bilinear", antialias=True)
    top, left = ((length - side) // 2 for length in size)
    mean, std = (torch.tensor(settings[part]).reshape(3, 1, 1) for part in ("mean", "std"))
    with torch.no_grad():
        logits = model((image[..., top : top + side, left : left + side] - mean) / std)[0]
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    for i in logits.argsort(descending=True).tolist():
        print(f"{100 * logits.softmax(0)[i]:5.1f}% {logits[i]:10.5f}  {names[str(i)]}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if sys.argv[1] == "--cat":
        io.imsave(sys.argv[2], data.chelsea())
    else:
        classify(sys.argv[1], sys.argv[2])
