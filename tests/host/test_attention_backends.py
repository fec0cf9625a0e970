"""The user's choice of attention in ComfyUI reaches TiARA, on the route of large inputs."""

from functools import partial

import comfy.ldm.modules.attention as host
import comfy.model_management
import comfy.ops
import pytest
import torch
from attention_packages import install
from comfyui_tiara.tiara.attention import backends, kernels
from comfyui_tiara.tiara.host.patching import attention, backend
from comfyui_tiara.tiara.host.patching.backend import chosen
from drive import blend, denoise, gap, tiara, with_options
from oracles import algorithm_1, replaced
from tiny import CASES
from torch.nn.attention import SDPBackend
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(kernels, "SMALL", 0)


def attention_override_sage(backend, *args, **kwargs):
    """Named as in KJNodes' Patch Sage Attention."""
    return backend(*args, **kwargs)


@pytest.mark.parametrize("name", ["wan", "wan_reference", "ltx_guided", "hunyuan_15", "cogvideox", "minimax", "mochi"])
def test_the_route_of_large_inputs_is_algorithm_1(name):
    case = CASES[name]
    x, positive, negative = case.latent(), case.prompt(1), case.prompt(2)
    with replaced(case, algorithm_1(case)) as reference:
        expected = denoise(reference, x, positive, negative=negative)
    assert max(map(gap, denoise(tiara(case.model), x, positive, negative=negative), expected)) < 1e-4


def test_kernels_come_in_the_hosts_order(monkeypatch):
    order = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    monkeypatch.setattr(comfy.ops, "SDPA_BACKEND_PRIORITY", order, raising=False)
    rest = (*(backends.TORCH[each.name] for each in order[:3]), backends.CPU)
    for function, first in (
        (host.attention_sage, (backends.SAGE,)),
        (host.attention_flash, (backends.FLASH_ATTN,)),
        (host.attention_pytorch, ()),
    ):
        monkeypatch.setattr(host, "optimized_attention", function)
        assert chosen({}).kernels == first + rest


@pytest.mark.parametrize(
    "is_nvidia, cards, is_installed, wish, expected",
    [
        (True, [(8, 6), (12, 0)], True, "", True),
        (True, [(8, 6)], True, "0", False),
        (True, [(8, 6)], False, "", False),
        (True, [(8, 6), (7, 5)], True, "", False),
        (False, [(11, 0)], True, "", False),
        (False, [(11, 0)], True, "1", True),
    ],
)
def test_triton_is_used_where_it_is_supported(monkeypatch, is_nvidia, cards, is_installed, wish, expected):
    monkeypatch.setattr(backend, "_suits_triton", backend._suits_triton.__wrapped__)
    monkeypatch.setattr(backend, "find_spec", lambda _: is_installed)
    monkeypatch.setattr(comfy.model_management, "is_nvidia", lambda: is_nvidia)
    monkeypatch.setattr(comfy.model_management, "get_all_torch_devices", lambda **_: range(len(cards)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setenv("TIARA_TRITON", wish)
    found = chosen({})
    monkeypatch.undo()  # before the models of those cards are unloaded
    assert found.triton == expected


@pytest.mark.parametrize("name, uses_it", [("wan", True), ("minimax", True), ("ltx_guided", False)])
@pytest.mark.parametrize("lie", [None, "base 2"])
def test_sage_from_another_packs_node(monkeypatch, caplog, name, uses_it, lie):
    """The host keeps SageAttention away from LTX's guide masks, and so does the pack."""
    case, calls = CASES[name], install(monkeypatch, lie)
    model, x, prompt = tiara(case.build(torch.bfloat16)), case.latent(), case.prompt(1)
    expected = denoise(model, x, prompt)[0]
    assert not calls
    found = denoise(with_options(model, optimized_attention_override=attention_override_sage), x, prompt)[0]
    assert bool(calls) == uses_it and (found - expected).norm() < 0.05 * expected.norm()
    assert torch.equal(found, expected) == bool(lie or not uses_it)
    assert ("SageAttention failed" in caplog.text) == bool(lie and uses_it) and "Another node" not in caplog.text


def test_an_override_that_is_passed_over_is_reported(caplog):
    case = CASES["wan"]
    model = with_options(case.model, optimized_attention_override=lambda backend, *args, **kw: backend(*args, **kw))
    denoise(model, case.latent(), blend([case.prompt(1), case.prompt(2)], [0, 16], 12))
    assert "Another node" not in caplog.text
    denoise(tiara(model), case.latent(), case.prompt(1))
    assert "Another node replaces this model's attention" in caplog.text


@pytest.mark.parametrize("name", ["hunyuan_15", "cogvideox", "minimax"])
@pytest.mark.parametrize("is_padded", [False, True])
def test_a_transition_in_joint_attention_copies_k_and_v_once(monkeypatch, name, is_padded):
    if name == "hunyuan_15" and not comfy.model_management.cpu_mode():
        pytest.skip("CUDA's kernels do not take the tiny model's heads of 12 channels")
    case, layers, running = CASES[name], [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if running:
                layers[-1]["launches"] += "attention" in str(func)
                sources = args[0] if isinstance(args[0], list) else args
                reads = [x for x in sources if isinstance(x, torch.Tensor) and any(map(partial(is_in, x), running))]
                if not func.is_view and "attention" not in str(func) and "new_" not in str(func):
                    layers[-1]["copied"] += sum(x.numel() for x in reads) / sum(x.numel() for x in running)
            return result

    def is_in(x, whole):
        return x.untyped_storage().data_ptr() == whole.untyped_storage().data_ptr()

    def watched(self, q, k, v, mask, plain):
        running.extend([k.clone(), v.clone()])
        layers.append({"launches": 0, "copied": 0})
        original(self, q, k, v, mask, plain)  # any checks of the kernels
        with Watch():
            out = original(self, q, *running, mask, plain)
        running.clear()
        return out

    original = attention._Layer.__call__
    monkeypatch.setattr(attention._Layer, "__call__", watched)
    x, prompts = case.latent(11), [case.prompt(1), case.prompt(2)]
    story = blend(prompts, [0, 8 * case.stride], 7 * case.stride, [{"is_padded": is_padded}] * 2, method="interpolate")
    denoise(case.model, x, story)
    assert layers and all(layer["launches"] <= 6 and layer["copied"] <= 1 for layer in layers)
    layers.clear()
    denoise(tiara(case.model), x, story)
    assert layers and all(4 < layer["launches"] <= 8 for layer in layers)  # a hold takes 4
