"""Who runs against whom in the ground-truth benchmark, and what the papers claim."""

from dataclasses import dataclass
from typing import Any

from .methods import Method
from .trials import Trial

FIVE, TEN, FORTY = 149, 293, 1161  # times the trained length, in frames
TUNING = range(1001, 1013, 2)  # stories; those reported count from 0
TARGETS = ("lost subject", "colour drift", "jerk", "disobeyed")
TRUTH = Method("truth")
OURS = "ours"

_ANCESTRAL = {"sampler": "euler_ancestral"}
# A peer's settings, and the changes to them that `quality tune` tries.
_KINDS: dict[str, tuple[str, dict[str, Any], list[dict[str, Any]]]] = {
    "context windows": ("windows", {"overlap": 12}, [{"schedule": "standard_static"}]),
    "chain from the last frame": ("chain", {}, [{"match": 1.0}]),
    "masked prefix": ("chain", {"prefix": 2}, [{"prefix": 3}, {"prefix": 4}]),
    "fixed anchor": ("chain", {"prefix": 2, "anchor": True}, [{"prefix": 1}, {"prefix": 3}]),
}


@dataclass(frozen=True)
class Setting:
    title: str
    weights: str
    steps: int
    cfg: float
    stories: tuple[int, int]  # at 10 and at 40 times the trained length
    tuned: dict[str, dict[str, Any]]  # what `quality tune` finds for each peer

    @property
    def ours(self) -> Method:
        """Story and the Queue Sampler, at their defaults."""
        return Method("queue", {"steps": self.steps, "cfg": self.cfg}).with_blend()

    def candidates(self, peer: str) -> list[Method]:
        """Each with both solvers."""
        sampler, usual, changes = _KINDS[peer]
        base = Method(sampler, {"steps": self.steps, "cfg": self.cfg} | usual)
        return [base.but(**change | solver) for change in ({}, *changes) for solver in ({}, _ANCESTRAL)]

    @property
    def peers(self) -> dict[str, Method]:
        return {peer: self.candidates(peer)[0].but(**self.tuned.get(peer, {})) for peer in _KINDS}

    @property
    def methods(self) -> dict[str, Method]:
        return self.peers | {"ours, memory off": self.ours.but(memory="off"), OURS: self.ours}

    def table(self, frames: int) -> dict[str, Trial]:
        methods, stories = {"ground truth": TRUTH} | self.methods, range(self.stories[frames == FORTY])
        if frames == FORTY:  # these take most of the time, so the weakest peer makes none
            del methods["context windows"]
        return {name: Trial(method, self.weights, frames, stories) for name, method in methods.items()}

    def tuning(self, method: Method) -> Trial:
        return Trial(method, self.weights, FIVE, TUNING)


SETTINGS = {
    "picture": Setting("From a picture, 4 steps at cfg 1", "image_to_video_4_steps", 4, 1.0, (36, 12), {
        "context windows": _ANCESTRAL,
        "chain from the last frame": {"match": 1.0} | _ANCESTRAL,
        "fixed anchor": _ANCESTRAL,
    }),
    "clean": Setting("Clean-frame weights, 8 steps at cfg 2", "per_frame", 8, 2.0, (24, 12), {
        "context windows": {"schedule": "standard_static"},
        "chain from the last frame": {"match": 1.0} | _ANCESTRAL,
        "masked prefix": {"prefix": 4},
        "fixed anchor": {"prefix": 3},
    }),
    "text": Setting("From text, 20 steps at cfg 2", "shared", 20, 2.0, (18, 6), {
        "context windows": _ANCESTRAL,
        "chain from the last frame": _ANCESTRAL,
        "masked prefix": {"prefix": 3} | _ANCESTRAL,
        "fixed anchor": {"prefix": 1} | _ANCESTRAL,
    }),
}  # fmt: skip


def _ablation(weights: str, stories: range, methods: dict[str, Method]) -> dict[str, Trial]:
    return {name: Trial(method, weights, FIVE, stories, seeds=1) for name, method in methods.items()}


# The first row of each is what the others are compared with.
_TEXT = SETTINGS["text"].ours.but(steps=12)
_PICTURE = SETTINGS["picture"].ours
_HISTORY = Method("history", {"steps": 8, "cfg": 2.0, "history_scale": 1.0}).with_blend()
_STORIES = range(2001, 2049, 2)  # these name no colour
ABLATIONS = {
    "TiARA, from text": _ablation("shared", _STORIES, {
        "none": _TEXT,
        "TiARA": _TEXT.with_tiara(),
        "alpha 1": _TEXT.with_tiara(alpha=1.0),
        "alpha 8": _TEXT.with_tiara(alpha=8.0),
        "corners only": _TEXT.with_tiara(alpha=0.0),
        "diagonal only": _TEXT.with_tiara(corner_strength=0.0),
        "no frequency analysis": _TEXT.with_tiara(constant=True),
        "first half of the steps": _TEXT.with_tiara(end_percent=0.5),
    }),
    "TiARA, from a picture": _ablation("image_to_video_4_steps", _STORIES, {"none": _PICTURE, "TiARA": _PICTURE.with_tiara()}),
    "PromptBlend, from a picture": _ablation("image_to_video_4_steps", range(2003, 2147, 6), {  # three prompts each
        "Story's blend": _PICTURE,
        "no blend": _PICTURE.with_blend("switch", "none"),
        "what is read is mixed, as for paragraphs": _PICTURE.with_blend("interpolate", "none"),
        "tokens mixed by position": _PICTURE.with_blend("interpolate", "by position"),
        "the paper's padding": _PICTURE.with_blend("interpolate", "repeat_in_text"),
        "the paper's padding, steps and layers": _PICTURE.with_blend("promptblend", "repeat_in_text"),
        "the same with blank padding": _PICTURE.with_blend("promptblend", "commas_in_text"),
    }),
    "History Guidance": _ablation("per_frame", _STORIES, {
        "none": _HISTORY,
        "vanilla, 1.5": _HISTORY.but(scheme="vanilla", history_scale=1.5),
        "fractional, 1.5": _HISTORY.but(history_scale=1.5),
        "fractional, 3": _HISTORY.but(history_scale=3.0),
    }),
    "Queue Sampler, from text": _ablation("shared", _STORIES, {
        "default": _TEXT,
        "eta 1": _TEXT.but(eta=1.0),
        "cfg 5": _TEXT.but(cfg=5.0),
        "fifo": _TEXT.but(preset="fifo"),
        "miga": _TEXT.but(preset="miga"),
    }),
}  # fmt: skip
