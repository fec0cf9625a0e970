"""Decode Long, on the host's own VAE classes."""

from functools import cache

import av
import comfy.model_management
import comfy.sd
import pytest
import torch
import vaes
from comfy_execution.utils import CurrentNodeContext
from comfyui_tiara.nodes import video
from comfyui_tiara.tiara.host.media import decode, demo, scratch, writer
from drive import node
from tiny import randomise


@cache
def vae(name):
    if name == "demo":
        return demo.load()[2]
    if name == "image":
        config = {"double_z": True, "z_channels": 4, "resolution": 32, "in_channels": 3, "out_ch": 3, "ch": 32}
        config |= {"ch_mult": [1] * 4, "num_res_blocks": 1, "attn_resolutions": []}
        found = comfy.sd.VAE({}, config={"params": {"ddconfig": config, "embed_dim": 4}})
        randomise(found.first_stage_model)
        return found
    return vaes.light(128) if name == "light_ltx" else getattr(vaes, name)()


def latent(name, latents, batch=1, size=(2, 2)):
    channels = vae(name).latent_channels
    return torch.randn(latents, channels, *size) if name == "image" else torch.randn(batch, channels, latents, *size)


def errors(found, whole):
    """Each frame's, as a share of the picture's contrast."""
    return (found - whole).flatten(1).square().mean(1).sqrt() / whole.std()


