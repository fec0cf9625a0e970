"""Edits an official template, in API format: small sizes, stand-ins for its weights, and our samplers in its own's place."""

import json
from copy import deepcopy

from kinds import kind_of

WIDTH, HEIGHT = 128, 64
SAMPLERS = ("KSampler", "KSamplerAdvanced", "SamplerCustom", "SamplerCustomAdvanced")
DIFFUSION_LOADERS = ("UNETLoader", "CheckpointLoaderSimple", "ImageOnlyCheckpointLoader")
LOADERS = (
    *DIFFUSION_LOADERS, "VAELoader", "CLIPLoader", "DualCLIPLoader", "LTXAVTextEncoderLoader", "LTXVAudioVAELoader",
    "CLIPVisionLoader", "AudioEncoderLoader", "LatentUpscaleModelLoader", "ModelPatchLoader",
)  # fmt: skip
# Nodes with weights that hand on one of their inputs instead, for each output
PASSED_ON = {
    "LoraLoader": ["model", "clip"], "LoraLoaderModelOnly": ["model"], "TextGenerateLTX2Prompt": ["prompt"],
    "MoGeInference": ["image"], "MoGeRender": ["moge_geometry"], "SAM3_VideoTrack": ["images"],
    "SCAIL2ColoredMask": ["driving_track_data", "ref_track_data"],
}  # fmt: skip
FILES = {"LoadImage": ("image", "picture.png"), "LoadVideo": ("file", "video.mp4"), "LoadAudio": ("audio", "video.mp4")}
SIZES = {"width": WIDTH, "height": HEIGHT, "largest_size": WIDTH, "longer_size": WIDTH, "shorter_size": HEIGHT}
SETTINGS = {
    "SaveVideo": {"format": "auto", "codec": "auto"},  # these two hold values of newer hosts
    "CreateVideo": {"bit_depth": 8},
    "ImagePadForOutpaint": dict.fromkeys(["left", "top", "right", "bottom"], 16),
    "WanCameraEmbedding": {"camera_pose": "Pan Left"},  # a still camera would show nothing
    "WanTrackToVideo": {"tracks": json.dumps([[{"x": x, "y": 30} for x in range(121)]])},  # inside the small picture
    "GenerateTracks": {"num_tracks": 1},  # where tracks meet, chance decides
}
LENGTHS = ("length", "frames_number", "video_frames", "num_frames")


def is_link(value):
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


class Graph:
    def __init__(self, nodes):
        self.nodes = deepcopy(nodes)

    def of(self, *kinds):
        return [key for key, node in self.nodes.items() if node.get("class_type") in kinds]

    def __getitem__(self, key):
        return self.nodes[key]["inputs"]

    def type(self, key):
        return self.nodes[key].get("class_type")

    def add(self, kind, /, **inputs):
        key = f"added {len(self.nodes)}"
        assert key not in self.nodes
        self.nodes[key] = {"class_type": kind, "inputs": inputs}
        return [key, 0]

    def rewire(self, old, new):
        for key, node in self.nodes.items():
            if not (is_link(new) and key == new[0]):
                node["inputs"] = {name: new if value == old else value for name, value in node["inputs"].items()}

    def upstream(self, key, only=None):
        """The node and all that feed it, nearest first; through any input, or those whose names hold one of `only`."""
        found = [key]
        for each in found:
            links = [value for name, value in self[each].items() if not only or any(part in name for part in only)]
            found += [link[0] for link in links if is_link(link) and link[0] not in found]
        return list(dict.fromkeys(found))

    def kind(self, sampler):
        """Of the sampler's model. None for an image model."""
        feeding = self.upstream(sampler, ("model", "guider", "on_true", "on_false"))
        return kind_of(next(iter(self[next(key for key in feeding if self.type(key) in DIFFUSION_LOADERS)].values())))

    def stages(self):
        """The samplers of the first clip, in order. Wan 2.2's pair of experts is one stage."""
        videos = [key for key in self.of(*SAMPLERS) if self.kind(key)]
        first, *later = sorted(videos, key=lambda key: len(set(self.upstream(key)) & set(videos)))
        stages = [[first]]
        for key in later:
            source = self[key]["latent_image"][0]
            is_refining = (
                self.type(source) == "LTXVConcatAVLatent"
                or self.type(self[key].get("noise", [key])[0]) == "VOIDWarpedNoiseSource"
            )
            if source == stages[-1][-1]:
                stages[-1].append(key)
            elif is_refining and stages[-1][-1] in self.upstream(key):
                stages.append([key])
        return stages


def with_stand_ins(nodes):
    """Returns the graph, its stages and its kind. It ends in a saved video, with any sound."""
    graph = Graph(nodes)
    stages = graph.stages()
    kind = graph.kind(stages[0][0])
    for key in graph.of(*SAMPLERS):
        if not graph.kind(key):  # it makes a picture or a depth map
            decode = next(each for each in graph.of("VAEDecode") if graph[each]["samples"][0] == key)
            pixels = graph[graph[key]["latent_image"][0]].get("pixels")
            graph.rewire([decode, 0], pixels or graph.add("LoadImage", image=""))
    for key, node in list(graph.nodes.items()):
        name = node.get("class_type")
        for slot, source in enumerate(PASSED_ON.get(name, ())):
            graph.rewire([key, slot], graph[key][source])
        if name in FILES:
            node["inputs"] = dict([FILES[name]])
        elif name in LOADERS:
            file = str(next(iter(node["inputs"].values())))
            node.update(class_type="StandInLoader", inputs={"loader": name, "kind": kind, "file": file})
        elif name == "SAM3_Detect":
            node.update(class_type="ImageToMask", inputs={"image": node["inputs"]["image"], "channel": "red"})
        elif name == "VOIDWarpedNoise":
            node.update(class_type="StandInWarpedNoise", inputs={"video": node["inputs"]["video"]})
        node["inputs"] |= SETTINGS.get(name, {})
        node["inputs"] |= {own: size for own in node["inputs"] for part, size in SIZES.items() if own.endswith(part)}
    graph.output = _saver(graph, stages)
    return graph, stages, kind


