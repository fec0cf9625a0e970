from functools import cache

import av
import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.model_patcher
import comfy.sd
import pytest
import torch
from comfyui_tiara.nodes import video
from comfyui_tiara.tiara.host.media import decode, demo, writer
from drive import node
from tiny import randomise

SHAPE = {"dim_mult": [1, 2, 4, 4], "num_res_blocks": 2, "temperal_downsample": [False, True, True]}


@cache
def vae(name):
    if name == "demo":
        return demo.load()[2]
    if name == "image":
        config = {
            "double_z": True,
            "z_channels": 4,
            "resolution": 32,
            "in_channels": 3,
            "out_ch": 3,
            "ch": 32,
            "ch_mult": [1] * 4,
            "num_res_blocks": 1,
            "attn_resolutions": [],
        }
        found = comfy.sd.VAE({}, config={"params": {"ddconfig": config, "embed_dim": 4}})
    else:
        found = comfy.sd.VAE(randomise(comfy.ldm.wan.vae.WanVAE(dim=4, z_dim=16, **SHAPE)).state_dict())
    if name == "wan_22":  # its file has a fixed width, so the small network takes the other's place
        found.first_stage_model = comfy.ldm.wan.vae2_2.WanVAE(dim=4, dec_dim=4, z_dim=16, **SHAPE)
        found.patcher = comfy.model_patcher.ModelPatcher(found.first_stage_model, found.device, found.device)
    randomise(found.first_stage_model)
    return found


@pytest.mark.parametrize("name", ["wan_21", "wan_22", "demo", "image"])
@pytest.mark.parametrize("latents", [1, 2, 7, 22, 23, 40])
def test_chunks_give_the_frames_of_a_whole_decode(name, latents):
    samples = torch.randn(latents, 4, 2, 2) if name == "image" else torch.randn(2, 16, latents, 2, 2)
    chunks = list(decode.frames(vae(name), samples))
    whole = vae(name).decode(samples).flatten(0, -4)
    assert whole.std() > 0.01 and (torch.cat(chunks) - whole).abs().max() < 1e-4
    assert max(map(len, chunks)) <= 85


def test_a_decoder_that_depends_on_its_chunk_leaves_no_step():
    class Drifting:
        """Brightness depends on where the chunk starts, as with normalisation over time."""

        latent_dim, latent_channels, first_stage_model = 3, 1, None
        upscale_ratio = (lambda latents: (latents - 2) // 5 * 17 + 5,)  # MiniMax H3's

        def throw_exception_if_invalid(self):
            pass

        def decode(self, x):
            return x[0, 0, 0, 0, 0].expand(1, self.upscale_ratio[0](x.shape[2]), 1, 1, 3).clone()

    frames = torch.cat(list(decode.frames(Drifting(), torch.arange(52.0).view(1, 1, -1, 1, 1))))[:, 0, 0, 0]
    assert len(frames) == 175 and frames[-1] == 30 and frames.diff().max() <= 15 / 3


def test_the_video_has_every_frame_at_its_rate():
    pictures = torch.linspace(0.2, 0.8, 121).view(-1, 1, 1, 1) * torch.tensor([0.6, 0.8, 1.0]).expand(121, 64, 64, 3)
    samples = vae("demo").encode(pictures)
    with av.open(
        node(video.DecodeLong, samples={"samples": samples}, vae=vae("demo"), fps=23.976).get_stream_source()
    ) as container:
        assert float(container.streams.video[0].average_rate) == pytest.approx(23.976, abs=0.01)
        frames = (
            torch.stack([torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)])
            / 255
        )
    assert (frames - vae("demo").decode(samples)[0]).abs().mean() < 0.015


def test_a_wrong_vae_is_named():
    with pytest.raises(ValueError, match="does not fit the latent"):
        node(video.DecodeLong, samples={"samples": torch.zeros(1, 48, 3, 2, 2)}, vae=vae("demo"))


def test_the_file_is_bt709(tmp_path):
    green = torch.tensor([40, 203, 60]).div(255).expand(5, 64, 64, 3)
    path = tmp_path / "green.mp4"
    writer.write_video(iter([green]), 5, 16, None, 0, path)
    with av.open(str(path)) as container:
        frame = next(container.decode(video=0))
    luma = 16 + 219 * (0.2126 * 40 + 0.7152 * 203 + 0.0722 * 60) / 255
    assert frame.colorspace == 1 and abs(frame.to_ndarray()[0, 0] - luma) < 1.5
    assert abs(frame.to_ndarray(format="rgb24")[0, 0] - [40, 203, 60]).max() <= 3
