"""Which kernel gets TiARA's work, and how much work that is. Needs only torch and pytest."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from attention_packages import LIES, install
from comfyui_tiara.benchmarks import layers, literal, traffic
from comfyui_tiara.tiara.attention import backends, kernels
from comfyui_tiara.tiara.attention.backends import Backend
from comfyui_tiara.tiara.attention.grid import Grid
from comfyui_tiara.tiara.attention.motion import Reweighting

GRID = Grid(9, 40, 11)
on_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA or ROCm")


def inputs(dtype=torch.bfloat16, focus=0.0, device="cpu", grid=GRID, channels=64):
    q, k, v = torch.randn(3, 2, grid.tokens.stop, 2, channels).transpose(2, 3)
    return [x.to(device, dtype) for x in (q + focus * k, k + 0.5, v)]


def error(q, k, v, backend, mask=None, grid=GRID, **settings):
    own = [Reweighting(**settings)] * grid.frames
    found = kernels.reweighted(q[:, :, grid.tokens], k, v, mask, grid, own, backend).out.cpu()
    expected = literal.dense(q, k, v, grid.frames, grid.spots, grid.start, mask, **settings)[:, :, grid.tokens]
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize("focus", [0, 1, 2])
@pytest.mark.parametrize("name", ["SAGE", "FLASH_ATTN"])
def test_the_users_kernel_does_the_work_and_its_error_is_not_magnified(monkeypatch, name, focus):
    calls, (q, k, v) = install(monkeypatch), inputs(focus=focus)
    backend = Backend((getattr(backends, name), backends.CPU), pytest.fail)
    error(q, k, v, backend)
    calls.clear()
    found = error(q, k, v, backend, constant=True)
    assert sum(calls) > 0.85 * q.shape[:2].numel() * 360 * 371
    assert len(calls) == 3  # and no second check
    exact = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double())
    assert found < 2.5 * (backend(q, k, v).out - exact).norm() / exact.norm()


@pytest.mark.parametrize("lie", LIES)
def test_a_kernel_that_is_wrong_is_named_and_passed_over(monkeypatch, lie):
    install(monkeypatch, lie)
    notices, (q, k, v) = [], inputs()
    backend = Backend((backends.SAGE, backends.CPU), notices.append)
    for _ in range(2):  # one that ignores is_causal still serves its other calls
        assert error(q, k, v, backend) < (0.03 if lie == "ignores is_causal" else 0.005)
    assert 1 <= len(notices) <= 2 and all("SageAttention failed" in notice for notice in notices)


def test_a_package_that_is_missing_is_named_and_passed_over(monkeypatch):
    install(monkeypatch)
    monkeypatch.setitem(sys.modules, "flash_attn", None)
    notices = []
    assert error(*inputs(), Backend((backends.FLASH_ATTN,), notices.append)) < 0.005
    assert "flash-attn" in notices[0] and "flash_attn" in notices[0]


def test_float32_and_masks_never_reach_the_users_kernel(monkeypatch):
    calls, backend = install(monkeypatch), Backend((backends.SAGE, backends.FLASH_ATTN, backends.CPU), pytest.fail)
    assert error(*inputs(torch.float32), backend) < 1e-5
    q, k, v = inputs()
    backend(q, k, v, torch.zeros(1, 1, 1, k.shape[2], dtype=q.dtype))
    assert not calls


def test_a_check_leaves_the_seed_alone_and_a_full_card_is_no_verdict():
    def full(*_):
        raise torch.OutOfMemoryError

    (q, k, v), kernel = inputs(), replace(backends.CPU, run=full, faults={})
    state = torch.get_rng_state()
    with pytest.raises(torch.OutOfMemoryError):
        Backend((kernel,))(q, k, v)
    assert not kernel.faults and torch.equal(state, torch.get_rng_state())


@on_cuda
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", [*backends.TORCH, "sageattention", "flash_attn"])
def test_each_kernel_of_this_card(name, dtype):
    kernel = {**backends.TORCH, "sageattention": backends.SAGE, "flash_attn": backends.FLASH_ATTN}[name]
    q, k, v = inputs(dtype, 0.8, "cuda", channels=128)
    if not (kernel.accepts(q, k, v, None, True) if name in backends.TORCH else find_spec(name)):
        pytest.skip(f"{kernel.name} is not available")
    backend, mask = Backend((kernel,), pytest.fail), q.new_zeros(2, 1, 1, k.shape[2])
    mask[0, ..., 3:8] = mask[1, ..., :11] = -torch.inf
    for own in (None, mask):
        assert error(q, k, v, backend, own) < (0.08 if kernel is backends.SAGE else torch.finfo(dtype).eps)


def test_triton_kernels_match_algorithm_1(request, monkeypatch):
    """Without a GPU, in Triton's interpreter, which has to be chosen before Triton is imported."""
    if not find_spec("triton"):
        pytest.skip("Triton is not installed")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and "TRITON_INTERPRET" not in os.environ:
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"{request.path}::{request.node.name}"]
        assert subprocess.call(command, env=os.environ | {"TRITON_INTERPRET": "1"}) == 0
        return
    monkeypatch.setattr(kernels, "SMALL", 0)
    monkeypatch.setattr(kernels.triangles, "attend", None)
    backend = Backend(report=pytest.fail, triton=True)
    for grid, settings in (
        (Grid(21, 3), {}),
        (Grid(37, 2, 5), {"alpha": 20.0, "corner_strength": 20.0}),
        (Grid(3, 4, 5), {"window_length": 11, "low_band": 0.2}),
        (Grid(21, 3), {"constant": True}),
    ):
        assert error(*inputs(torch.float16, 0.8, device, grid, 32), backend, grid=grid, **settings) < 1e-3
    grid, each = Grid(3, 4, 5, anchors=(0,)), [Reweighting(), None, Reweighting(alpha=1.0)]
    q, k, v = inputs(torch.float16, 0.8, device, grid, 32)
    found = kernels.reweighted(q[:, :, 5:], k, v, None, grid, each, backend)
    monkeypatch.undo()
    for ours, theirs in zip(found, kernels.reweighted(q[:, :, 5:], k, v, None, grid, each, Backend()), strict=True):
        assert (ours - theirs).abs().max() < 5e-3


