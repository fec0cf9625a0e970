"""A node pack for the templates' test: stand-ins for all that loads weights, and a node that writes down what they saw."""

import re
import sys
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import comfy.model_patcher
import folder_paths
import torch
from comfy.ldm.wan.model_multitalk import MultiTalkAudioProjModel

sys.path.append(str(Path(__file__).parents[3]))
import vaes  # noqa: E402
from kinds import KINDS  # noqa: E402
from recording import recorded  # noqa: E402
from tiny import CPU, randomise  # noqa: E402

RUNS = []


def _random(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


class TextEncoder:
    """A token for each word, and an encoding that depends on all of them."""

    def __init__(self, case):
        self.case = case

    def tokenize(self, text, **options):
        return {"words": [[(zlib.crc32(word.encode()), 1.0, 1) for word in re.findall(r"\w+", text)]]}

    def encode_from_tokens_scheduled(self, tokens):
        return self.case.prompt(zlib.crc32(str(tokens).encode()))


class Vision:
    def encode_image(self, image, crop=True):
        states = {"penultimate_hidden_states": 1280, "last_hidden_state": 8}
        outputs = {name: _random(1, 1, 3, width) * image[0].mean() for name, width in states.items()}
        return SimpleNamespace(image_embeds=_random(2, 1, 16), **outputs)


class Hearing:
    def __init__(self, layers, width):
        self.layers, self.width = layers, width

    def encode_audio(self, waveform, rate):
        count = waveform.shape[-1] * 50 // rate
        layers = [_random(layer, count, self.width)[None] for layer in range(self.layers)]
        return {"encoded_audio_all_layers": layers, "audio_samples": count * 320}


class Upsampler(torch.nn.Upsample):
    def get_dtype(self):
        return torch.float32


@cache
@torch.no_grad()
def _model(kind, file):
    model = KINDS[kind].case.build()
    randomise(model.model, zlib.crc32(file.encode()))
    model.set_attachments("lora_metadata", {"reference_downscale_factor": "2"})  # as LTX's control LoRAs say
    return recorded(model, RUNS)


def _outputs(loader, name, file):
    kind = KINDS[name]
    if loader in ("UNETLoader", "CheckpointLoaderSimple"):
        return _model(name, file), TextEncoder(kind.case), kind.vae
    if loader == "ImageOnlyCheckpointLoader":
        return _model(name, file), Vision(), kind.vae
    if loader == "VAELoader":
        return [vaes.minimax_sound() if "audio" in file else kind.vae]
    if loader == "AudioEncoderLoader":
        return [Hearing(*{"wan_humo": (33, 1280), "wan_s2v": (25, 1024)}.get(name, (13, 768)))]
    if loader == "ModelPatchLoader":
        projection = MultiTalkAudioProjModel(seq_len_vf=8, intermediate_dim=8, out_dim=8, operations=torch.nn)
        return [SimpleNamespace(model=SimpleNamespace(audio_proj=projection))]
    if loader == "LatentUpscaleModelLoader":
        return [comfy.model_patcher.ModelPatcher(Upsampler(scale_factor=(1, 2, 2)), CPU, CPU)]
    others = {"LTXVAudioVAELoader": vaes.ltx_sound, "CLIPVisionLoader": Vision}
    return [others[loader]() if loader in others else TextEncoder(kind.case)]


class _Node:
    FUNCTION, CATEGORY = "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {name: (kind, {}) for name, kind in cls.inputs.items()}}


class Loader(_Node):
    RETURN_TYPES, inputs = ("*",) * 3, dict.fromkeys(["loader", "kind", "file"], "STRING")

    def run(self, loader, kind, file):
        return (*_outputs(loader, kind, file), None, None)[:3]


class WarpedNoise(_Node):
    """In the place of VOID's, which needs an optical flow model. Like it, it makes noise of one fixed length."""

    RETURN_TYPES, inputs = ("LATENT",), {"video": "IMAGE"}

    def run(self, video):
        frames = [
            _random(index, 1, 16, video.shape[1] // 8, video.shape[2] // 8) for index in range((len(video) + 3) // 4)
        ]
        return ({"samples": torch.stack(frames, 2)},)


class Record(_Node):
    RETURN_TYPES, inputs = ("LATENT",), {"latent": "LATENT", "name": "STRING"}

    def run(self, latent, name):
        samples = latent["samples"]
        record = {"runs": RUNS.copy(), "tracks": list(samples.unbind()) if samples.is_nested else [samples]}
        torch.save(record, Path(folder_paths.get_output_directory(), f"{name}.pt"))
        RUNS.clear()
        return (latent,)


NODE_CLASS_MAPPINGS = {"StandInLoader": Loader, "StandInWarpedNoise": WarpedNoise, "Record": Record}
