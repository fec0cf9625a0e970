"""How people make long videos without this pack, on the stock KSampler."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .host import ksampler, node
from .stories import TRANSITION


@dataclass(frozen=True)
class Task:
    """A video to make. Its prompts share its length evenly."""

    model: Any
    vae: Any  # None in a world of latents alone
    texts: list[Any]
    negative: Any
    empty: Tensor  # the whole video's latent
    window: int  # in latent frames
    seed: int
    picture: Tensor | None = None  # the first latent frame, for image-to-video weights
    grey: Tensor | None = None  # what follows it in a clip

    def with_pictures(self, text: Any, given: Tensor, length: int) -> Any:
        """As WanImageToVideo makes it, for a batch."""
        from node_helpers import conditioning_set_values

        assert self.grey is not None
        grey = self.grey.expand(len(given), -1, length - given.shape[2], -1, -1)
        mask = (
            (torch.arange(length) >= given.shape[2]).float().view(1, 1, -1, 1, 1).expand(-1, -1, -1, *given.shape[3:])
        )
        return conditioning_set_values(text, {"concat_latent_image": torch.cat([given, grey], 2), "concat_mask": mask})


def windows(task: Task, overlap: int, schedule: str = "standard_uniform", **settings: Any) -> Tensor:
    """ComfyUI's context windows, with FreeNoise and a prompt for each window. Each is shown any start picture."""
    from comfy_extras.nodes_context_windows import WanContextWindowsManualNode

    model = node(
        WanContextWindowsManualNode, model=task.model, context_length=4 * task.window - 3, context_overlap=overlap,
        context_schedule=schedule, split_conds_to_windows=True, retain_first_frame=task.picture is not None,
    )  # fmt: skip
    handler = model.model_options["context_handler"]
    evaluate = handler.evaluate_context_windows

    def batched(run: Any, inner: Any, x: Tensor, conds: Any, sigma: Tensor, *rest: Any, **more: Any) -> Any:
        """The host takes the timesteps of a batch for those of frames, and fails."""
        return evaluate(lambda *call: run(*call[:3], sigma, call[4]), inner, x, conds, sigma[:1], *rest, **more)

    handler.evaluate_context_windows = batched
    texts = [[text[0] for text in task.texts], task.negative]
    if task.picture is not None:
        texts = [task.with_pictures(text, task.picture, task.empty.shape[2]) for text in texts]
    return ksampler(model, texts[0], texts[1], {"samples": task.empty}, task.seed, **settings)["samples"]


def chain(task: Task, prefix: int = 0, anchor: bool = False, match: float = 0.0, **settings: Any) -> Tensor:
    """Clip after clip. A new prompt takes over at the join that is nearest to the start of its transition.

    A clip starts on the last `prefix` latent frames, or with 0 on the last decoded frame, whose colours are matched at
    strength `match`. With `anchor`, the scene's first frame stands before those. A scene is a prompt's clips.
    """
    length, made = task.empty.shape[2], task.empty[:, :, :0]
    first, scene = None, 0
    while (done := made.shape[2]) < length:
        given = made[:, :, -prefix:] if prefix or not done else _last_frame(task.vae, made, first, match)
        if anchor and first is not None:
            given = torch.cat([first, given], 2)
        middle = done + (task.window - given.shape[2]) // 2
        index = min(length - 1, middle + TRANSITION // 4) * len(task.texts) // length
        clip = _clip(task, task.texts[index], given, task.seed * length + done, settings)
        made = torch.cat([made, clip[:, :, given.shape[2] :]], 2)
        if first is None or index != scene:
            first, scene = _last_frame(task.vae, made) if done else made[:, :, :1], index
    return made[:, :, :length]


def _clip(task: Task, text: Any, given: Tensor, seed: int, settings: dict[str, Any]) -> Tensor:
    """Image-to-video weights get the given frames as pictures. A noise mask keeps them too, unless there is only one."""
    texts, count = [text, task.negative], given.shape[2]
    latent = {"samples": torch.zeros_like(task.empty[:, :, : task.window])}
    if task.picture is not None:
        texts = [task.with_pictures(each, given if count else task.picture, task.window) for each in texts]
    if count > (task.picture is not None):
        latent["samples"][:, :, :count] = given
        is_new = (torch.arange(task.window) >= count).float()
        latent["noise_mask"] = is_new.view(1, 1, -1, 1, 1).expand(-1, -1, -1, *given.shape[3:])
    return ksampler(task.model, texts[0], texts[1], latent, seed, **settings)["samples"]


def _last_frame(vae: Any, made: Tensor, like: Tensor | None = None, match: float = 0.0) -> Tensor:
    """As a picture's latent. Matching gives each channel the mean and the spread of `like`."""
    if vae is None:
        return made[:, :, -1:]
    pictures = vae.decode(made[:, :, -2:])[:, -1]
    if match:
        (spread, mean), (wanted_spread, wanted_mean) = (
            torch.std_mean(each, (1, 2), keepdim=True) for each in (pictures, vae.decode(like)[:, 0])
        )
        pictures = pictures.lerp((pictures - mean) / spread * wanted_spread + wanted_mean, match).clamp(0, 1)
    return torch.cat([vae.encode(picture) for picture in pictures.split(1)])
