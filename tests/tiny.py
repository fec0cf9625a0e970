"""Tiny instances of the host's own model classes, with random weights."""

import importlib
import sys
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import comfy.model_management
import comfy.model_patcher
import comfy.nested_tensor
import comfy.supported_models as supported
import pytest
import torch
from comfyui_tiara.tools import sandbox

FRAMES, SPOTS, TOKENS = 6, 12, 5
CPU, DEVICE = torch.device("cpu"), comfy.model_management.get_torch_device()


def randomise(module, seed=1):
    """Host layers start uninitialised."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in module.state_dict().items():
        if weight.is_floating_point() and not any(
            part in name for part in ("model_sampling", "pos_encoder", ".pos_embedder.")
        ):
            noise = torch.randn(weight.shape, generator=generator)
            is_gain = name.endswith(("weight", "scale", "gamma")) and weight.shape[:1] == (weight.numel(),)
            weight.copy_(
                1 + 0.1 * noise if is_gain else noise * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
            )
    return module


@dataclass(frozen=True, eq=False)
class Case:
    kind: type
    config: dict
    channels: int = 16
    size: tuple = (8, 6)
    text: int = 16
    extras: dict = field(default_factory=dict)  # conditioning that all prompts share
    pooled: int = 0
    mask: bool = False
    before: int | None = 0  # tokens before the video in self-attention; None if the video is last
    joint: bool = False
    around_text: tuple = (0, 0)  # other tokens before the video, on either side of the text
    stride: int = 4  # video frames per latent frame
    audio: tuple | None = None
    guides: int = 0
    group: int = 1  # latent frames per token

    @property
    def axis(self):
        return 0 if self.stride == 1 else 2

    def build(self, dtype=torch.float32):
        config = self.kind({**self.kind.unet_config, **self.config})
        config.unet_config.update(self.config)
        config.set_inference_dtype(dtype, None)
        model = comfy.model_patcher.ModelPatcher(randomise(config.get_model({}, device=CPU)), DEVICE, CPU)
        return animated(model) if self.kind in (supported.SD15, supported.SDXL) else model

    model = property(cache(build))

    def latent(self, frames=FRAMES, batch=1):
        shape = (frames, self.channels) if self.axis == 0 else (batch, self.channels, frames + self.guides)
        video = torch.randn(*shape, *self.size)
        return comfy.nested_tensor.NestedTensor([video, torch.randn(batch, *self.audio)]) if self.audio else video

    def prompt(self, seed, tokens=TOKENS):
        generator = torch.Generator().manual_seed(seed)
        extras = dict(self.extras)
        if self.pooled:
            extras["pooled_output"] = torch.randn(1, self.pooled, generator=generator)
        if self.mask:
            extras["attention_mask"] = (torch.arange(tokens) < tokens - 1)[None].long()
        return [[torch.randn(1, tokens, self.text, generator=generator), extras]]


def animated(model):
    """Adds small motion modules through AnimateDiff-Evolved's own nodes."""
    folder = sandbox.comfyui() / "custom_nodes" / "ComfyUI-AnimateDiff-Evolved"
    if not folder.exists():
        pytest.skip("ComfyUI-AnimateDiff-Evolved is not installed in COMFYUI_PATH")
    if str(folder.parent) not in sys.path:
        sys.path.append(str(folder.parent))
    modules, injection, nodes = (
        importlib.import_module(f"{folder.name}.animatediff.{name}")
        for name in ("motion_module_ad", "model_injection", "nodes_gen2")
    )
    kind = "SDXL" if isinstance(model.model.model_config, supported.SDXL) else "SD1.5"
    info = modules.AnimateDiffInfo(kind, modules.AnimateDiffFormat.ANIMATEDIFF, modules.AnimateDiffVersion.V3, "tiny")
    block = "transformer_blocks.0.attention_blocks.1"
    motion = modules.AnimateDiffModel({f"x.{block}.pos_encoder.pe": torch.zeros(1, 32, 1)}, info)
    motion.down_blocks, motion.up_blocks = (
        torch.nn.ModuleList(
            modules.MotionModule(32, temporal_pe_max_len=32, block_type=side, block_idx=index) for index in range(2)
        )
        for side in (modules.BlockType.DOWN, modules.BlockType.UP)
    )
    patcher = injection.create_MotionModelPatcher(randomise(motion), CPU, CPU)
    (group,) = nodes.ApplyAnimateDiffModelBasicNode().apply_motion_model(patcher)
    return nodes.UseEvolvedSamplingNode().use_evolved_sampling(model, "use existing", group)[0]


