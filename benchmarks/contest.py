"""Who runs against whom in the ground-truth benchmark, and what the paper claims."""

from dataclasses import replace
from itertools import product
from typing import Any

from .methods import Method
from .trials import Trial

TEN, FORTY = 293, 1161  # times the trained length, in frames
TUNING = range(1000, 1006)  # stories; those reported count from 0
TARGETS = ("lost subject", "colour drift", "jerk", "disobeyed")

TRUTH = Method("truth")
QUEUE = Method("queue", {"steps": 20, "cfg": 2.0})
HISTORY = Method("history", {"steps": 12, "cfg": 2.0})
DEFAULT_GRAPH = QUEUE.with_tiara().with_blend()


def _grid(sampler_kind: str, **choices: tuple[Any, ...]) -> list[Method]:
    return [Method(sampler_kind, dict(zip(choices, values, strict=True))) for values in product(*choices.values())]


_STOCK = {"cfg": (2.0, 3.0), "sampler": ("euler", "euler_ancestral")}
# Each peer may spend up to about twice the default graph's evaluations.
CANDIDATES = {
    "one long KSampler run": _grid("long", steps=(40,), **_STOCK),
    "context windows": [
        *_grid("windows", steps=(16,), overlap=(12,), schedule=("standard_uniform",), **_STOCK),
        *_grid("windows", steps=(12,), overlap=(20,), schedule=("standard_uniform", "standard_static"), **_STOCK),
    ],
    "chained clips": [
        *_grid("chained", steps=(20,), overlap=(20,), **_STOCK),
        *_grid("chained", steps=(14,), overlap=(24,), **_STOCK),
    ],
    "plain FIFO": _grid("queue", preset=("fifo",), steps=(16, 28), cfg=(2.0, 3.0), eta=(0.0, 1.0)),
}
# What `quality tune` finds.
_ANCESTRAL = {"sampler": "euler_ancestral"}
PEERS = {
    "one long KSampler run": Method("long", {"steps": 40, "cfg": 3.0} | _ANCESTRAL),
    "context windows": Method(
        "windows", {"steps": 16, "overlap": 12, "schedule": "standard_uniform", "cfg": 3.0} | _ANCESTRAL
    ),
    "chained clips": Method("chained", {"steps": 14, "overlap": 24, "cfg": 2.0} | _ANCESTRAL),
    "plain FIFO": Method("queue", {"preset": "fifo", "steps": 28, "cfg": 3.0, "eta": 1.0}),
}


def tuning(peer: str) -> list[Trial]:
    return [Trial(method, "shared", TEN, TUNING, seeds=4) for method in CANDIDATES[peer]]


def _trials(methods: dict[str, Method], weights: str, frames: int, stories: int, seeds: int) -> dict[str, Trial]:
    named = {"ground truth": TRUTH} | methods
    return {name: Trial(method, weights, frames, range(stories), seeds) for name, method in named.items()}


_OURS = {"Queue": QUEUE, "Queue + both": DEFAULT_GRAPH}
HEADLINE = _trials(
    PEERS | _OURS | {"Queue + both, eta 1": DEFAULT_GRAPH.but(eta=1.0)}, "shared", TEN, stories=24, seeds=4
)


# The longest videos take most of the time, so only the strongest peers make them.
AT_FORTY = _trials(
    {name: HEADLINE[name].method for name in ("chained clips", "plain FIFO", "Queue + both")}, "shared", FORTY, 6, 4
)
PER_FRAME = _trials({"Queue + both": DEFAULT_GRAPH, "History": HISTORY}, "per_frame", TEN, 6, 4)
PER_FRAME["History, on the shared weights"] = replace(PER_FRAME["History"], weights="shared")

_FEW = {"steps": 4, "cfg": 1.0}
PICTURE = _trials(
    {
        "context windows, first frame kept": Method(
            "windows", _FEW | {"overlap": 12, "schedule": "standard_uniform", "retain": True}
        ),
        "chain from the last frame": Method("last frame", _FEW),
        "ours": Method("queue", _FEW).with_blend(),
        "ours, with no VAE": Method("queue", _FEW | {"vae": False}).with_blend(),
    },
    "image_to_video_4_steps",
    TEN,
    stories=24,
    seeds=4,
)
PICTURE["ours, without the LoRA"] = replace(PICTURE["ours"], weights="image_to_video")

_BLENDS = {
    "components aligned after encoding (`repeat`)": ("interpolate", "repeat"),
    "what is read is mixed (`none`, and paragraphs)": ("interpolate", "none"),
    "aligned on shared words": ("interpolate", "by shared words"),
    "tokens mixed by position": ("interpolate", "by position"),
    "the paper's padding, steps and layers": ("promptblend", "repeat_in_text"),
    "no blend": ("switch", "none"),
}
BLENDS = {  # tuning stories of three prompts
    title: {
        name: Trial(method.with_blend(*blend), weights, 149, range(1001, 1037, 3), seeds)
        for name, blend in _BLENDS.items()
    }
    for title, method, weights, seeds in (
        ("From a picture, 4 steps", Method("queue", _FEW), "image_to_video_4_steps", 8),
        ("From text, 20 steps", QUEUE, "shared", 4),
    )
}

