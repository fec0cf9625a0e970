"""A node pack for the tests: a tiny random Wan, of the host's own classes, in place of the loaders."""

import sys
from functools import cache
from pathlib import Path

import comfy.sd
import torch
from comfy.ldm.wan.vae import WanVAE

sys.path.append(str(Path(__file__).parents[3]))
from encoders import encoder  # noqa: E402
from tiny import CASES, randomise  # noqa: E402

SHAPE = {"dim_mult": [1, 2, 4, 4], "num_res_blocks": 2, "temperal_downsample": [False, True, True]}


@cache
@torch.no_grad()
def load():
    vae = comfy.sd.VAE(randomise(WanVAE(dim=4, z_dim=16, **SHAPE)).state_dict())
    return CASES["wan"].model, encoder("umt5"), vae


class StandIn:
    RETURN_TYPES, FUNCTION, CATEGORY = ("MODEL", "CLIP", "VAE"), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        return load()


NODE_CLASS_MAPPINGS = {"StandIn": StandIn}