def test_without_triton_torch_does_the_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "comfyui_tiara.tiara.attention.triton_kernels", raising=False)
    notices = []
    assert error(*inputs(), Backend(report=notices.append, triton=True)) < 0.005
    assert len(notices) == 1 and "Triton" in notices[0]


def counted(size, **options):
    backend = Backend()
    run = layers.layer(size, torch.device("meta"), lambda *given: backend(*given).out, backend, **options)
    with traffic.as_on_a_gpu() as seen:
        run()
    return seen


@pytest.mark.parametrize("size", [layers.HUNYUAN, replace(layers.HUNYUAN, aligned=False), layers.H3], ids=str)
@pytest.mark.parametrize("heads", [1, None])
def test_a_transition_takes_at_most_twice_the_launches_however_long_it_is(size, heads):
    size = replace(size, heads=heads or size.heads)
    for tiara in (False, True):
        short, long = (
            counted(replace(size, transition=frames), tiara=tiara, transition=True).attention_launches
            for frames in (2, size.frames - 2)
        )
        assert short == long <= (2 * counted(size, tiara=True).attention_launches if tiara else 6)


@pytest.mark.parametrize("size", [layers.HUNYUAN, replace(layers.HUNYUAN, aligned=False), layers.H3], ids=str)
@pytest.mark.parametrize("tiara", [False, True])
def test_a_transition_moves_a_few_times_k_and_v_however_many_frames_there_are(size, tiara):
    """A copy for each frame would move them over 60 times."""
    k_and_v = 2 * size.frames * size.rows * size.columns * size.heads * 128 * size.dtype.itemsize
    added = counted(size, tiara=tiara, transition=True).moved - counted(size, tiara=tiara).moved
    assert 0 < added < 8 * k_and_v


def test_traffic_of_known_operations():
    x = torch.zeros(10, 25)
    with traffic.Traffic("cpu") as seen:
        y = (x.T + x[0, :, None]).mul_(2)
        del y
        x[:5].copy_(x[5:])
        x.clone()
    assert (seen.launches, seen.moved, seen.peak) == (4, 2100 + 2000 + 1000 + 2000, 1000)
