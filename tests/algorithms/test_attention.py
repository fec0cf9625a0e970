"""Needs only torch and pytest, and runs on every device that torch finds."""

from functools import partial

import pytest
import torch
from comfyui_tiara.benchmarks import literal
from comfyui_tiara.tiara.attention import joint, kernels, logsumexp, streams
from comfyui_tiara.tiara.attention.backends import Backend
from comfyui_tiara.tiara.attention.fusion import Fusion
from comfyui_tiara.tiara.attention.grid import Grid, route
from comfyui_tiara.tiara.attention.motion import Reweighting
from comfyui_tiara.tiara.attention.streams import Choice
from torch.overrides import TorchFunctionMode

plain = torch.nn.functional.scaled_dot_product_attention


@pytest.fixture(params=["small", "cpu", "chunks"] + ["accelerator"] * torch.accelerator.is_available())
def device(request, monkeypatch):
    """All but the first take the route of large inputs."""
    if request.param != "small":
        monkeypatch.setattr(kernels, "SMALL", 0)
        monkeypatch.setattr(kernels, "CHUNK", 8000)
        monkeypatch.setattr(kernels, "CHUNK_LOGITS", 3000)
    if request.param == "chunks":  # a device with no fused kernel
        monkeypatch.setattr(Backend, "choose", lambda *_: None)
        monkeypatch.setattr(logsumexp, "CHUNK_LOGITS", 3000)
    return torch.accelerator.current_accelerator() if request.param == "accelerator" else "cpu"


def qkv(tokens, device="cpu", dtype=torch.float32, focus=0.0, channels=16):
    """With `focus`, each query also resembles its own key."""
    q, k, v = torch.randn(3, 2, tokens, 3, channels).transpose(2, 3)
    return [x.to(device, dtype) for x in (q + focus * k, k, v)]


def weigh(settings, q, k, v, mask, grid, frames):
    return kernels.reweighted(q, k, v, mask, grid, settings[frames.start : frames.stop], Backend(report=pytest.fail))


def attend_video(settings, q, k, v, mask, grid, frames):
    if grid.frames == k.shape[2]:
        return kernels.temporal(q, k, v, mask, grid, settings[frames.start : frames.stop])
    return weigh(settings, q, k, v, mask, grid, frames).out


def tiara(q, k, v, grid, mask=None, **settings):
    video = partial(attend_video, [Reweighting(**settings)] * grid.frames)
    return route(q, k, v, mask, grid, video=video, plain=plain).cpu()


@pytest.mark.parametrize(
    "near, rho",
    [([0, 0, 0], 0.1083), ([0, 1, 0], 4 / 7), ([0, 0.5, 0], 0.5231), ([0.2, 0.6, 0.2], 0.3684)],
)
def test_motion_intensity_of_known_rows(near, rho):
    rows = torch.full((16, 16), (1 - sum(near)) / 16)
    rows[8, 7:10] += torch.tensor(near)
    assert Reweighting().intensity(rows, range(16))[8] == pytest.approx(rho, abs=1e-4)
    assert literal.intensity(rows)[8] == pytest.approx(rho, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"constant": True, "alpha": 5.0},
        {"alpha": 0.0},
        {"alpha": 20.0, "corner_strength": 20.0, "corner_width": 0.75},
        {"corner_strength": 0.0, "window_length": 11, "low_band": 0.2, "high_band": 0.7},
        {"whole_frame": True},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "frames, spots, before, after",
    [(16, 1, 0, 0), (2, 1, 0, 0), (5, 1, 2, 0), (4, 2, 0, 0), (3, 5, 0, 0), (9, 7, 4, 3), (21, 6, 0, 0)],
)
@pytest.mark.parametrize("focus", [0, 3])
def test_matches_algorithm_1(device, settings, frames, spots, before, after, focus):
    q, k, v = qkv(before + frames * spots + after, device, focus=focus)
    expected = literal.dense(q, k, v, frames, spots, before, **settings)
    assert (tiara(q, k, v, Grid(frames, spots, before), **settings) - expected).abs().max() < 1e-4
    assert (plain(q, k, v).cpu() - expected).abs().max() > 1e-3


