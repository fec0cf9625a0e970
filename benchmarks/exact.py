"""Strength and seams in the exact world, for our sampler and its peers in each setting."""

from dataclasses import replace

import torch

from . import contest, gaussian
from .methods import Method
from .peers import Task
from .timing import heading, row

SCHEDULES = ((30, 8.0), (4, 5.0))  # steps and shift
VIDEOS = 8
WINDOWS = Method("windows", {"overlap": 30})  # the node's default


def measured(
    method: Method, kind: str = "text", shift: float = 5.0, videos: int = VIDEOS, latents: int = gaussian.LATENTS
) -> dict[str, tuple[float, float]]:
    model, text = gaussian.model(shift, kind), [[torch.zeros(1, 4, 16), {}]]
    empty = torch.zeros(1, 16, latents, gaussian.SIDE, gaussian.SIDE)
    task = Task(model, None, [text], text, empty, gaussian.WINDOW, 0)
    if kind == "picture":
        picture = model.model.process_latent_out(gaussian.picture())
        task = replace(task, picture=picture, grey=torch.zeros_like(picture))
    samples = torch.cat([method.run(replace(task, seed=seed), text) for seed in range(videos)])
    return gaussian.measure(model.model.process_latent_in(samples))


def _row(name: str, found: dict[str, tuple[float, float]]) -> None:
    row(name, *(f"{value:.2f}" for band in found.values() for value in band))


@torch.inference_mode()
def main() -> None:
    columns = [f"{band} {measure}" for band in gaussian.BANDS for measure in ("strength", "worst step")]
    for kind, setting in contest.SETTINGS.items():
        heading(setting.title, *columns)
        for name, method in setting.methods.items():
            _row(name, measured(method.but(overlap=30) if method.sampler == "windows" else method, kind, videos=4))
    for steps, shift in SCHEDULES:
        heading(f"From text, {steps} steps, shift {shift:g}", *columns)
        _row("context windows", measured(WINDOWS.but(steps=steps, cfg=1.0), shift=shift))
        for cfg in (1.0, 5.0):
            _row(f"ours, cfg {cfg:g}", measured(Method("queue", {"steps": steps, "cfg": cfg}), shift=shift))


if __name__ == "__main__":
    main()
