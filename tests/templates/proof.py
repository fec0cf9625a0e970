"""Uses Make long on an official template, runs it for three windows on the real server, and checks every window's model inputs."""

import json
import re
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import comfy.cli_args

comfy.cli_args.args.cpu = True  # read when the host's model code is imported

import av  # noqa: E402
import graphs  # noqa: E402
import torch  # noqa: E402
from comfyui_tiara.tools import sandbox  # noqa: E402
from comfyui_tiara.tools.server import ON_CPU, Server  # noqa: E402
from continuing import Check, inputs_of  # noqa: E402
from kinds import KINDS  # noqa: E402
from making_long import make_long, open_official  # noqa: E402
from official import FOLDER  # noqa: E402
from PIL import Image  # noqa: E402

WINDOWS = 3
PLAIN = "A fox walks through the snow."
VIDEO_FRAMES = 400
# These have no start picture, or one for every frame, so their kind's usual form does not apply.
POSED = {"video_hunyuan_video_1.5_720p_t2v", "video_capybara_v0_1_video_edit", "video_kandinsky5_t2v"}
FORMS = {
    "picture": "start picture", "replaced": "start picture", "still": "start picture", "clean": "clean frames",
    "latents": "clean latents", "reference": "reference block", "control": "control frames",
    "motion": "reference motion", "posed": "posed frames",
}  # fmt: skip


def write_video(path, frames):
    """Picture and sound in which no two moments are alike. Returns its last frame."""
    generator = torch.Generator().manual_seed(0)
    pictures = (torch.rand(frames, 4, 8, 3, generator=generator) * 255).byte()
    pictures = pictures.repeat_interleave(16, 1).repeat_interleave(16, 2).numpy()
    with av.open(str(path), "w") as container:
        video, audio = container.add_stream("h264", rate=24, width=128, height=64), container.add_stream("aac", 16000)
        for picture in pictures:
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        noise = torch.randn(2, frames * 16000 // 24, generator=generator).mul(0.1)
        sound = av.AudioFrame.from_ndarray(noise.numpy(), "fltp", "stereo")
        sound.sample_rate, sound.pts, sound.time_base = 16000, 0, Fraction(1, 16000)
        container.mux([*video.encode(None), *audio.encode(sound), *audio.encode(None)])
    return pictures[-1]


def serving(folder):
    server = Server(folder, *ON_CPU, "--cache-none", packs=(sandbox.PACKS, Path(__file__).parent / "pack"))
    server.input = folder / "input"
    Image.fromarray(write_video(server.input / "video.mp4", VIDEO_FRAMES)).save(server.input / "picture.png")
    return server


def usage():
    index = json.loads((FOLDER / "index.json").read_bytes())
    return {template["name"]: template.get("usage", 0) for group in index for template in group["templates"]}


def _run(server, graph, stages, name):
    """Each stage's records from before and after it, and the server's outputs."""
    outputs = server.run(graphs.with_records(graph, stages, name))
    paths = ([server.output / f"{name} {index}{end}.pt" for end in (" before", "")] for index in range(len(stages)))
    return [[torch.load(path) for path in pair] for pair in paths], outputs


def saved(server, graph, outputs):
    """The saved video's number of frames, and whether it has sound."""
    with av.open(str(server.video({graph.output: outputs[graph.output]}))) as video:
        return video.streams.video[0].frames, bool(video.streams.audio)


def prove(editor, name):
    """The cells of the template's row. Raises Refused, or an AssertionError."""
    open_official(editor, name)
    stock = editor.graph()
    make_long(editor)
    return prove_graphs(editor.server, stock, editor.graph(), name)


def _words(text):
    return re.findall(r"[^\W\d]{2,}", text)


def _with_plain_prompt(stock, made):
    """Dialogue and timed scenes are meant to differ from window to window, so both graphs get a prompt with neither.

    Before that, Story must hold the words of the stock graph's prompt.
    """
    stock, made = deepcopy(stock), deepcopy(made)
    for story in (node["inputs"] for node in made.values() if node.get("class_type") == "TiARA_Story"):
        if isinstance(story["script"], str):
            typed = [
                (node["inputs"], name)
                for node in stock.values()
                for name, value in node["inputs"].items()
                if isinstance(value, str) and _words(value) == _words(story["script"])
            ]
            assert typed, "the script is not the graph's prompt"
            for inputs, name in typed:
                inputs[name] = PLAIN
            story["script"] = f"0s-15s: {PLAIN}"
    return stock, made


def prove_graphs(server, stock_nodes, made_nodes, name):
    stock_nodes, made_nodes = _with_plain_prompt(stock_nodes, made_nodes)
    kind_name = graphs.with_stand_ins(stock_nodes)[2]
    kind = KINDS[kind_name]
    form = "posed" if name in POSED else kind.form
    latents = kind.window + (WINDOWS - 1) * (kind.window - (kind.overlap if form == kind.form else 3))
    clip, total = kind.frames(kind.window), kind.frames(latents)
    if not (video := server.input / f"{total}.mp4").exists():
        write_video(video, total)
    graph, stages, _ = graphs.with_stand_ins(stock_nodes, video.name)
    made, own_stages, _ = graphs.with_stand_ins(made_nodes, video.name)
    is_whole = not made[own_stages[0][0]]["length"]

    ours, outputs = _run(server, graphs.with_windows(made, own_stages, clip, total), own_stages, "ours")
    short, _ = _run(server, graphs.with_length(graph, clip), stages, "stock")
    long, stock_outputs = _run(server, graphs.with_length(graph, total), stages, "stock")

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

    if made.type(made.output) == "SaveVideo":
        frames, has_sound = saved(server, made, outputs)
        assert (frames, has_sound) == saved(server, graph, stock_outputs)
        assert frames >= total and (has_sound or len(ours[-1][1]["tracks"]) == 1)
    return FORMS[form], "stock node" if is_whole else "sampler", "the long graph's" if moved else "the clip's"