@pytest.mark.parametrize("spots, extra, whole_frame", [(1, 0, False), (5, 4, False), (5, 4, True)])
@pytest.mark.parametrize("kind", ["keys", "dense", "frames", "text"])
def test_honours_masks_and_spares_anchors(device, spots, extra, whole_frame, kind):
    tokens = extra + 8 * spots
    q, k, v = qkv(tokens, device, focus=1)
    mask = torch.randn(2, 1, 1 if kind == "keys" else tokens, tokens)
    mask[..., 1] = -torch.inf
    if kind == "frames":
        mask[..., -spots:] = -torch.inf
    if kind == "text":
        mask[..., extra:] = 0
    expected = literal.dense(q, k, v, 8, spots, extra, mask, whole_frame, anchors=(0, 2))
    found = tiara(q, k, v, Grid(8, spots, extra, (0, 2)), mask.to(device), whole_frame=whole_frame)
    assert (found - expected).abs().max() < 1e-4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("focus", [0, 0.5, 0.8, 1.2, 2])
@pytest.mark.parametrize("spots, settings", [(1, {}), (24, {}), (24, {"constant": True}), (24, {"whole_frame": True})])
def test_half_precision_error_is_within_twice_stock(device, dtype, focus, spots, settings):
    q, k, v = qkv(16 * spots, device, dtype, focus, channels=64)
    exact = plain(*(x.cpu().double() for x in (q, k, v)))
    stock = (plain(q, k, v).cpu() - exact).norm() / exact.norm()
    expected = literal.dense(q, k, v, 16, spots, **settings)
    if q.is_cuda:  # a row that attends only to itself gives v, which needs no rounding. Ours is a mix, which does.
        stock = max(stock, (expected.to(dtype) - expected).norm() / expected.norm())
    assert (tiara(q, k, v, Grid(16, spots), **settings) - expected).norm() / expected.norm() < 2 * stock


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("masked", [False, True])
def test_half_precision_with_text_masks_and_settings_for_each_frame(device, dtype, masked):
    """Half precision takes other kernels on a GPU."""
    q, k, v = qkv(11 + 7 * 23, device, dtype, 0.5, channels=64)
    mask = torch.zeros(2, 1, 1, q.shape[2], dtype=dtype)
    mask[0, ..., 3:11] = mask[1, ..., :11] = -torch.inf
    mask, grid = mask if masked else None, Grid(7, 23, 11)
    each = [{}, {}, None, {"whole_frame": True}, {"alpha": 1.0}, None, {}]
    settings = [None if own is None else Reweighting(**own) for own in each]
    found = weigh(settings, q[:, :, 11:], k, v, mask.to(device) if masked else None, grid, range(7)).out.cpu()
    for frame, own in enumerate(each):
        own = {"alpha": 0.0, "corner_strength": 0.0} if own is None else own
        expected = literal.dense(q, k, v, 7, 23, 11, mask, **own)[:, :, grid.span(range(frame, frame + 1))]
        assert (found.split(23, 2)[frame] - expected).norm() / expected.norm() < torch.finfo(dtype).eps