def _saver(graph, stages):
    """The template's own, unless it saves more clips than the first."""
    own, last = {key for stage in stages for key in stage}, stages[-1][-1]

    def shows_first_clip(key):
        return last in graph.upstream(key) and set(graph.upstream(key)) & set(graph.of(*SAMPLERS)) <= own

    if saver := next(filter(shows_first_clip, graph.of("SaveVideo", "SaveAnimatedWEBP")), None):
        return saver
    video = next(([key, 0] for key in graph.of("CreateVideo") if shows_first_clip(key)), None)
    if not video:
        vae = graph[graph.of("VAEDecode")[0]]["vae"]
        video = graph.add("CreateVideo", images=graph.add("VAEDecode", samples=[last, 0], vae=vae), fps=16)
    return graph.add("SaveVideo", video=video, filename_prefix="clip", format="auto", codec="auto")[0]


def with_length(graph, frames):
    """As a user would set it, on the node that makes the latent and on all that takes its length from the same place."""
    graph = deepcopy(graph)
    number = graph.add("PrimitiveInt", value=frames)
    for key in graph.upstream(graph.output):
        kind = graph.type(key)
        for name in set(LENGTHS) & graph[key].keys():
            value = graph[key][name]
            if is_link(value) and kind != "ImageFromBatch":
                graph.rewire(value, number)
            elif value != 1:
                graph[key][name] = frames
        if kind in ("TrimAudioDuration", "Video Slice"):
            graph[key]["duration"] = frames / 24
    for key in graph.of("RepeatImageBatch"):
        if number[0] not in graph.upstream(key, ("amount", "values")):
            graph[key]["amount"] = frames
    return graph


def with_window_sized_schedule(graph, stock_latent):
    """As the sampler's error says to, with a latent of the size that the stock graph has."""
    graph, (latents, height, width) = deepcopy(graph), stock_latent.shape[2:]
    empty = graph.add(
        "EmptyLTXVLatentVideo", width=32 * width, height=32 * height, length=8 * latents - 7, batch_size=1
    )
    for key in graph.of("LTXVScheduler"):
        graph[key]["latent"] = empty
    return graph


def with_ours(graph, stages, length, window):
    """The Queue Sampler for a KSampler, and the Long Sampler for the others. Returns the stages too."""
    graph = deepcopy(graph)
    vae = graph[graph.of("VAEDecode", "VAEDecodeTiled")[-1]]["vae"]
    for index, (first, *second) in enumerate(stages):
        kind, old = graph.type(first), graph[first]
        # A second stage gets a long latent, and learns the window from it.
        is_own = index == 0 or graph.type(old["latent_image"][0]) != "LTXVConcatAVLatent"
        new = {"latent_image": old["latent_image"], "vae": vae, "length": length * is_own, "window": window * is_own}
        if kind == "KSampler":
            kept = ("model", "positive", "negative", "seed", "steps", "cfg", "scheduler", "denoise")
            solver = graph.add("KSamplerSelect", sampler_name=old["sampler_name"])
            new |= {name: old[name] for name in kept} | {"preset": "default", "sampler": solver}
        elif kind == "SamplerCustomAdvanced":
            new |= {name: old[name] for name in ("noise", "guider", "sampler", "sigmas")}
        else:
            new |= _custom_inputs(graph, old, graph[second[0]] if second else None)
        ours = graph.add("TiARA_QueueSampler" if kind == "KSampler" else "TiARA_LongSampler", resume=False, **new)
        for slot in (0, 1):
            graph.rewire([[first, *second][-1], slot], ours)
        stages = [*stages[:index], [ours[0]], *stages[index + 1 :]]
    return graph, stages


def _custom_inputs(graph, high, low):
    def guider(inputs):
        return graph.add("CFGGuider", **{name: inputs[name] for name in ("model", "positive", "negative", "cfg")})

    found = {"noise": graph.add("RandomNoise", noise_seed=high["noise_seed"]), "guider": guider(high)}
    if "sigmas" in high:
        found |= {"sampler": high["sampler"], "sigmas": high["sigmas"]}
        return found | ({"low_noise_guider": guider(low), "low_noise_sigmas": low["sigmas"]} if low else {})
    sigmas = graph.add(
        "BasicScheduler", model=high["model"], scheduler=high["scheduler"], steps=high["steps"], denoise=1
    )
    split = graph.add("SplitSigmas", sigmas=sigmas, step=high["end_at_step"])
    solver = graph.add("KSamplerSelect", sampler_name=high["sampler_name"])
    return found | {
        "sampler": solver,
        "sigmas": split,
        "low_noise_guider": guider(low),
        "low_noise_sigmas": [split[0], 1],
    }


def with_records(graph, stages, name):
    """What to send to the server. Each stage's input and result are written under `name`."""
    graph = deepcopy(graph)
    for index, stage in enumerate(stages):
        before = graph.add("Record", latent=graph[stage[0]]["latent_image"], name=f"{name} {index} before")
        graph[stage[0]]["latent_image"] = before
        after = graph.add("Record", latent=[stage[-1], 0], name=f"{name} {index}")
        graph.rewire([stage[-1], 0], after)
        graph.rewire([stage[-1], 1], after)
    return {key: graph.nodes[key] for key in graph.upstream(graph.output)}
