"""Cuts, seeds, pictures, retakes, loops and refining on the demo weights, and what an edit costs: `bench edits [FOLDER]`."""

import logging
import random
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..tools.training import world
from . import contest, judge
from .host import node
from .timing import heading, mean_and_error, row

SAMPLING = {each.weights: (each.steps, each.cfg) for each in contest.SETTINGS.values()}
WEIGHTS = ("shared", "image_to_video_4_steps")
STORIES, SEEDS = 8, 3
CHANGE, FRAMES = 48, 97  # the second scene starts at 3 seconds of 6


def _picture(scene: world.Scene) -> Tensor:
    return scene.render()[:, :1].movedim(0, -1) / 2 + 0.5


@dataclass
class Studio:
    weights: str
    first: world.Scene
    seed: int
    batch: int = SEEDS

    def __post_init__(self) -> None:
        from ..tiara.host.media import demo

        self.model, self.clip, self.vae = demo.load(self.weights)
        self.sampler: Any = None  # in a graph, if work is to be saved

    def sample(self, script: str, pictures: Tensor | None = None, latent: Any = None, **settings: Any) -> Any:
        from comfy_extras.nodes_wan import WanImageToVideo

        from ..nodes.samplers import QueueSampler
        from ..nodes.story import Story

        model, positive, negative, frames, _ = Story.execute(self.model, self.clip, script, pictures=pictures).args
        start = _picture(self.first) if self.weights.startswith("image") else None
        size = (world.SIDE, world.SIDE, world.FRAMES, self.batch)
        positive, negative, empty = WanImageToVideo.execute(positive, negative, self.vae, *size, start).args
        steps, cfg = SAMPLING[self.weights]
        inputs = {"steps": steps, "cfg": cfg, "seed": self.seed, "length": frames, "vae": self.vae} | settings
        return node(
            self.sampler or QueueSampler,
            model=model,
            positive=positive,
            negative=negative,
            latent_image=latent or empty,
            **inputs,
        )

    def videos(self, latent: Any) -> Tensor:
        """[batch, 3, frames, height, width], from -1 to 1, as Decode Long makes them."""
        from ..tiara.host.media import decode
        from ..tiara.host.sampler.timeline import CUTS

        pixels = torch.cat(list(decode.frames(self.vae, latent["samples"], latent.get(CUTS))))
        return pixels.unflatten(0, (self.batch, -1)).movedim(-1, 1) * 2 - 1


def _steps(video: Tensor) -> Tensor:
    """How much the picture changes from each frame to the next."""
    return video.diff(dim=1).square().mean((0, 2, 3)).sqrt()


def _lost(seen: judge.Reading) -> float:
    return 1 - float(seen.alone.float().mean())


