"""Small VAEs with each family's geometry. All but `video` are the host's own classes, with random weights."""

import json
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import comfy.model_patcher
import comfy.sd
import torch
from comfy.ldm.cogvideo.vae import AutoencoderKLCogVideoX
from comfy.ldm.lightricks.vae.audio_vae import AudioVAE
from comfy.ldm.lightricks.vae.causal_audio_autoencoder import CausalAudioAutoencoder
from comfy.ldm.lightricks.vae.causal_video_autoencoder import VideoVAE
from comfy.ldm.minimax.audio_vae import MiniMaxH3AudioVAE
from comfy.ldm.minimax.vae import MiniMaxH3VideoVAE, ViT3DDecoder
from comfy.ldm.models.autoencoder import AutoencoderKL, AutoencodingEngine
from comfy.ldm.wan import vae2_2
from comfy.ldm.wan.vae import WanVAE
from comfy.taesd.taehv import TAEHV
from tiny import CPU, randomise


class Blocks(torch.nn.Module):
    """Causal: a latent is a random mix of its block's last frame and its mean, so it depends on nothing later."""

    def __init__(self, channels, space, spans):
        super().__init__()
        generator = torch.Generator().manual_seed(channels)
        self.space, self.spans = space, spans
        self.mix = torch.nn.Parameter(torch.randn(7, channels, generator=generator), False)
        self.unmix = torch.nn.Parameter(torch.randn(channels, 3, generator=generator) / channels, False)
        self.per_channel_statistics = SimpleNamespace(normalize=torch.clone, un_normalize=torch.clone)  # for LTX

    def encode(self, video):
        is_still, latents, first = video.ndim == 4, [], 0
        video = torch.nn.functional.avg_pool3d(video[:, :, None] if is_still else video, (1, self.space, self.space))
        while first + (span := self.spans(len(latents))) <= video.shape[2]:
            block, first = video[:, :, first : first + span], first + span
            latents.append(torch.cat([block[:, :, -1], block.mean(2), torch.ones_like(block[:, :1, 0])], 1))
        latent = torch.einsum("bkthw,kc->bcthw", torch.stack(latents, 2), self.mix)
        return latent[:, :, 0] if is_still else latent

    def decode(self, latent):
        video = torch.einsum("bc...,ck->bk...", latent, self.unmix).tanh()
        if latent.ndim == 5:
            video = video.repeat_interleave(torch.tensor([self.spans(index) for index in range(latent.shape[2])]), 2)
        return video.repeat_interleave(self.space, -1).repeat_interleave(self.space, -2)


def _filled(network, **attributes):
    vae = comfy.sd.VAE(sd={})
    vars(vae).update(attributes, first_stage_model=network, device=CPU, output_device=CPU, vae_dtype=torch.float32)
    vae.patcher = comfy.model_patcher.ModelPatcher(network, CPU, CPU)
    return vae


