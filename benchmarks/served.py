"""Times every node through the server, on a small and a large input, beside the nearest stock nodes."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..tools.client import Graph
from ..tools.server import ON_CPU, Server
from .timing import heading, row

ROUNDS = 2
OUTPUTS = ("SaveVideo", "TiARA_Measure", "TiARA_AttentionInspector")  # other nodes run only if something shows them
MODEL, CLIP, VAE = (["demo", slot] for slot in range(3))


def n(kind: str, /, **inputs: Any) -> dict[str, Any]:
    return {"class_type": kind, "inputs": inputs}


def link(name: str) -> list[Any]:
    return [name, 0]


def cases(prompts: int, frames: int, side: int) -> Iterator[tuple[str, Graph, Graph, Graph | None]]:
    """(name, what is computed beforehand, ours, the stock nodes). The last node of each part is its result."""
    texts = [
        f"a red ball moves left on grass at {('noon', 'night')[i % 2]}{' sharp' * (i % 7)}" for i in range(prompts)
    ]
    script = "\n".join(f"{i * 40}f: {text}" for i, text in enumerate(texts))
    split = {"split": n("TiARA_PromptSplit", script=script, fps=16)}
    align = {"align": n("TiARA_PromptAlign", clip=CLIP, script=link("split"), padding="repeat")}
    blend = {"blend": n("TiARA_PromptBlend", prompts=link("align"), start_percent=0, end_percent=1, from_layer=-1)}
    demo = {"demo": n("TiARA_DemoModel")}
    base = demo | {
        "text": n("CLIPTextEncode", clip=CLIP, text=texts[0]),
        "negative": n("CLIPTextEncode", clip=CLIP, text=""),
        "empty": n("EmptyHunyuanLatentVideo", width=64, height=64, length=frames, batch_size=1),
    }
    yield "Demo Model", {}, demo, None
    yield "Prompt Split", {}, split, None
    yield "Prompt Organize, no model", {}, {"it": n("TiARA_PromptOrganize", script=script, language_model="")}, None
    yield "Prompt Align", demo | split, align, None
    yield "Story", demo, {"it": n("TiARA_Story", model=MODEL, clip=CLIP, script=script, fps=0)}, None
    chain: Graph = {}
    for i in range(min(prompts, 100)):
        before = {"prompts": link(f"key {i - 1}")} if i else {}
        chain[f"key {i}"] = n("TiARA_PromptKeyframe", conditioning=link("text"), seconds=2 * i, fps=16, **before)
    yield f"Prompt Keyframe, {len(chain)} in a chain", base, chain, None

    def sampler(kind: str, model: Any = MODEL, positive: str = "text", **more: Any) -> Graph:
        inputs = {"positive": link(positive), "negative": link("negative"), "latent_image": link("empty")}
        return {"sampled": n(kind, model=model, seed=0, steps=8, cfg=2, **inputs, **more)}

    def ksampler(model: Any, positive: str = "text") -> Graph:
        return sampler("KSampler", model, positive, sampler_name="euler", scheduler="simple", denoise=1)

    def patched(kind: str, model: Any = MODEL, **inputs: Any) -> Graph:
        return {"patch": n(kind, model=model, **inputs)} | ksampler(link("patch"))

    windows = {
        "windows": n(
            "WanContextWindowsManual", model=MODEL, context_length=29, context_overlap=12, context_stride=1,
            context_schedule="standard_static", closed_loop=False, fuse_method="pyramid", freenoise=True,
            retain_first_frame=False, split_conds_to_windows=False,
        )
    }  # fmt: skip
    base |= windows
    stock = ksampler(link("windows"))
    yield "Prompt Blend, sampled", base | split | align, blend | ksampler(link("windows"), "blend"), stock
    yield (
        "TiARA Attention, sampled",
        base,
        patched("TiARA_Attention", link("windows"), alpha=4, corner_strength=4),
        stock,
    )
    yield "Window Fusion, sampled", base, patched("TiARA_WindowFusion", window=29, stride=8), stock
    yield (
        "Randomized Blending, sampled",
        base,
        patched("TiARA_RandomizedBlending", window=29, overlap=12, seed=0),
        stock,
    )
    queue = sampler("TiARA_QueueSampler", window=29, preset="default", resume=False)
    yield "Queue Sampler", base, queue, stock
    parts = {
        "noise": n("RandomNoise", noise_seed=0),
        "guider": n("CFGGuider", model=MODEL, positive=link("text"), negative=link("negative"), cfg=2),
        "sampler": n("KSamplerSelect", sampler_name="euler"),
        "sigmas": n("BasicScheduler", model=MODEL, scheduler="simple", steps=8, denoise=1),
    }
    wired = {name: link(name) for name in parts}
    long_sampler = n("TiARA_LongSampler", **wired, latent_image=link("empty"), resume=False)
    yield "Long Sampler", base | parts, {"sampled": long_sampler}, stock
    history = sampler("TiARA_HistorySampler", window=29, scheme="fractional", history_scale=1.5, resume=False)
    yield "History Sampler", base, history, stock
    inspector = n("TiARA_AttentionInspector", model=MODEL, positive=link("text"), latent=link("sampled"), window=frames)
    yield "Attention Inspector", base | queue, {"it": inspector}, None

    scaled = n("LatentUpscaleBy", samples=link("sampled"), upscale_method="nearest-exact", scale_by=side / 64)
    base |= queue | {"latent": scaled}
    save = {"save": n("SaveVideo", video=link("video"), filename_prefix="timed", format="auto", codec="auto")}
    long = {"video": n("TiARA_DecodeLong", samples=link("latent"), vae=VAE, fps=16)}
    whole = {
        "images": n("VAEDecode", samples=link("latent"), vae=VAE),
        "video": n("CreateVideo", images=link("images"), fps=16),
    }
    yield "Decode Long, saved", base, long | save, whole | save
    yield "Measure", base | long, {"it": n("TiARA_Measure", video=link("video"))}, None


def seconds(server: Server, before: Graph, timed: Graph) -> float:
    """By the server's own clock, with `before` in its cache."""

    def run(graph: Graph) -> float:
        results = [name for name in [*before, *list(graph)[-1:]] if graph[name]["class_type"] not in OUTPUTS]
        sinks = {f"show {name}": n("PreviewAny", source=link(name)) for name in results}
        job = server.queue(graph | sinks | {"idle": n("PreviewAny", source="")})
        server.wait(job)
        stamps = [detail["timestamp"] for _, detail in server.request(f"/history/{job}")[job]["status"]["messages"]]
        return (stamps[-1] - stamps[0]) / 1000

    return min((run(before), run(before | timed))[1] for _ in range(ROUNDS))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), *ON_CPU, "--cache-classic") as server:
        loading = re.search(r"([0-9.]+) seconds: .*comfyui_tiara", server.log.read_text())
        print(f"ComfyUI's log gives {loading and loading[1]} s for loading the pack.")
        for prompts, frames, side in ((2, 61, 64), (500, 641, 256)):
            heading(f"{prompts} prompts, {frames} frames, decoded at {side} x {side}", "s", "Stock, s", "Ratio")
            for name, before, ours, stock in cases(prompts, frames, side):
                own, theirs = seconds(server, before, ours), stock and seconds(server, before, stock)
                row(name, own, *((theirs, f"{own / theirs:.2f}") if theirs else ("", "")))


if __name__ == "__main__":
    main()