def _random(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(9))


def _vision(tokens, width):
    return SimpleNamespace(
        penultimate_hidden_states=_random(1, tokens, width), last_hidden_state=_random(1, tokens, width)
    )


WAN = {"dim": 24, "ffn_dim": 32, "num_heads": 2, "num_layers": 4, "text_dim": 16, "in_dim": 16, "out_dim": 16}
PICTURE = _random(1, 16, 1, 8, 6)
LTX = {
    "num_layers": 2,
    "num_attention_heads": 2,
    "attention_head_dim": 12,
    "cross_attention_dim": 24,
    "caption_channels": 16,
}
LTX_SHAPE = {"channels": 128, "size": (3, 4), "stride": 8}
LTX2 = LTX | {
    "audio_num_attention_heads": 2, "audio_attention_head_dim": 8, "audio_cross_attention_dim": 16, "rope_type": "split",
    "connector_attention_head_dim": 8, "connector_num_attention_heads": 2, "connector_num_layers": 1, "use_middle_indices_grid": True,
}  # fmt: skip
GUIDE = {
    "keyframe_idxs": torch.ones(1, 3, SPOTS, 2),
    "concat_mask": torch.cat([torch.ones(1, 1, FRAMES, 3, 4), torch.zeros(1, 1, 1, 3, 4)], 2),
    "guide_attention_entries": [
        {"pre_filter_count": SPOTS, "strength": 0.5, "pixel_mask": None, "latent_shape": [1, 3, 4]}
    ],
}
HUNYUAN = {
    "in_channels": 16, "out_channels": 16, "vec_in_dim": 8, "context_in_dim": 16, "hidden_size": 24, "mlp_ratio": 2.0,
    "num_heads": 2, "depth": 2, "depth_single_blocks": 2, "axes_dim": [4, 4, 4], "theta": 256, "patch_size": [1, 2, 2],
    "qkv_bias": True, "guidance_embed": True, "byt5": False, "meanflow": False, "use_cond_type_embedding": False,
    "vision_in_dim": None, "meanflow_sum": False,
}  # fmt: skip
HUNYUAN_15 = HUNYUAN | {
    "in_channels": 65, "out_channels": 32, "vec_in_dim": None, "depth_single_blocks": 0, "patch_size": [1, 1, 1],
    "guidance_embed": False, "byt5": True, "use_cond_type_embedding": True, "vision_in_dim": 8,
}  # fmt: skip
COG = {
    "num_attention_heads": 2,
    "attention_head_dim": 16,
    "time_embed_dim": 16,
    "text_embed_dim": 16,
    "num_layers": 2,
    "use_rotary_positional_embeddings": True,
}
UNET = {
    "image_size": 32, "in_channels": 4, "out_channels": 4, "model_channels": 32, "num_res_blocks": [2, 2], "channel_mult": [1, 1],
    "transformer_depth": [1, 1, 0, 0], "transformer_depth_output": [1, 1, 1, 0, 0, 0], "transformer_depth_middle": 1,
    "use_spatial_transformer": True, "legacy": False, "context_dim": 16, "num_heads": 2, "num_head_channels": -1,
}  # fmt: skip
UNET_SHAPE = {"channels": 4, "size": (4, 4), "stride": 1}
COSMOS = {
    "max_img_h": 16, "max_img_w": 16, "max_frames": 32, "in_channels": 16, "out_channels": 16, "patch_spatial": 2,
    "patch_temporal": 1, "model_channels": 48, "num_blocks": 2, "num_heads": 2, "crossattn_emb_channels": 16,
    "pos_emb_cls": "rope3d", "use_adaln_lora": True, "adaln_lora_dim": 8,
}  # fmt: skip

