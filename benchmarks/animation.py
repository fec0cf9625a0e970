"""The README's animation, from the benchmark's first story of three prompts that name no colour: `bench animation`."""

import logging
from pathlib import Path

import torch
from PIL import Image, ImageDraw

from ..tools.training import world
from .contest import OURS, SETTINGS, TEN
from .stories import Story

STORY, SCALE, TITLE = 5, 3, 22  # the last in pixels
SHOWN = ("ground truth", "context windows", "chain from the last frame", OURS)


@torch.inference_mode()
def main() -> None:
    from ..tiara.host.media import demo

    logging.disable(logging.WARNING)
    setting, story, side = SETTINGS["picture"], Story.draw(STORY, TEN), SCALE * world.SIDE
    (model, clip, vae), table = demo.load(setting.weights), setting.table(TEN)
    videos = [vae.decode(table[name].method.sample(model, clip, vae, story, STORY, 1))[0] for name in SHOWN]
    frames = []
    for pictures in (torch.stack(videos, 1)[::2].clamp(0, 1) * 255).byte().numpy():
        frame = Image.new("RGB", (len(SHOWN) * (side + 2) - 2, side + TITLE))
        for place, (name, picture) in enumerate(zip(SHOWN, pictures, strict=True)):
            left = place * (side + 2)
            frame.paste(Image.fromarray(picture).resize((side, side), Image.Resampling.LANCZOS), (left, TITLE))
            ImageDraw.Draw(frame).text((left + side / 2, TITLE / 2), name, anchor="mm", font_size=14)
        frames.append(frame)
    path = Path(__file__).parents[1] / "docs" / "side_by_side.webp"
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=62, loop=0, quality=40)
    print(story.script, path, sep="\n")


if __name__ == "__main__":
    main()
