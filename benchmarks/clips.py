"""How well the demo model draws single clips of its trained length, with the stock KSampler."""

from random import Random

import torch

from ..tools.training import world
from . import judge
from .host import ksampler
from .timing import heading, row


@torch.inference_mode()
def main() -> None:
    from ..tiara.host.media import demo

    rng, names = Random(12345), ("colour", "place", "time", "shape")
    scenes = [world.Scene.draw(rng) for _ in range(120)]
    heading("120 fresh prompts, 20 steps", *names, "direction", "IoU")
    for weights in ("shared", "per_frame"):
        model, clip, vae = demo.load(weights)
        found = []
        for seed, scene in enumerate(scenes):
            positive, negative = (
                clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in (scene.caption(), "")
            )
            latent = ksampler(model, positive, negative, {"samples": torch.zeros(1, 16, 8, 8, 8)}, seed, 20, 2.0)
            seen = judge.read(vae.decode(latent["samples"])[0].movedim(-1, 0) * 2 - 1)
            right = [getattr(seen, name).count(getattr(scene, name)) / world.FRAMES for name in names]
            found.append(
                [
                    *right,
                    judge.actions_of(seen.velocity.mean(0, keepdim=True))[0] == scene.action,
                    float(seen.iou_with(scene.shape, scene.size).mean()),
                ]
            )
        row(weights, *torch.tensor(found).mean(0).tolist())


if __name__ == "__main__":
    main()
