"""Image-to-video in the varied world, with Wan's inputs, and its LoRA for four steps at cfg 1."""

import random
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ...tiara.demo.codec import CHANNELS, TIME, Codec
from . import world
from .denoiser import BATCH, CLIPS, Clips, Trainer, network, shifted, velocity

END_PICTURES = 0.15  # the share of clips whose last frame is given too
CHANGES = 0.3  # the share that start in another setting than their caption's, or no prompt could change the picture's
FEW_STEPS = 4
TEACHER_STEPS = 4  # for each of those
TEACHER_CFG = 1.5
RANK = 32


def varied_scene(rng: random.Random, changes: float = CHANGES) -> world.Scene:
    scene = world.Scene.draw(rng).varied(rng, keep_colour=rng.random() < 0.3)
    if rng.random() >= changes:
        return scene
    return replace(scene, before=(world.Scene.draw(rng), min(1.0, rng.uniform(0, 2))))


def clips(codec: Codec) -> Clips:
    """Each latent is followed by one more frame: the last picture after three grey ones."""

    def encode(video: Tensor) -> Tensor:
        end = torch.cat([torch.zeros_like(video[:, :, :TIME]), video[:, :, -1:]], dim=2)
        return torch.cat([codec.encode(video), codec.encode(end)[:, :, 1:]], dim=2)

    rng = random.Random(3)
    return Clips([varied_scene(rng) for _ in range(CLIPS)], encode)


def resized(weights: Path, channels: int = 2 * CHANNELS + TIME) -> Any:
    """The network in a file with this many input channels: the last are dropped, or zeros are added."""
    model, state = network(channels), load_file(weights)
    stored = state["patch_embedding.weight"]
    state["patch_embedding.weight"] = nn.functional.pad(stored, (0, 0) * 3 + (0, channels - stored.shape[1]))
    model.load_state_dict(state)
    return model


class PictureTrainer(Trainer):
    """The network gets four mask channels, then the latent of the first picture followed by grey."""

    def __init__(self, model: Any, clips: Clips, codec: Codec) -> None:
        super().__init__(model, clips)
        self.grey = codec.encode(torch.zeros(1, 3, world.FRAMES, world.SIDE, world.SIDE))

    def inputs(self, latents: Tensor, rng: random.Random) -> tuple[Tensor, Tensor]:
        clean, ends = latents[:, :, :-1], torch.tensor([rng.random() < END_PICTURES for _ in latents])
        pictures, mask = self.grey.repeat(len(clean), 1, 1, 1, 1), torch.zeros_like(clean[:, :TIME])
        pictures[:, :, 0], mask[:, :, 0] = clean[:, :, 0], 1
        pictures[ends, :, -1], mask[ends, -1, -1] = latents[ends, :, -1], 1
        return clean, torch.cat([mask, pictures], dim=1)


class _LowRank(nn.Module):
    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.lora_down = nn.Linear(base.in_features, RANK, bias=False)
        self.lora_up = nn.Linear(RANK, base.out_features, bias=False)
        nn.init.zeros_(self.lora_up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.lora_up(self.lora_down(x))


class Distiller(PictureTrainer):
    """One Euler step of the student goes where several guided steps of the teacher do."""

    def __init__(self, teacher: Any, clips: Clips, codec: Codec) -> None:
        torch.manual_seed(4)
        student = deepcopy(teacher.requires_grad_(False))
        for name, module in list(student.blocks.named_modules()):
            if isinstance(module, nn.Linear):
                student.blocks.set_submodule(name, _LowRank(module))
        super().__init__(student, clips, codec)
        self.teacher = torch.compile(partial(velocity, teacher, positions=self.positions), dynamic=False)

    def loss(self, clean: Tensor, concat: Tensor, context: Tensor) -> Tensor:
        # Most clips start on one of the four steps. The rest start anywhere, so that other schedules work too.
        on_step = (torch.arange(BATCH) % FEW_STEPS + 1) / FEW_STEPS
        start = torch.where(torch.rand(BATCH) < 0.7, on_step, 0.05 + 0.95 * torch.rand(BATCH))
        end = (start - 1 / FEW_STEPS).clamp_min(0)
        sigmas = shifted(start.lerp(end, torch.linspace(0, 1, TEACHER_STEPS + 1)[:, None])).view(-1, BATCH, 1, 1, 1, 1)
        noisy = x = torch.lerp(clean, torch.randn_like(clean), sigmas[0])
        with torch.no_grad():
            for sigma, target in zip(sigmas, sigmas[1:], strict=False):
                told, untold = (
                    self.teacher(torch.cat([x, concat], 1), sigma.view(BATCH, 1), text)
                    for text in (context, 0 * context)
                )
                x = x + (target - sigma) * untold.lerp(told, TEACHER_CFG)
        found = self.velocity(torch.cat([noisy, concat], 1), sigmas[0].view(BATCH, 1), context)
        return nn.functional.mse_loss(found, (x - noisy) / (sigmas[-1] - sigmas[0]))

    def export(self, path: Path) -> None:
        """A file that ComfyUI's stock LoRA loaders read."""
        weights = self.model.state_dict().items()
        save_file({f"diffusion_model.{name}": weight.half() for name, weight in weights if ".lora_" in name}, path)
