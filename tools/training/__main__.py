"""Rebuilds the demo model's weights from fixed seeds: `python tools/run.py train [PART ...]`.

Each part starts from the files of those before it. Progress is kept in the working folder, so an interrupted
run resumes.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from comfy.cli_args import args
from safetensors.torch import load_file, save_file

from ...tiara.demo import WEIGHTS
from ...tiara.demo.codec import CHANNELS, Codec
from .codec import fit_decoder, fit_encoder

WORK = Path("training")
PLAIN_STEPS = 17_500
PLAIN_COOLING = 4_500
PICTURE_STEPS = 12_000
LORA_STEPS = 1_500
VARIED_STEPS = 2_000


def _codec() -> Codec:
    shipped = Codec()
    shipped.load_state_dict(load_file(WEIGHTS / "codec.safetensors"))
    return shipped


def _rate(end: int, cooling: int, peak: float = 1.0) -> Callable[[int], float]:
    return lambda step: peak * min((step + 1) / 100, 1.0, (end - step) / cooling)


def encoder() -> None:
    """Makes every saved latent, and all other weights, worthless."""
    save_file(fit_encoder().half().state_dict(), WEIGHTS / "codec.safetensors")


def decoder() -> None:
    fitted = _codec()
    fit_decoder(fitted)
    save_file(fitted.half().state_dict(), WEIGHTS / "codec.safetensors")


def plain() -> None:
    """It is not shipped."""
    from .denoiser import from_scratch

    trainer = from_scratch(_codec())
    trainer.run(WORK / "plain", range(PLAIN_STEPS), _rate(PLAIN_STEPS, PLAIN_COOLING))
    trainer.export(WORK / "plain.safetensors")


def picture() -> None:
    from .picture import PictureTrainer, clips, resized

    trainer = PictureTrainer(resized(WORK / "plain.safetensors"), clips(_codec()), _codec())
    trainer.run(WORK / "picture", range(PICTURE_STEPS), _rate(PICTURE_STEPS, PICTURE_STEPS // 2, 0.7))
    trainer.export(WEIGHTS / "image_to_video.safetensors")


def lora() -> None:
    from .picture import Distiller, clips, resized

    trainer = Distiller(resized(WEIGHTS / "image_to_video.safetensors"), clips(_codec()), _codec())
    trainer.run(WORK / "lora", range(LORA_STEPS), _rate(LORA_STEPS, LORA_STEPS, 0.3))
    trainer.export(WEIGHTS / "four_steps.lora.safetensors")


def _varied(kind: Any, name: str) -> None:
    from .picture import resized

    trainer = kind(resized(WEIGHTS / "image_to_video.safetensors", CHANNELS), _codec())
    trainer.run(WORK / name, range(VARIED_STEPS), _rate(VARIED_STEPS, VARIED_STEPS * 2 // 3, 0.6))
    trainer.export(WEIGHTS / f"{name}.safetensors")


def shared() -> None:
    from .varied import SharedLevel

    _varied(SharedLevel, "shared")


def per_frame() -> None:
    from .varied import LevelPerFrame

    _varied(LevelPerFrame, "per_frame")


def main() -> None:
    parts = {part.__name__: part for part in (encoder, decoder, plain, picture, lora, shared, per_frame)}
    parser = argparse.ArgumentParser("train", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen = parser.parse_args().parts or list(parts)
    if set(chosen) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    args.cpu = True  # read when ComfyUI's model code is imported
    WORK.mkdir(exist_ok=True)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