@pytest.mark.parametrize("focus", [0, 4])
@pytest.mark.parametrize("whole_frame", [False, True])
def test_never_builds_the_full_matrix(focus, whole_frame):
    sizes = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor):
                sizes.append(result.untyped_storage().nbytes() // result.element_size())
            return result

    q, k, v = qkv(21 * 100, focus=focus)
    with Watch():
        tiara(q, k, v, Grid(21, 100), whole_frame=whole_frame, constant=True)
    assert 0 < max(sizes) < 2100**2 / 4


@pytest.mark.parametrize(
    "settings, named",
    [
        ({"window_length": 6}, "odd"),
        ({"low_band": 0.9, "high_band": 0.3}, "band"),
        ({"low_band": 0}, "band"),
        ({"alpha": -1}, "alpha"),
    ],
)
def test_impossible_settings(settings, named):
    with pytest.raises(ValueError, match=named):
        Reweighting(**settings)


@pytest.mark.parametrize("spots, before", [(1, 0), (3, 2)])
@pytest.mark.parametrize("frames, window, stride", [(16, 8, 2), (13, 6, 4), (5, 8, 2)])
def test_window_fusion_is_the_weighted_mean_of_reweighted_windows(spots, before, frames, window, stride):
    q, k, v = qkv(before + frames * spots)
    size = min(window, frames)
    total, weight = torch.zeros(2, 3, frames * spots, 16), torch.zeros(frames * spots, 1)
    for first in {*range(0, frames - size, stride), frames - size}:
        tokens = [*range(before), *range(before + first * spots, before + (first + size) * spots)]
        out = literal.dense(q[:, :, tokens], k[:, :, tokens], v[:, :, tokens], size, spots, before)[:, :, before:]
        for m in range(size):
            rows = slice((first + m) * spots, (first + m + 1) * spots)
            total[:, :, rows] += min(m + 1, size - m) * out[:, :, m * spots : (m + 1) * spots]
            weight[rows] += min(m + 1, size - m)
    inner = partial(attend_video, [Reweighting()] * frames)
    found = Fusion(window, stride).attend(
        q[:, :, before:], k, v, None, Grid(frames, spots, before), range(frames), inner
    )
    assert (found - total / weight).abs().max() < 1e-4


STREAMS = {
    "read apart": ([3, 5, 4], [(1, 1, 0), (1, 0, 0.25), (1, 0, 0.5), (0, 0, 0), (2, 2, 0), (2, 2, 0)]),
    "a text for each frame": ([3, 3, 3, 3], [(0, 0, 0), (0, 0, 0), (2, 2, 0), (3, 3, 0), (1, 1, 0), (1, 1, 0)]),
    "unequal texts for each frame": ([2, 2, 3, 3, 1, 1], [(frame, frame, 0) for frame in range(6)]),
    "a chain of transitions": ([4, 4, 4], [(0, 0, 0), (0, 1, 0.5), (1, 2, 0.1), (1, 2, 0.9), (2, 0, 0.5), (0, 0, 0)]),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("settings", [None, {}, {"whole_frame": True}], ids=str)
@pytest.mark.parametrize("dtype, masked", [(torch.float32, False), (torch.float32, True), (torch.bfloat16, True)])
def test_joint_streams_equal_dense_masks(device, name, settings, dtype, masked):
    """Two other tokens, the streams, a reference, two tokens of sound, then six frames of four."""
    (lengths, frames), sound = STREAMS[name], [(0, 2, 0.75), (2, 2, 0)]
    texts = [(stream, stream, 0) for stream, length in enumerate(lengths) for _ in range(length)]
    first, second, weight = torch.tensor(
        [*frames[:1] * 2, *texts, frames[0], *sound, *(f for f in frames for _ in range(4))]
    ).T
    is_text = (torch.arange(41) >= 2) & (torch.arange(41) < 14)
    q, k, v = qkv(41, device, dtype)
    mask = torch.zeros(2, 1, 1, 41, dtype=dtype)
    if masked:
        mask[0, ..., [0, 3, 13]] = mask[1, ..., 5:8] = -torch.inf
    own = {"alpha": 0.0, "corner_strength": 0.0} if settings is None else settings
    ends = [
        literal.dense(q, k, v, 6, 4, 17, torch.where(is_text & (read[:, None] != first), -torch.inf, mask), **own)
        for read in (first, second)
    ]
    chosen = streams.Streams(lengths, [Choice(*each) for each in frames], 2, [Choice(*each) for each in sound])
    video = partial(weigh, [None if settings is None else Reweighting(**settings)] * 6)
    mask, backend = mask.to(device) if masked else None, Backend(report=pytest.fail)
    found = joint.attend(q, k, v, mask, Grid(6, 4, 17), chosen, video, None, backend).cpu()
    limit = 1e-4 if dtype == torch.float32 else 0.03
    assert (found - ends[0].lerp(ends[1], weight[:, None].to(ends[0]))).abs().max() < limit
    assert (found - ends[0]).abs().max() > 0.1


def test_joint_streams_follow_their_frames_into_fused_windows():
    (lengths, frames), (q, k, v) = STREAMS["read apart"], qkv(12 + 24)
    chosen, fusion = streams.Streams(lengths, [Choice(*each) for each in frames]), Fusion(4, 1)
    settings, ends = [None, None, *[Reweighting()] * 4], []
    for span in chosen.spans:
        keys = (torch.cat([x[:, :, span], x[:, :, 12:]], 2) for x in (k, v))
        grid = Grid(6, 4, span.stop - span.start)
        out = fusion.attend(q[:, :, 12:], *keys, None, grid, range(6), partial(attend_video, settings))
        ends.append(out.split(4, 2))
    expected = [
        ends[first][frame].lerp(ends[second][frame], share) for frame, (first, second, share) in enumerate(frames)
    ]
    found = joint.attend(q, k, v, None, Grid(6, 4, 12), chosen, partial(weigh, settings), fusion, Backend())
    assert (found[:, :, 12:] - torch.cat(expected, 2)).abs().max() < 1e-4
