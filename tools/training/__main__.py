"""Rebuilds the demo model's weights from fixed seeds: `python tools/run.py train [PART ...]`.

Each part starts from the shipped files of those before it. Progress is kept in the working folder, so an interrupted
run resumes.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from comfy.cli_args import args
from safetensors.torch import load_file, save_file

from ...tiara.demo import WEIGHTS
from ...tiara.demo.codec import Codec
from .codec import fit_decoder, fit_encoder

WORK = Path("training")
TRUNK_STEPS = 13_000
BRANCH_STEPS = 4_500
PICTURE_STEPS = 12_000
LORA_STEPS = 1_500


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


def text() -> None:
    """One trunk at a constant rate, then an equal cool-down for each set of weights."""
    from .denoiser import from_scratch

    trainer, end = from_scratch(_codec()), TRUNK_STEPS + BRANCH_STEPS
    for branch in ("shared", "per_frame"):
        trainer.per_frame = False
        trainer.run(WORK / "trunk", range(TRUNK_STEPS), _rate(end, BRANCH_STEPS))
        trainer.per_frame = branch == "per_frame"
        trainer.run(WORK / branch, range(TRUNK_STEPS, end), _rate(end, BRANCH_STEPS))
        trainer.export(WEIGHTS / f"{branch}.safetensors")


def picture() -> None:
    from .picture import PictureTrainer, clips, widened

    trainer = PictureTrainer(widened(WEIGHTS / "shared.safetensors"), clips(_codec()), _codec())
    trainer.run(WORK / "picture", range(PICTURE_STEPS), _rate(PICTURE_STEPS, PICTURE_STEPS // 2, 0.7))
    trainer.export(WEIGHTS / "image_to_video.safetensors")


def lora() -> None:
    from .picture import Distiller, clips, widened

    trainer = Distiller(widened(WEIGHTS / "image_to_video.safetensors"), clips(_codec()), _codec())
    trainer.run(WORK / "lora", range(LORA_STEPS), _rate(LORA_STEPS, LORA_STEPS, 0.3))
    trainer.export(WEIGHTS / "four_steps.lora.safetensors")


def main() -> None:
    parts = {part.__name__: part for part in (encoder, decoder, text, picture, lora)}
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