def played(clip):
    with av.open(clip.get_stream_source()) as container:
        frames = [torch.from_numpy(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
    return torch.stack(frames) / 255


@pytest.mark.parametrize(
    "name, latents",
    [(name, count) for name in ("wan", "wan_5b", "demo", "image") for count in (1, 2, 7, 24, 40)]
    + [("minimax", count) for count in (1, 2, 22, 27, 57)],
)
def test_chunks_give_the_frames_of_a_whole_decode(name, latents):
    samples = latent(name, latents, batch=2)
    chunks = list(decode.frames(vae(name), samples))
    whole = vae(name).decode(samples).flatten(0, -4)
    assert whole.std() > 0.01 and (torch.cat(chunks) - whole).abs().max() < 1e-4
    assert max(map(len, chunks)) <= 89


def test_ltxs_light_vae_keeps_all_its_frames():
    samples = latent("light_ltx", 23, size=(1, 1))
    found = torch.cat(list(decode.frames(vae("light_ltx"), samples)))
    assert len(found) == 177 and errors(found, vae("light_ltx").decode(samples)[0]).max() < 1e-3


@pytest.mark.parametrize("name, worst", [("ltx", 0.12), ("cogvideox", 0.12), ("hunyuan_15", 0.3), ("hunyuan", 1.3)])
@torch.inference_mode()
def test_other_decoders_come_nearer_to_a_whole_decode_than_in_the_hosts_tiles(name, worst):
    samples, stride = latent(name, 37), vae(name).temporal_compression_decode()
    whole = vae(name).decode(samples)[0]
    ours = errors(torch.cat(list(decode.frames(vae(name), samples))), whole)
    tiled = errors(vae(name).decode_tiled(samples, 32, 32, 8, 64 // stride, 8 // stride)[0], whole)  # its defaults
    assert ours.max() < min(worst, tiled.max()) and ours.mean() < 0.7 * tiled.mean()


def test_a_decoder_that_depends_on_its_chunk_leaves_no_step():
    class Drifting:
        """Brightness depends on where the chunk starts, as with normalisation over time."""

        latent_dim, first_stage_model = 3, None
        upscale_ratio = (lambda latents: 4 * latents - 3,)

        def decode(self, x):
            return x[0, 0, 0, 0, 0].expand(1, self.upscale_ratio[0](x.shape[2]), 1, 1, 3).clone()

    frames = torch.cat(list(decode.frames(Drifting(), torch.arange(50.0).view(1, 1, -1, 1, 1))))[:, 0, 0, 0]
    assert len(frames) == 197 and frames[-1] == 28 and frames.diff().max() <= 14 / 8


@pytest.mark.parametrize("name, width, fitting_calls", [("wan", 40, 0), ("wan_5b", 20, 0), ("wan_5b", 20, 3)])
@torch.inference_mode()
def test_wan_goes_on_in_tiles_when_memory_runs_out(name, width, fitting_calls, caplog):
    samples, calls = latent(name, 5, size=(1, width)), []
    whole = vae(name).decode(samples)[0]

    def small_card(_, arguments):
        calls.append(arguments[0].shape[-1])
        if calls[-1] == width and len(calls) > fitting_calls:
            raise comfy.model_management.OOM_EXCEPTION("out of memory")

    with vae(name).first_stage_model.decoder.register_forward_pre_hook(small_card):
        found = torch.cat(list(decode.frames(vae(name), samples)))
        stock = vae(name).decode(samples)[0]
    done = max(0, 4 * fitting_calls - 3)
    assert torch.allclose(found, torch.cat([whole[:done], stock[done:]]), atol=1e-4)
    assert not torch.allclose(stock, whole, atol=1e-3) and "goes on in tiles" in caplog.text


def test_other_errors_of_the_decoder_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="channels"):
        list(decode.frames(vae("wan"), latent("wan_5b", 2)))


def test_the_video_has_every_frame_at_its_rate():
    pictures = torch.linspace(0.2, 0.8, 121).view(-1, 1, 1, 1) * torch.tensor([0.6, 0.8, 1.0]).expand(121, 64, 64, 3)
    samples = vae("demo").encode(pictures)
    clip = node(video.DecodeLong, samples={"samples": samples}, vae=vae("demo"), fps=23.976)
    assert float(clip.get_frame_rate()) == pytest.approx(23.976, abs=0.01)
    assert (played(clip) - vae("demo").decode(samples)[0]).abs().mean() < 0.015


@pytest.mark.parametrize("level", [1.01, -0.01, 3.0])
def test_a_light_vae_that_overshoots_does_not_invert(level):
    light, samples = vaes.light(16), latent("wan", 2)
    with light.first_stage_model.decoder[-1].register_forward_hook(lambda *call: torch.full_like(call[2], level)):
        assert light.decode(samples).unique().tolist() == pytest.approx([level])
        found = played(node(video.DecodeLong, samples={"samples": samples}, vae=light))
    assert (found - (level > 0) * 1).abs().max() < 0.01


def test_mistakes_are_named_and_leave_no_file(tmp_path):
    for samples, named in (
        (latent("wan_5b", 3), "does not fit the latent.*16 channels.*of 48"),
        (latent("wan", 3)[:, :, 0], "takes video latents.*picture"),
        (latent("wan", 5).index_fill(2, torch.tensor(4), torch.nan), "not numbers"),
    ):
        with pytest.raises(ValueError, match=named):
            node(video.DecodeLong, samples={"samples": samples}, vae=vae("wan"))
    assert not list(tmp_path.rglob("*.mp4"))


def test_no_file_is_deleted_while_a_run_is_under_way():
    files, made = scratch.Scratch(), []
    for run in range(scratch.MOST_RUNS):
        with CurrentNodeContext(str(run), "1"):
            for _ in range(3):  # as in a loop
                assert files.fingerprint() == 0
                made.append(files.new_file())
                made[-1].touch()
    assert all(path.exists() for path in made)
    with CurrentNodeContext("next", "1"):
        assert files.fingerprint() == files.fingerprint() == 1
    assert [path for path in made if path.exists()] == made[-3:]


def test_the_file_is_bt709(tmp_path):
    green = torch.tensor([40, 203, 60]).div(255).expand(5, 64, 64, 3)
    path = tmp_path / "green.mp4"
    writer.write_video(iter([green]), 5, 16, None, 0, path)
    with av.open(str(path)) as container:
        frame = next(container.decode(video=0))
    luma = 16 + 219 * (0.2126 * 40 + 0.7152 * 203 + 0.0722 * 60) / 255
    assert frame.colorspace == 1 and abs(frame.to_ndarray()[0, 0] - luma) < 1.5
    assert abs(frame.to_ndarray(format="rgb24")[0, 0] - [40, 203, 60]).max() <= 3
