"""The bundled demo model as an ordinary MODEL, CLIP and VAE."""

from copy import deepcopy
from typing import Any

import comfy.latent_formats
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models_base
import torch
from comfy.model_patcher import ModelPatcher
from safetensors.torch import load_file
from torch import Tensor

from ...demo import WEIGHTS, codec, text
from ..models.family import TRAINED_FRAMES
from ..report import notify

SHIFT = 3.0
FRAMES = 29


class _Words:
    """The part of a Hugging Face tokenizer that the host calls."""

    @classmethod
    def from_pretrained(cls, _: Any) -> "_Words":
        return cls()

    def __call__(self, string: str) -> dict[str, list[int]]:
        return {"input_ids": text.tokenize(string)[0]}

    def get_vocab(self) -> dict[str, int]:
        return text.IDS


class _Tokenizer(comfy.sd1_clip.SDTokenizer):
    def __init__(self, embedding_directory: Any = None, tokenizer_data: Any = None) -> None:
        super().__init__(
            "", max_length=10**8, embedding_size=text.WIDTH, embedding_key="demo", tokenizer_class=_Words,
            has_start_token=False, has_end_token=False, pad_to_max_length=False, min_length=text.MIN_TOKENS,
            pad_token=text.PAD,
        )  # fmt: skip

    def tokenize_with_weights(self, string: str, return_word_ids: bool = False, **kwargs: Any) -> dict[str, Any]:
        plain = " ".join(piece for piece, _ in comfy.sd1_clip.token_weights(string, 1.0))
        if unknown := text.tokenize(plain)[1]:
            vocabulary = f"The demo model knows only: {' '.join(text.VOCABULARY)}."
            notify([*(f'Unknown word: "{word}".' for word in dict.fromkeys(unknown[:20])), vocabulary])
        return {"demo": super().tokenize_with_weights(string, return_word_ids, **kwargs)}


class _Table(torch.nn.Module):
    """Stands where the host expects a transformer, and passes the word vectors through."""

    num_layers = 1

    def __init__(self, config: Any, dtype: Any, device: Any, operations: Any) -> None:
        super().__init__()
        self.words = operations.Embedding(text.WIDTH, text.WIDTH, dtype=dtype, device=device)
        self.words.weight = torch.nn.Parameter(text.embeddings().to(device, dtype))

    def get_input_embeddings(self) -> Any:
        return self.words

    def forward(self, *_: Any, embeds: Tensor, **__: Any) -> tuple[Tensor, Tensor]:
        return embeds, embeds


class _Encoder(comfy.sd1_clip.SD1ClipModel):
    def __init__(self, device: Any, dtype: Any, model_options: dict[str, Any]) -> None:
        super().__init__(
            device, dtype, model_options, name="demo", clip_model=comfy.sd1_clip.SDClipModel,
            textmodel_json_config={}, model_class=_Table, special_tokens={"pad": text.PAD},
        )  # fmt: skip


class _Autoencoder(codec.Codec):
    """The sampler undoes Wan's latent statistics, so the codec applies them again."""

    latent_format = comfy.latent_formats.Wan21()

    def encode(self, video: Tensor) -> Tensor:
        whole_blocks = video[:, :, : (video.shape[2] - 1) // codec.TIME * codec.TIME + 1]
        return self.latent_format.process_out(super().encode(whole_blocks))

    def decode(self, latent: Tensor) -> Tensor:
        return super().decode(self.latent_format.process_in(latent))


class _PerFrame(comfy.model_base.WAN22):
    """Labels the frames that a mask keeps as clean, as Wan 5B does, at the demo's own frame rate."""


def _vae() -> comfy.sd.VAE:
    # The host has no way to register an architecture, so an empty VAE is filled in; it logs that it is empty.
    vae = comfy.sd.VAE(sd={})
    vae.first_stage_model = _Autoencoder().requires_grad_(False)
    vae.first_stage_model.load_state_dict(load_file(WEIGHTS / "codec.safetensors"))
    vae.latent_dim, vae.latent_channels = 3, codec.CHANNELS
    vae.upscale_ratio = (lambda latents: max(0, 4 * latents - 3), codec.SPACE, codec.SPACE)
    vae.downscale_ratio = (lambda frames: (frames + 3) // 4, codec.SPACE, codec.SPACE)
    vae.upscale_index_formula = vae.downscale_index_formula = (codec.TIME, codec.SPACE, codec.SPACE)
    vae.device, vae.output_device = comfy.model_management.vae_device(), comfy.model_management.intermediate_device()
    vae.vae_dtype, vae.disable_offload = torch.float32, True
    vae.patcher = comfy.model_patcher.ModelPatcher(
        vae.first_stage_model, vae.device, comfy.model_management.vae_offload_device()
    )
    return vae


def load(weights: str = "shared") -> tuple[ModelPatcher, comfy.sd.CLIP, comfy.sd.VAE]:
    name = weights.removesuffix("_4_steps")
    model, vae = comfy.sd.load_diffusion_model(str(WEIGHTS / f"{name}.safetensors"), {"dtype": torch.float32}), _vae()
    if name == "per_frame":
        model.model.__class__ = _PerFrame
    space, factors = model.model.latent_format, vae.first_stage_model.colour_factors()
    space.latent_rgb_factors, space.latent_rgb_factors_bias = (each.tolist() for each in factors)
    if name != weights:
        model = comfy.sd.load_lora_for_models(model, None, load_file(WEIGHTS / "four_steps.lora.safetensors"), 1, 0)[0]
    sampling = deepcopy(model.get_model_object("model_sampling"))
    sampling.set_parameters(shift=SHIFT)
    model.add_object_patch("model_sampling", sampling)
    model.set_attachments(TRAINED_FRAMES, FRAMES)
    return model, comfy.sd.CLIP(comfy.supported_models_base.ClipTarget(_Tokenizer, _Encoder)), vae