# fmt: off
CASES = {
    "wan": Case(supported.WAN21_T2V, WAN),
    "wan_i2v": Case(supported.WAN21_I2V, WAN | {"in_dim": 36}, extras={"clip_vision_output": _vision(3, 1280)}),
    "wan_5b": Case(supported.WAN22_T2V, WAN | {"in_dim": 48, "out_dim": 48}, channels=48),
    "wan_camera": Case(supported.WAN22_Camera, WAN | {"in_dim": 36}),
    "wan_reference": Case(supported.WAN21_T2V, WAN | {"in_dim_ref_conv": 16}, extras={"reference_latents": [PICTURE]}, before=SPOTS),
    "wan_phantom": Case(supported.WAN21_T2V, WAN, extras={"time_dim_concat": PICTURE}),
    "wan_in_context": Case(supported.WAN21_T2V, WAN, extras={"context_latents": [PICTURE[..., :4]]}),
    "wan_vace": Case(supported.WAN21_Vace, WAN | {"vace_layers": 2, "vace_in_dim": 96}),
    "wan_animate": Case(supported.WAN22_Animate, WAN | {"in_dim": 36}, extras={"clip_vision_output": _vision(3, 1280)}),
    "wan_s2v": Case(supported.WAN22_S2V, WAN | {"audio_inject_layers": [0]}, extras={"reference_latents": [PICTURE]}),
    "wan_humo": Case(supported.WAN21_HuMo, WAN, extras={"reference_latents": [PICTURE]}),
    "wan_scail": Case(supported.WAN21_SCAIL, WAN | {"in_dim": 20}, extras={"reference_latents": [PICTURE]}, before=SPOTS),
    "ltx": Case(supported.LTXV, LTX, mask=True, **LTX_SHAPE),
    "ltx_guided": Case(supported.LTXV, LTX, mask=True, extras=GUIDE, guides=1, **LTX_SHAPE),
    "ltx2": Case(supported.LTXAV, LTX2, extras={"unprocessed_ltxav_embeds": True}, **LTX_SHAPE),
    "ltx2_audio": Case(supported.LTXAV, LTX2, text=32, audio=(8, 40, 16), **LTX_SHAPE),
    "hunyuan": Case(supported.HunyuanVideo, HUNYUAN, pooled=8, before=None, joint=True),
    "hunyuan_reference": Case(supported.HunyuanVideo, HUNYUAN, pooled=8, extras={"ref_latent": PICTURE}, around_text=(0, SPOTS), before=None, joint=True),
    "hunyuan_15": Case(supported.HunyuanVideo15, HUNYUAN_15, 32, (3, 4), pooled=8, around_text=(5, 0), before=None, joint=True,
                       extras={"clip_vision_output": _vision(3, 8), "conditioning_byt5small": _random(1, 2, 1472)}),
    "cogvideox": Case(supported.CogVideoX_T2V, COG, before=None, joint=True),
    "cogvideox_15": Case(supported.CogVideoX_T2V, COG | {"patch_size_t": 2}, before=None, joint=True, group=2),
    "minimax": Case(supported.MiniMaxH3, {"hidden_size": 24, "num_layers": 2, "token_refiner_num_layers": 1, "num_attention_heads": 2, "attention_head_dim": 16, "ffn_hidden_size": 32,
                                          "text_dim": 16, "time_embed_hidden_size": 16, "time_embed_dim": 16, "rope_inv_freq_len": 2}, 24, around_text=(0, 8), before=None, joint=True, audio=(32, 2, 4)),
    "svd": Case(supported.SVD_img2vid, UNET | {"in_channels": 8, "num_classes": "sequential", "video_kernel_size": [3, 1, 1], "extra_ff_mix_layer": True,
                                             "use_spatial_context": True, "merge_strategy": "learned_with_images", "merge_factor": 0.0}, **UNET_SHAPE),
    "animatediff_sd15": Case(supported.SD15, UNET, **UNET_SHAPE),
    "animatediff_sdxl": Case(supported.SDXL, UNET | {"num_classes": "sequential", "adm_in_channels": 8 + 1536}, pooled=8, **UNET_SHAPE),
    "mochi": Case(supported.GenmoMochi, {"depth": 2, "num_heads": 2, "hidden_size_x": 24, "mlp_ratio_x": 512, "hidden_size_y": 16, "out_bias": True, "in_channels": 12, "learn_sigma": False, "qk_norm": True, "use_t5": True,
                                         "t5_feat_dim": 16, "patch_size": 2, "t5_token_length": TOKENS, "posenc_preserve_area": True, "timestep_scale": 1000.0}, 12, mask=True, stride=6),
    "cosmos": Case(supported.CosmosT2V, COSMOS | {"block_x_format": "THWBD", "extra_per_block_abs_pos_emb": True, "extra_per_block_abs_pos_emb_type": "learnable"}, stride=8),
    "cosmos_predict2": Case(supported.CosmosT2IPredict2, COSMOS),
    "kandinsky": Case(supported.Kandinsky5, {"in_text_dim": 16, "in_text_dim2": 8, "time_dim": 16, "model_dim": 24, "ff_dim": 32, "num_visual_blocks": 2, "axes_dims": (4, 4, 4)}, pooled=8),
}
# fmt: on
