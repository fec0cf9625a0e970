"""Measures that need an image network, as VBench and EvalCrafter define them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from .. import pretrained

SIDE = 224
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

Scores = dict[str, list[float]]


def _load(name: str, role: str, device: torch.device, with_text: bool = False) -> tuple[Any, Any]:
    try:
        model = pretrained.model("AutoModel", name)
        if with_text != (model.config.model_type == "clip") or not (with_text or hasattr(model.config, "patch_size")):
            raise ValueError(f"it is a {model.config.model_type} model")
        tokenizer = pretrained.tokenizer(name) if with_text else None
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{name} could not be loaded ({str(error).splitlines()[0]}). Give the folder or Hugging Face name of {role}."
        ) from error
    return model.to(device, torch.float32), tokenizer


def _normalised(images: Tensor, statistics: Sequence[Sequence[float]]) -> Tensor:
    mean, deviation = images.new_tensor(statistics)[..., None, None]
    return (images - mean) / deviation


def _shorter_side(images: Tensor, side: int, mode: str) -> Tensor:
    size = [length * side // min(images.shape[2:]) for length in images.shape[2:]]
    return interpolate(images, size, mode=mode).clamp_(0, 1)


class _Likeness:
    """Cosines of each frame with the frame before and with the first."""

    def __init__(self) -> None:
        self.ends: Tensor | None = None

    def add(self, features: Tensor) -> tuple[Tensor, Tensor]:
        run = features if self.ends is None else torch.cat([self.ends[1:], features])
        first = run[0] if self.ends is None else self.ends[0]
        self.ends = torch.stack([first, run[-1]])
        return (run[1:] * run[:-1]).sum(1), run[1:] @ first

    def consistency(self, features: Tensor) -> list[float]:
        return (50 * torch.stack(self.add(features)).clamp_min(0).sum(0)).tolist()


# Takes [frames, 3, height, width] from 0 to 1, and the index of the first of them
Scorer = Callable[[Tensor, int], Scores]
PromptAt = Callable[[int], str]  # by a clip's frame


class Subject:
    def __init__(self, name: str, device: torch.device) -> None:
        self.model, _ = _load(name, "a DINO or DINOv2 model, such as facebook/dino-vitb16", device)
        is_papers = name.rstrip("/\\").endswith("dino-vitb16")
        self.stand_ins = {} if is_papers else {"subject_consistency": f"{name} in place of DINO ViT-B/16"}

    def scorer(self, _: PromptAt | None) -> Scorer:
        likeness = _Likeness()
        options = {"interpolate_pos_encoding": True} if self.model.config.model_type == "vit" else {}

        def score(images: Tensor, _: int) -> Scores:
            pixels = _normalised(_shorter_side(images.to(self.model.device), SIDE, "bilinear"), IMAGENET)
            features = self.model(pixel_values=pixels, **options).last_hidden_state[:, 0]
            return {"subject_consistency": likeness.consistency(normalize(features))}

        return score


class Clip:
    def __init__(self, name: str, device: torch.device) -> None:
        self.model, self.tokenizer = _load(name, "a CLIP model, such as openai/clip-vit-base-patch32", device, True)
        self._texts: dict[str, Tensor] = {}
        self.stand_ins = {"imaging_quality": "CLIP-IQA in place of MUSIQ"}
        if not name.rstrip("/\\").endswith("clip-vit-base-patch32"):
            measures = ["background_consistency", "clip_temp", "clip_score"]
            self.stand_ins |= dict.fromkeys(measures, f"{name} in place of CLIP ViT-B/32")

    def _text(self, text: str) -> Tensor:
        if text not in self._texts:
            tokens = self.tokenizer(text, truncation=True, max_length=77, return_tensors="pt").to(self.model.device)
            pooled = self.model.text_model(input_ids=tokens["input_ids"]).pooler_output
            self._texts[text] = normalize(self.model.text_projection(pooled))[0]
        return self._texts[text]

    def _image(self, images: Tensor) -> Tensor:
        pooled = self.model.vision_model(pixel_values=_normalised(images, CLIP)).pooler_output
        return normalize(self.model.visual_projection(pooled))

    def scorer(self, prompt_at: PromptAt | None) -> Scorer:
        background, temporal, side = _Likeness(), _Likeness(), self.model.config.vision_config.image_size

        def score(images: Tensor, start: int) -> Scores:
            images = images.to(self.model.device)
            scaled = _shorter_side(images, side, "bicubic")
            top, left = (round((length - side) / 2) for length in scaled.shape[2:])
            cropped = self._image(scaled[:, :, top : top + side, left : left + side])
            squashed = self._image(interpolate(images, (side, side), mode="bilinear", antialias=True))
            verdicts = 100 * cropped @ torch.stack([self._text("Good photo."), self._text("Bad photo.")]).T
            scores = {
                "background_consistency": background.consistency(cropped),
                "clip_temp": (100 * temporal.add(squashed)[0]).tolist(),
                "imaging_quality": (100 * verdicts.softmax(1)[:, 0]).tolist(),
            }
            if prompt_at:
                texts = torch.stack([self._text(prompt_at(start + index)) for index in range(len(images))])
                scores["clip_score"] = (100 * (squashed * texts).sum(1)).tolist()
            return scores

        return score
