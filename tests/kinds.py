"""The kinds of model that ComfyUI's official video templates load: a tiny instance of each, and how it should continue."""

import re
from dataclasses import dataclass, replace

import comfy.supported_models as supported
import vaes
from tiny import CASES, COG, HUNYUAN, LTX2, WAN, Case


@dataclass(frozen=True)
class Kind:
    files: str  # a pattern for the names of its weights
    case: Case
    form: str
    overlap: int  # latent frames, in a window of `window`
    window: int = 9
    geometry: tuple = (16, 8, 4)  # of its VAE: channels, and the strides in space and time

    @property
    def vae(self):
        return vaes.video(*self.geometry)

    def frames(self, latents):
        stride = self.geometry[2]
        return (latents - 2) // 5 * 17 + 5 if stride == 17 else (latents - 1) * stride + 1

    def start(self, window):
        return window * (self.window - self.overlap)


def _wan(kind, in_dim=16, **config):
    return Case(kind, WAN | {"in_dim": in_dim} | config)


def _wan_5b(in_dim, **config):
    return Case(supported.WAN22_T2V, WAN | {"in_dim": in_dim, "out_dim": 48} | config, 48)


def _bare(name):
    return replace(CASES[name], extras={})


_5B, _LTX = {"geometry": (48, 16, 4)}, {"geometry": (128, 32, 8)}
# The first pattern that fits counts.
KINDS = {
    "minimax": Kind("minimax_h3", CASES["minimax"], "reference", 7, 22, (24, 16, 17)),
    "ltx2": Kind("ltx-2", Case(supported.LTXAV, LTX2, 128, text=32), "latents", 3, **_LTX),
    "ltx": Kind("ltx-video", CASES["ltx"], "latents", 3, **_LTX),
    "wan_5b_control": Kind("fun_control_5B", _wan_5b(148, in_dim_ref_conv=48), "picture", 1, **_5B),
    "wan_5b_inpaint": Kind("fun_inpaint_5B", _wan_5b(100), "picture", 1, **_5B),
    "wan_5b": Kind("ti2v_5B", CASES["wan_5b"], "clean", 2, **_5B),
    "wan22_control": Kind("2.2_fun_control", _wan(supported.WAN21_T2V, 52, in_dim_ref_conv=16), "picture", 1),
    "wan21_control": Kind("2.1_fun_control", _wan(supported.WAN21_FunControl2V, 48), "picture", 1),
    "wan22_camera": Kind("2.2_fun_camera", CASES["wan_camera"], "picture", 1),
    "wan21_camera": Kind("2.1_fun_camera", _wan(supported.WAN21_Camera, 32), "picture", 1),
    "wan22_i2v": Kind("2.2_i2v|2.2_fun_inpaint", _wan(supported.WAN21_T2V, 36), "picture", 1),
    "wan21_i2v": Kind("(?i)wan2.?1.(i2v|flf2v|fun_inp|wanmove)", _bare("wan_i2v"), "picture", 1),
    "wan_vace": Kind("vace", CASES["wan_vace"], "control", 2),
    "wan_s2v": Kind("s2v", _wan(supported.WAN22_S2V, audio_inject_layers=[0]), "motion", 0),
    "wan_humo": Kind("humo", _wan(supported.WAN21_HuMo, 36), "posed", 3),
    "wan_scail2": Kind("SCAIL_2", _wan(supported.WAN21_SCAIL2, 20), "clean", 2),
    "wan_dancer": Kind("dancer", _wan(supported.WAN22_WanDancer, 36), "", 1),
    "wan_causal": Kind("causal_forcing", _wan(supported.WAN21_CausalAR_T2V), "", 1),
    "wan_animate": Kind("animate", _bare("wan_animate"), "picture", 2),
    "wan": Kind("wan2.._(t2v|bernini)", CASES["wan"], "posed", 3),
    "hunyuan_15": Kind("hunyuanvideo1.5|capybara", _bare("hunyuan_15"), "picture", 1, geometry=(32, 16, 4)),
    "hunyuan": Kind("hunyuan_video", CASES["hunyuan"], "posed", 3),
    "hunyuan_v1": Kind("$^", Case(supported.HunyuanVideoI2V, HUNYUAN | {"in_channels": 33}, pooled=8), "picture", 1),
    "kandinsky": Kind("kandinsky", CASES["kandinsky"], "replaced", 1),
    "void": Kind(
        "void_pass", Case(supported.CogVideoX_Inpaint, COG | {"in_channels": 48, "patch_size_t": 2}), "posed", 4, 10
    ),
    "svd": Kind("svd", CASES["svd"], "still", 1, 6, (4, 8, 1)),
}


def kind_of(file):
    return next((name for name, kind in KINDS.items() if re.search(kind.files, file)), None)
