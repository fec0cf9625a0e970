"""Trains ComfyUI's own Wan network on the drawn world, by flow matching."""

import json
import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.wan.model import WanModel
from einops import rearrange
from safetensors.torch import save_file
from torch import Tensor, nn

from ...tiara.demo import text
from ...tiara.demo.codec import Codec
from . import world
from .optimiser import Optimiser

CONFIG = {"num_heads": 4, "text_dim": text.WIDTH}
CLIPS = 40_000
BATCH = 32
SHIFT = 3.0
STRETCH = 500  # steps between checkpoints


def _attention(_: Any, q: Tensor, k: Tensor, v: Tensor, heads: int, **kwargs: Any) -> Tensor:
    """Plain matrix products: the fused kernel's bfloat16 backward pass is slow on a CPU."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2).bfloat16() for x in (q, k, v))
    return ((q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)


def _caption(scene: world.Scene, rng: random.Random) -> list[int]:
    """A tenth are empty and a quarter name no colour. A third repeat words, which real encoders take in stride."""
    ids: list[int] = []
    if rng.random() >= 0.1:
        ids, _ = text.tokenize(f"{scene.caption(rng.random() >= 0.25)} {rng.choice(world.QUALITIES)}")
        if rng.random() < 1 / 3:
            ids += rng.choices(ids + text.tokenize("a the is and")[0], k=rng.randint(1, 4))
    return ids + [text.PAD] * (text.MIN_TOKENS - len(ids))


def shifted(share: Tensor) -> Tensor:
    return SHIFT * share / (1 + (SHIFT - 1) * share)


def network(in_dim: int = 16) -> Any:
    return WanModel(dim=128, ffn_dim=384, num_layers=6, in_dim=in_dim, operations=nn, **CONFIG)


def velocity(model: Any, x: Tensor, sigmas: Tensor, context: Tensor, positions: Tensor) -> Tensor:
    options = {"optimized_attention_override": _attention}
    with torch.autocast("cpu", torch.bfloat16):
        return model.forward_orig(x, sigmas * 1000, context, None, positions, options).float()


class Clips:
    """A fixed set of scenes, each as the latent that `encode` makes of its video."""

    def __init__(self, scenes: Sequence[world.Scene], encode: Callable[[Tensor], Tensor]) -> None:
        self.scenes, self.words = scenes, text.embeddings()
        self.latents = torch.empty(len(scenes), *encode(scenes[0].render()[None]).shape[1:], dtype=torch.half)
        for row, scene in enumerate(scenes):
            self.latents[row] = encode(scene.render()[None])[0]

    def batch(self, rng: random.Random, count: int) -> tuple[Tensor, Tensor]:
        """Latents, and their encoded captions."""
        rows = rng.sample(range(len(self.scenes)), count)
        latents = self.latents[rows].float().roll(rng.randrange(8), dims=-1)
        return latents, self.words[torch.tensor([_caption(self.scenes[row], rng) for row in rows])]


class Trainer:
    """Flow matching. A subclass may give the network more inputs, other noise levels or another target."""

    def __init__(self, model: Any, clips: Clips) -> None:
        comfy.model_management.in_training = True
        self.model, self.clips = model, clips
        self.optimiser = Optimiser(model, lambda name, weight: weight.ndim == 2 and name.startswith("blocks."))
        self.positions = model.rope_encode((world.FRAMES + 3) // 4, 8, 8, dtype=torch.float32)
        self.velocity = torch.compile(partial(velocity, model, positions=self.positions), dynamic=False)

    def batch(self, rng: random.Random) -> tuple[Tensor, Tensor]:
        return self.clips.batch(rng, BATCH)

    def sigmas(self, count: int) -> Tensor:
        """One level for each clip, spread evenly."""
        return shifted((torch.arange(count) + torch.rand(count)) / count)[:, None]

    def inputs(self, latents: Tensor, rng: random.Random) -> tuple[Tensor, Tensor]:
        """The clean clips, and the channels that follow the noisy ones."""
        return latents, latents[:, :0]

    def loss(self, clean: Tensor, concat: Tensor, context: Tensor) -> Tensor:
        sigmas, noise = self.sigmas(len(clean)), torch.randn_like(clean)
        levels = rearrange(sigmas, "b t -> b 1 t 1 1")
        found = self.velocity(torch.cat([clean.lerp(noise, levels), concat], 1), sigmas, context)
        return ((found - (noise - clean)).square() * (levels > 0)).mean()  # a clean frame shows nothing of its noise

    def train(self, steps: range, rate: Callable[[int], float]) -> None:
        """Each step seeds itself, so a run that resumes sees the same data as an unbroken one."""
        began, total = time.perf_counter(), 0.0
        for step in steps:
            torch.manual_seed(step)
            rng = random.Random(step)
            latents, context = self.batch(rng)
            loss = self.loss(*self.inputs(latents, rng), context)
            self.optimiser.step(loss, rate(step))
            total += loss.item()
        speed = len(steps) * BATCH / (time.perf_counter() - began)
        print(f"step {steps.stop}: loss {total / len(steps):.4f}, {speed:.0f} clips/s", flush=True)

    def run(self, name: Path, steps: range, rate: Callable[[int], float]) -> None:
        """Trains in stretches, and takes from its checkpoints those that are done."""
        parts = [self.model, self.optimiser.muon, self.optimiser.adam]
        for start in steps[::STRETCH]:
            path = name.with_name(f"{name.name}-{start + STRETCH}.pt")
            if not path.exists():
                self.train(range(start, start + STRETCH), rate)
                torch.save([part.state_dict() for part in parts], path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
            for part, state in zip(parts, torch.load(path), strict=True):
                part.load_state_dict(state)

    def export(self, path: Path) -> None:
        """A file that ComfyUI's stock Load Diffusion Model node reads."""
        weights = {name: weight.half() for name, weight in self.model.state_dict().items()}
        save_file(weights, path, {"config": json.dumps({"transformer": CONFIG})})


def from_scratch(codec: Codec) -> Trainer:
    """Text-to-video in the plain world, from which all shipped weights descend."""
    torch.manual_seed(2)
    rng = random.Random(2)
    clips, model = Clips([world.Scene.draw(rng) for _ in range(CLIPS)], codec.encode), network()
    for name, weight in model.named_parameters():
        if name.endswith("modulation") or name.startswith(("head.", "time_projection.")):
            nn.init.zeros_(weight)
    for block in model.blocks:
        nn.init.constant_(block.modulation[:, 2::3], 0.5)  # the two residual gates
    return Trainer(model, clips)