@cache
def video(channels=16, space=8, stride=4):
    """A `stride` of 17 is MiniMax H3's grid, and one of 1 is an image VAE."""

    def spans(index):
        return (1, 4, 4, 4, 4)[index % 5] if stride == 17 else stride if index else 1

    if stride == 1:
        return _filled(Blocks(channels, space, spans), latent_channels=channels)
    return _filled(
        Blocks(channels, space, spans), latent_channels=channels, latent_dim=3,
        upscale_ratio=(lambda latents: sum(map(spans, range(latents))), space, space),
        downscale_ratio=(lambda frames: (frames - 1) // stride + 1, space, space),
        upscale_index_formula=(stride, space, space), downscale_index_formula=(stride, space, space),
    )  # fmt: skip


def _loaded(network, full_size):
    """The host knows the weights and sets the VAE up, but gets the small network where it would build `full_size`."""
    with patch(full_size, lambda *_, **__: network):
        return comfy.sd.VAE(network.state_dict())


WAN_SHAPE = {"dim_mult": [1, 2, 4, 4], "num_res_blocks": 2, "temperal_downsample": [False, True, True]}


@cache
@torch.no_grad()
def wan():
    return comfy.sd.VAE(randomise(WanVAE(dim=4, z_dim=16, **WAN_SHAPE)).state_dict())


@cache
@torch.no_grad()
def wan_5b():
    network = vae2_2.WanVAE(dim=4, dec_dim=4, z_dim=48, **WAN_SHAPE)
    return _loaded(randomise(network), "comfy.ldm.wan.vae2_2.WanVAE")


@cache
@torch.no_grad()
def ltx():
    """With the depth of the published one, which decides how far a frame sees."""
    config = VideoVAE.get_default_config(None, 2) | {"timestep_conditioning": False}
    config |= {"encoder_base_channels": 4, "decoder_base_channels": 4, "spatial_padding_mode": "zeros"}
    network = randomise(VideoVAE(config=config))
    network.per_channel_statistics.get_buffer("std-of-means").fill_(1)
    return comfy.sd.VAE(network.state_dict(), metadata={"config": json.dumps({"vae": config})})


@cache
@torch.no_grad()
def minimax():
    with patch("comfy.ldm.minimax.vae.ViT3DDecoder", partial(ViT3DDecoder, num_layers=1, heads=1)):
        network = randomise(MiniMaxH3VideoVAE(ch=32, ch_mult=[1] * 6, num_res_blocks=1))
    network.latents_std.fill_(1)
    return _loaded(network, "comfy.ldm.minimax.vae.MiniMaxH3VideoVAE")


@cache
@torch.no_grad()
def hunyuan():
    config = {"double_z": True, "z_channels": 16, "resolution": 32, "in_channels": 3, "out_ch": 3, "ch": 32}
    config |= {"ch_mult": [1] * 4, "num_res_blocks": 1, "attn_resolutions": [], "conv3d": True, "time_compress": 4}
    return _loaded(randomise(AutoencoderKL(ddconfig=config, embed_dim=16)), "comfy.sd.AutoencoderKL")


@cache
@torch.no_grad()
def hunyuan_15():
    config = {"block_out_channels": [8, 8, 16, 32, 64], "in_channels": 3, "out_channels": 3, "num_res_blocks": 1}
    config |= {"z_channels": 32, "ffactor_spatial": 16, "ffactor_temporal": 4}
    network = AutoencodingEngine(
        regularizer_config={"target": "comfy.ldm.models.autoencoder.EmptyRegularizer"},
        encoder_config={"target": "comfy.ldm.hunyuan_video.vae_refiner.Encoder", "params": config},
        decoder_config={"target": "comfy.ldm.hunyuan_video.vae_refiner.Decoder", "params": config},
    )
    return _loaded(randomise(network), "comfy.sd.AutoencodingEngine")


@cache
@torch.no_grad()
def cogvideox():
    network = AutoencoderKLCogVideoX(block_out_channels=[8] * 4, layers_per_block=1, groups=2)
    return _loaded(randomise(network), "comfy.ldm.cogvideo.vae.AutoencoderKLCogVideoX")


@cache
@torch.no_grad()
def light(channels):
    """A TAE, whose pictures may leave the range from 0 to 1."""
    return comfy.sd.VAE(randomise(TAEHV(channels)).state_dict())


@cache
@torch.no_grad()
def ltx_sound():
    autoencoder = CausalAudioAutoencoder.get_default_config(None)
    autoencoder["model"]["params"]["ddconfig"] |= {"ch": 4, "num_res_blocks": 1}
    vocoder = {"upsample_initial_channel": 32, "resblock_kernel_sizes": [3], "resblock_dilation_sizes": [[1, 3, 5]]}
    vocoder |= {"upsample_rates": [5, 4, 2, 2, 2], "upsample_kernel_sizes": [15, 16, 8, 4, 4]}
    metadata = {"config": json.dumps({"audio_vae": autoencoder, "vocoder": vocoder})}
    network = randomise(AudioVAE(metadata))
    network.autoencoder.per_channel_statistics.get_buffer("std-of-means").fill_(1)
    return comfy.sd.VAE(network.state_dict(), metadata=metadata)


@cache
@torch.no_grad()
def minimax_sound():
    network = randomise(MiniMaxH3AudioVAE(encoder_dim=2, latent_dim=32, decoder_dim=128))
    network.latents_std.fill_(1)
    same = {"process_input": lambda audio: audio, "process_output": lambda audio: audio}
    sizes = {"latent_channels": 32, "output_channels": 2, "upscale_ratio": 800, "downscale_ratio": 800}
    return _filled(network, audio_sample_rate=32000, memory_used_encode=lambda *_: 1, crop_input=False, **sizes, **same)
