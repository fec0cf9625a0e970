"""A node pack for the tests: tiny random models of the host's own classes, in place of the loaders."""

import sys
from functools import cache
from pathlib import Path

import comfy.model_patcher
import comfy.sd
import torch
from comfy.ldm.lightricks.vae.causal_video_autoencoder import VideoVAE
from comfy.ldm.wan import vae, vae2_2

sys.path.append(str(Path(__file__).parents[3]))
from encoders import encoder  # noqa: E402
from tiny import CASES, randomise  # noqa: E402

SHAPE = {"dim_mult": [1, 2, 4, 4], "num_res_blocks": 2, "temperal_downsample": [False, True, True]}


def _vae(name):
    """Wan 2.2's and LTX's files have a fixed width, so a small network takes the place of Wan 2.1's."""
    found = comfy.sd.VAE(randomise(vae.WanVAE(dim=4, z_dim=16, **SHAPE)).state_dict())
    if name == "wan":
        return found
    if name == "wan_5b":
        network, time, space = vae2_2.WanVAE(dim=4, dec_dim=4, z_dim=48, **SHAPE), 4, 16
    else:
        small = {"encoder_base_channels": 4, "decoder_base_channels": 4}
        network, time, space = VideoVAE(config=VideoVAE.get_default_config(None, 0) | small), 8, 32
    found.first_stage_model, found.latent_channels = randomise(network), CASES[name].channels
    found.patcher = comfy.model_patcher.ModelPatcher(network, found.device, found.device)
    found.upscale_ratio = (lambda latents: time * (latents - 1) + 1, space, space)
    found.downscale_ratio = (lambda frames: (frames - 1) // time + 1, space, space)
    return found


@cache
@torch.no_grad()
def load(name):
    return CASES[name].model, encoder("t5_ltx" if name == "ltx" else "umt5"), _vae(name)


class StandIn:
    RETURN_TYPES, FUNCTION, CATEGORY = ("MODEL", "CLIP", "VAE"), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"name": (["wan", "wan_5b", "ltx"],)}}

    def run(self, name):
        return load(name)


NODE_CLASS_MAPPINGS = {"StandIn": StandIn}