def measure(weights: str, story: int) -> tuple[dict[str, list[float]], dict[str, Tensor]]:
    """Each measure for each seed, and one video of each kind."""
    from ..nodes.takes import Redo

    rng = random.Random(story)
    first = replace(world.Scene.draw(rng), action=rng.choice(list(world.ACTIONS)[:4]))
    drawn = next(
        each
        for each in iter(lambda: world.Scene.draw(rng), None)
        if each.time != first.time and each.colour != first.colour
    )
    second = replace(drawn, shape=first.shape, size=first.size, action=first.action)
    studio, picture = Studio(weights, first, story), _picture(second)
    one, two = first.caption(False), second.caption(False)
    plain, both = f"0s-6s: {one}", f"0s: {one}\n3s-6s: {two}"
    x, y = (start + CHANGE * step for start, step in zip((first.x, first.y), world.ACTIONS[first.action], strict=True))
    arrived = replace(second, colour=first.colour, x=x, y=y)  # where the subject can be by then, in the new setting
    base = studio.sample(plain)
    rough = studio.videos(studio.sample(both, steps=SAMPLING[weights][0] // 2))
    small = torch.nn.functional.interpolate(torch.nn.functional.avg_pool3d(rough, (1, 2, 2)), scale_factor=(1, 2, 2))
    upscaled = {"samples": torch.cat([studio.vae.encode(video.movedim(0, -1) / 2 + 0.5) for video in small])}
    latents = {
        "plain": base,
        "cut": studio.sample(f"{both} --cut"),
        "cut to a picture": studio.sample(f"{both} --cut --picture 1", picture),
        "picture": studio.sample(
            f"0s: {one} --picture 1\n3s-6s: {two} --picture 2", torch.cat([_picture(first), _picture(arrived)])
        ),
        "seed": studio.sample(f"0s-3s: {one}\n3s-6s: {one} --seed 7"),
        "redo": studio.sample(plain, latent=node(Redo, samples=base, ranges="2s-4s")),
        "redo at half strength": studio.sample(plain, latent=node(Redo, samples=base, ranges="2s-4s", strength=0.5)),
        "loop": studio.sample(f"0s-4s: {one}", loop=True),  # in 4 seconds the subject crosses the picture once
        "refined": studio.sample(both, latent=upscaled, denoise=0.4),
    }
    videos, found = {name: studio.videos(latent) for name, latent in latents.items()}, defaultdict(list)
    for index in range(SEEDS):
        own = {name: each[index] for name, each in videos.items()}
        seen = {name: judge.read(video) for name, video in own.items()}
        usual, draft = float(_steps(own["plain"]).max()), judge.read(rough[index])
        values = {f"{name}: lost subject": _lost(seen[name]) for name in own} | {"draft: lost subject": _lost(draft)}
        for name in ("cut", "cut to a picture"):
            values[f"{name}: the setting changes between two frames"] = (
                seen[name].time[CHANGE - 1 : CHANGE + 3] == [first.time] * 2 + [second.time] * 2
            )
        for name, shown in (("cut to a picture", second), ("picture", arrived)):
            values[f"{name}: pixels from the picture's subject"] = float(
                world.wrap(seen[name].centre[CHANGE + 1] - judge.read(shown.render()[:, 1:2]).centre[0]).norm()
            )
            values[f"{name}: its colour is kept to the end"] = seen[name].colour[-1] == shown.colour
        values["picture: step at the join"] = float(_steps(own["picture"])[CHANGE - 4 : CHANGE + 2].max()) / usual
        values["cut: the subject keeps its colour"] = seen["cut"].colour[-1] == seen["cut"].colour[0]
        values["seed: step at the join"] = float(_steps(own["seed"])[CHANGE - 4 : CHANGE + 5].max()) / usual
        for name in ("redo", "redo at half strength"):
            joins = _steps(own[name])[[*range(25, 32), *range(61, 68)]]
            values[f"{name}: step at the joins"] = float(joins.max()) / usual
        values["loop: step at the join"] = float(_steps(own["loop"][:, [-4, -3, -2, 0, 1]]).max()) / usual
        refined = seen["refined"]
        values["refined: pixels from the draft's path"] = float(
            world.wrap(refined.centre - draft.centre).norm(dim=1).median()
        )
        values["refined: distance from the draft's colour"] = float((refined.rgb - draft.rgb).abs().mean())
        values["refined: frames in the draft's setting"] = (
            sum(a == b for a, b in zip(refined.time, draft.time, strict=True)) / FRAMES
        )
        for name, value in values.items():
            found[name].append(float(value))
    return found, {name: each[0] for name, each in videos.items()}


def costs(weights: str, folder: str) -> dict[str, float]:
    """Model calls of each edit, as a share of the first run's. A minute of eight scenes, with a cut before the fifth."""
    import folder_paths
    from comfy_execution.graph import DynamicPrompt

    from ..nodes.samplers import QueueSampler

    folder_paths.set_output_directory(folder)
    studio, calls = Studio(weights, world.Scene.draw(random.Random(0)), 0, batch=1), []
    hidden = SimpleNamespace(dynprompt=DynamicPrompt({"1": {"class_type": "", "inputs": {}}}), unique_id="1")
    studio.sampler = type("InGraph", (QueueSampler,), {"hidden": hidden})
    studio.model.model.diffusion_model.register_forward_hook(lambda *_: calls.append(1))

    def cost(changes: dict[int, str], end: int = 60) -> int:
        calls.clear()
        times = [f"{7.5 * index}s" for index in range(7)] + [f"52.5s-{end}s"]
        lines = [
            f"{time}: a ball moves {('left', 'up')[i % 2]}{changes.get(i, '')}" + " --cut" * (i == 4)
            for i, time in enumerate(times)
        ]
        studio.sample("\n".join(lines), steps=4)
        return len(calls)

    whole = cost({})
    return {
        "nothing": cost({}) / whole,
        "the last scene's prompt": cost({7: " at night"}) / whole,
        "the fourth scene's prompt, the last of its shot": cost({3: " at night"}) / whole,
        "the first scene's prompt": cost({0: " at night"}) / whole,
        "20 more seconds (a third of the first run)": cost({}, 80) / whole,
    }


def _sheet(videos: dict[str, Tensor], path: Path) -> None:
    lines = [torch.nn.functional.pad(video[:, ::4], (0, 2, 0, 2)).movedim(1, 2).flatten(2) for video in videos.values()]
    width = max(line.shape[2] for line in lines)
    sheet = torch.cat([torch.nn.functional.pad(line, (0, width - line.shape[2])) for line in lines], 1)
    Image.fromarray((sheet.movedim(0, -1).clamp(-1, 1) * 127 + 128).byte().numpy()).save(path)


@torch.inference_mode()
def main(folder: str = "data/edits") -> None:
    logging.disable(logging.WARNING)
    Path(folder).mkdir(parents=True, exist_ok=True)
    found: dict[str, dict[str, list[float]]] = {weights: defaultdict(list) for weights in WEIGHTS}
    for weights in reversed(WEIGHTS):
        for story in range(STORIES):
            values, videos = measure(weights, story)
            _sheet(videos, Path(folder, f"{weights} {story}.png"))
            for name, own in values.items():
                found[weights][name] += own
    heading(f"{STORIES * SEEDS} videos", *WEIGHTS)
    for name in sorted(found["shared"]):
        row(name, *("{:.3f} ± {:.3f}".format(*mean_and_error(torch.tensor(found[each][name]))) for each in WEIGHTS))
    with tempfile.TemporaryDirectory() as output:
        shares = [costs(weights, output) for weights in WEIGHTS]
    heading("Changed", *WEIGHTS)
    for name in shares[0]:
        row(name, *(each[name] for each in shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
