"""Edits a template, in API format, so that it runs here: small sizes, and stand-ins for its weights and files."""

import json
from copy import deepcopy

from kinds import kind_of

WIDTH, HEIGHT = 128, 64
OURS = ("TiARA_LongSampler", "TiARA_QueueSampler")
SAMPLERS = ("KSampler", "KSamplerAdvanced", "SamplerCustom", "SamplerCustomAdvanced", *OURS)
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
FILES = {"LoadImage": "image", "LoadVideo": "file", "LoadAudio": "audio"}
SIZES = {"width": WIDTH, "height": HEIGHT, "largest_size": WIDTH, "longer_size": WIDTH, "shorter_size": HEIGHT}
SETTINGS = {
    "SaveVideo": {"format": "auto", "codec": "auto"},  # these two hold values of newer hosts
    "CreateVideo": {"bit_depth": 8},
    # Twice the size, so that scaling leaves no faint fringe, which a later window would get as plain grey
    "ImagePadForOutpaint": {"left": WIDTH // 2, "right": WIDTH // 2, "top": HEIGHT // 2, "bottom": HEIGHT // 2},
    "WanCameraEmbedding": {"camera_pose": "Pan Left"},  # a still camera would show nothing
    "WanTrackToVideo": {"tracks": json.dumps([[{"x": x, "y": 30} for x in range(121)]])},  # inside the small picture
    "GenerateTracks": {"num_tracks": 1},  # where tracks meet, chance decides
}
ALL_FRAMES = 4096  # the most that Image From Batch takes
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
        videos = [key for key in videos if self.type(key) in OURS] or videos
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


def with_stand_ins(nodes, video="video.mp4"):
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
            node["inputs"] = {
                FILES[name]: {"LoadImage": "picture.png", "LoadVideo": video, "LoadAudio": "video.mp4"}[name]
            }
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
    video = next(([key, 0] for key in graph.of("CreateVideo", "TiARA_DecodeLong") if shows_first_clip(key)), None)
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
        if kind in OURS or (kind == "ImageFromBatch" and graph[key]["length"] == ALL_FRAMES):
            continue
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


def with_windows(graph, stages, clip, total):
    """Only the numbers that Make long leaves to the user: the end of the script, and the length of a window."""
    first = stages[0][0]
    graph = with_length(graph, clip) if graph[first]["length"] else deepcopy(graph)
    for (key,) in stages:
        if graph[key]["window"] or (key == first and not graph[key]["length"]):
            graph[key]["window"] = clip
    for key in () if graph[first]["length"] else graph.of("LTXVScheduler"):
        graph[graph.upstream(key, ("latent", "samples"))[-1]]["length"] = clip
    for key in graph.of("TiARA_Story", "StringConcatenate"):
        graph[key].update(
            {
                name: text.replace("0s-15s:", f"0f-{total - 1}f:")
                for name, text in graph[key].items()
                if isinstance(text, str)
            }
        )
    if graph[first]["length"] and not graph.of("TiARA_Story"):
        graph[first]["length"] = total
    return graph


def with_records(graph, stages, name):
    """What to send to the server. Each stage's input and result are written under `name`."""
    graph = deepcopy(graph)
    for key in graph.of(*OURS):
        graph[key]["resume"] = False  # on stand-ins, two templates can be the same graph
    for index, stage in enumerate(stages):
        before = graph.add("Record", latent=graph[stage[0]]["latent_image"], name=f"{name} {index} before")
        graph[stage[0]]["latent_image"] = before
        after = graph.add("Record", latent=[stage[-1], 0], name=f"{name} {index}")
        graph.rewire([stage[-1], 0], after)
        graph.rewire([stage[-1], 1], after)
    return {key: graph.nodes[key] for key in graph.upstream(graph.output)}