IDEAS = {
    name: Trial(method, stories=range(1001, 1025, 2))  # tuning stories that name no colour
    for name, method in {
        "the default graph": DEFAULT_GRAPH,
        "fresh noise in the first half of the steps": DEFAULT_GRAPH.but(ancestral_share=0.5),
        "fresh noise in every step (`eta` 1)": DEFAULT_GRAPH.but(eta=1.0),
        "`eta` 1 and `history_scale` 2": DEFAULT_GRAPH.but(eta=1.0, history_scale=2.0),
        "five latent frames of context, 12 steps": DEFAULT_GRAPH.but(context=20, steps=12),
        "TiARA in the first half of sampling only": DEFAULT_GRAPH.with_tiara(end_percent=0.5),
        "4 steps": DEFAULT_GRAPH.but(steps=4),
        "4 steps at cfg 1": DEFAULT_GRAPH.but(steps=4, cfg=1.0),
        "the `miga` preset": DEFAULT_GRAPH.but(preset="miga"),
    }.items()
}

_ROLLOUT = HISTORY.but(steps=8)
GUIDANCE = {
    name: Trial(method, "per_frame")
    for name, method in {
        "fractional, 1.5 (the default)": _ROLLOUT,
        "no guidance": _ROLLOUT.but(history_scale=1.0),
        "vanilla, 1.5": _ROLLOUT.but(scheme="vanilla"),
        "fractional, 3": _ROLLOUT.but(history_scale=3.0),
    }.items()
}

# The paper's ablations run on FIFO, and so do these.
_FIFO = Method("queue", {"preset": "fifo", "steps": 16, "cfg": 2.0})
_BLENDED = _FIFO.with_blend("promptblend", "repeat_in_text")
ALPHAS = (0, 1, 2, 4, 6, 8)
_ABLATED = {
    "FIFO": _FIFO,
    "aligned": _FIFO.with_blend("switch", "repeat_in_text"),
    "direct blend": _FIFO.with_blend("interpolate", "by position"),
    "the paper's blend": _FIFO.with_blend("promptblend", "by position"),
    "aligned, direct blend": _FIFO.with_blend("interpolate", "repeat_in_text"),
    "PromptBlend, blank padding": _FIFO.with_blend("promptblend", "commas_in_text"),
    "PromptBlend": _BLENDED,
    "+ TiARA": _BLENDED.with_tiara(),
    "+ TiARA, low band 0.5": _BLENDED.with_tiara(low_band=0.5),
    "+ TiARA, low band 0.7": _BLENDED.with_tiara(low_band=0.7),
    "+ TiARA, constant": _BLENDED.with_tiara(constant=True),
    "+ TiARA, diagonal only": _BLENDED.with_tiara(corner_strength=0.0),
} | {f"+ TiARA, alpha {alpha}": _BLENDED.with_tiara(alpha=float(alpha)) for alpha in ALPHAS if alpha != 4}
ABLATIONS = {name: replace(Trial(method), papers=True) for name, method in _ABLATED.items()}

# (where, the claim, the row that should be better, the row that should be worse)
CLAIMS = [
    ("Table 3", "alignment helps by itself", "aligned", "FIFO"),
    ("Table 3", "blending helps", "the paper's blend", "FIFO"),
    ("Table 3", "alignment helps the blend", "PromptBlend", "the paper's blend"),
    ("Table 3", "its blend beats a direct one", "PromptBlend", "aligned, direct blend"),
    ("Table 3", "TiARA helps on top", "+ TiARA", "PromptBlend"),
    ("Table 4", "a higher low band is steadier", "+ TiARA, low band 0.7", "+ TiARA"),
    ("Table 4", "no frequency analysis is steadiest", "+ TiARA, constant", "+ TiARA"),
    ("Table 5", "the corners help", "+ TiARA, alpha 0", "PromptBlend"),
    ("Table 5", "the diagonal beats the corners", "+ TiARA, diagonal only", "+ TiARA, alpha 0"),
    ("Table 5", "both beat the diagonal", "+ TiARA", "+ TiARA, diagonal only"),
    ("Table 6", "repeating beats blank padding", "PromptBlend", "PromptBlend, blank padding"),
    ("Figure 6", "alpha 4 beats 1", "+ TiARA", "+ TiARA, alpha 1"),
    ("Figure 6", "alpha 4 beats 8", "+ TiARA", "+ TiARA, alpha 8"),
]
