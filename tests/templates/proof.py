"""Runs an official template for three windows on the real server, and checks every window's model inputs."""

import json
import re
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from pathlib import Path

import comfy.cli_args

comfy.cli_args.args.cpu = True  # read when the host's model code is imported

import av  # noqa: E402
import graphs  # noqa: E402
import torch  # noqa: E402
from comfyui_tiara.tools import sandbox  # noqa: E402
from comfyui_tiara.tools.server import ON_CPU, Server  # noqa: E402
from continuing import Check, inputs_of  # noqa: E402
from editor import opened  # noqa: E402
from kinds import KINDS  # noqa: E402
from official import FOLDER  # noqa: E402
from PIL import Image  # noqa: E402

WINDOWS = 3
# These have no start picture, or one for every frame, so their kind's usual form does not apply.
POSED = {"video_hunyuan_video_1.5_720p_t2v", "video_capybara_v0_1_video_edit", "video_kandinsky5_t2v"}
FORMS = {
    "picture": "start picture", "replaced": "start picture", "still": "start picture", "clean": "clean frames",
    "latents": "clean latents", "reference": "reference block", "control": "control frames",
    "motion": "reference motion", "posed": "posed frames",
}  # fmt: skip


class Refused(Exception):
    """By one of our samplers, before it called the model."""


def _write_inputs(folder):
    """Ten seconds of picture and sound in which no two moments are alike."""
    generator = torch.Generator().manual_seed(0)
    frames = (
        (torch.rand(240, 4, 8, 3, generator=generator) * 255).byte().repeat_interleave(16, 1).repeat_interleave(16, 2)
    )
    Image.fromarray(frames[-1].numpy()).save(folder / "picture.png")
    with av.open(str(folder / "video.mp4"), "w") as container:
        video, audio = container.add_stream("h264", rate=24, width=128, height=64), container.add_stream("aac", 16000)
        for picture in frames.numpy():
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        sound = av.AudioFrame.from_ndarray(
            torch.randn(2, 160_000, generator=generator).mul(0.1).numpy(), "fltp", "stereo"
        )
        sound.sample_rate, sound.pts, sound.time_base = 16000, 0, Fraction(1, 16000)
        container.mux([*video.encode(None), *audio.encode(sound), *audio.encode(None)])


@contextmanager
def bench(folder):
    server = Server(folder, *ON_CPU, "--cache-none", packs=(sandbox.PACKS, Path(__file__).parent / "pack"))
    _write_inputs(folder / "input")
    with server, opened(server) as editor:
        yield editor


def usage():
    index = json.loads((FOLDER / "index.json").read_bytes())
    return {template["name"]: template.get("usage", 0) for group in index for template in group["templates"]}


def _run(server, graph, stages, name):
    """Each stage's records from before and after it, and the server's outputs."""
    outputs = server.run(graphs.with_records(graph, stages, name))
    paths = ([server.output / f"{name} {index}{end}.pt" for end in (" before", "")] for index in range(len(stages)))
    return [[torch.load(path) for path in pair] for pair in paths], outputs


def _run_ours(server, graph, stages, clip, total, stock_latent):
    """First as the manual says, with `length`. Where an error names a fix, the fix is tried."""
    kinds = {graph.type(key) for key in graph.upstream(graph.output)}
    is_whole, is_rescheduled = bool(kinds & {"LTXVAudioVAEEncode", "GenerateTracks"}), False
    while True:
        own = graphs.with_length(graph, total if is_whole else clip)
        own = graphs.with_window_sized_schedule(own, stock_latent()) if is_rescheduled else own
        try:
            return *_run(
                server, *graphs.with_ours(own, stages, *((0, clip) if is_whole else (total, 0))), "ours"
            ), is_whole
        except RuntimeError as error:
            if not re.match(r"TiARA_\w+Sampler: ", message := str(error)):
                raise
        empty = graphs.Graph({})
        latent = empty.add("EmptyLatentImage", width=16, height=16, batch_size=1)
        empty.add("PreviewAny", source=empty.add("Record", latent=latent, name="refused"))
        server.run(empty.nodes)
        assert not torch.load(server.output / "refused.pt")["runs"], f"the model ran before: {message}"
        if "length to 0" in message and not is_whole:
            is_whole = True
        elif "LTXVScheduler" in message and not is_rescheduled:
            is_rescheduled = True
        else:
            raise Refused(message.partition(": ")[2].strip())


def prove(editor, name):
    """The cells of the template's row. Raises Refused, or an AssertionError."""
    editor.load(FOLDER / f"{name}.json")
    return prove_graph(editor.server, editor.graph(), name)


def prove_graph(server, nodes, name):
    graph, stages, kind_name = graphs.with_stand_ins(nodes)
    kind = KINDS[kind_name]
    form = "posed" if name in POSED else kind.form
    latents = kind.window + (WINDOWS - 1) * (kind.window - (kind.overlap if form == kind.form else 3))
    clip, total = kind.frames(kind.window), kind.frames(latents)

    @cache
    def stock_run(frames):
        return _run(server, graphs.with_length(graph, frames), stages, "stock")[0]

    ours, outputs, is_whole = _run_ours(server, graph, stages, clip, total, lambda: stock_run(clip)[0][0]["tracks"][0])
    short, long = stock_run(clip), stock_run(total)

    moved = set()
    for index, (stage, (before, after)) in enumerate(zip(stages, ours, strict=True)):
        stock, whole, runs = short[index][1]["runs"], long[index][1]["runs"][0], after["runs"]
        assert len(runs) == WINDOWS * len(stage)
        axis = 2 if after["tracks"][0].ndim == 5 else 0
        assert after["tracks"][0].shape[axis] - before["tracks"][0].shape[axis] in (0, latents - kind.window)
        assert all(track.isfinite().all() for track in after["tracks"])
        lead = after["tracks"][0].shape[2] - latents if kind_name == "wan_vace" else 0
        fps = float(inputs_of(whole).get("frame_rate", 24))
        if index:  # its latent comes from our first stage, not from the stock one
            whole = whole | dict(zip(("latent", "sound latent"), before["tracks"], strict=False))
        check = Check(kind, form, kind.case.model, runs[:: len(stage)], *after["tracks"], lead=lead, fps=fps)
        if not (index and (moved or form == "posed")):  # otherwise its input is another already
            moved |= check.first_window(runs[: len(stage)], stock, whole)
        for window in range(WINDOWS):
            check.slices(window, stock[0], whole)
        for window in range(1, WINDOWS):
            check.past(window)

    if graph.type(graph.output) == "SaveVideo":
        with av.open(str(server.video({graph.output: outputs[graph.output]}))) as saved:
            assert saved.streams.video[0].frames == total
            assert saved.streams.audio or len(ours[-1][1]["tracks"]) == 1
    return FORMS[form], "stock node" if is_whole else "sampler", "the long graph's" if moved else "the clip's"
