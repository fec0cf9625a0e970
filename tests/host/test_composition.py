"""Our patches beside other nodes, and when the host is not as expected."""

import sys
import threading
from types import SimpleNamespace

import comfy.ldm.wan.model
import comfy.model_management
import comfy.model_patcher
import comfy.multigpu
import comfy.sd
import comfy.supported_models
import comfy_extras.nodes_easycache
import comfy_extras.nodes_slg
import comfy_extras.nodes_torch_compile
import comfyui_version
import pytest
import torch
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_execution.utils import CurrentNodeContext
from comfyui_tiara.nodes import patches
from comfyui_tiara.tiara.host import report
from comfyui_tiara.tiara.host.media import demo
from comfyui_tiara.tiara.host.models.wan import Wan
from drive import blend, denoise, gap, ksample, node, sample, tiara, with_options
from oracles import algorithm_1, replaced
from tiny import CASES, UNET, WAN, Case

CASE = CASES["wan"]
PROMPT = CASE.prompt(1)


def story(start=16):
    return blend([PROMPT, CASE.prompt(2)], [0, start], 12)


def test_another_packs_override_before_or_after():
    x, served = CASE.latent(), []

    def override(backend, q, k, *args, **kwargs):
        served.append(k.shape[-2])
        return backend(q, k, *args, **kwargs)

    expected = denoise(tiara(CASE.model, first_layer=1), x, story())[0]
    for model in (
        tiara(with_options(CASE.model, optimized_attention_override=override), first_layer=1),
        with_options(tiara(CASE.model, first_layer=1), optimized_attention_override=override),
    ):
        served.clear()
        assert torch.equal(denoise(model, x, story())[0], expected)
        assert served.count(72) == 1 and served.count(5) > 4


def test_nothing_is_left_behind_after_a_run_or_a_cancel():
    x, network = CASE.latent(), CASE.model.model.diffusion_model
    before = ksample(CASE.model, x, PROMPT)
    sample(tiara(CASE.model), CASE.latent(9), story(), preset="fifo")

    def cancel(*_):
        raise comfy.model_management.InterruptProcessingException

    handle = network.blocks[2].register_forward_pre_hook(cancel)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        ksample(tiara(CASE.model), x, story())
    handle.remove()
    assert torch.equal(ksample(CASE.model, x, PROMPT), before)
    assert not any({"forward", "process_timestep"} & vars(module).keys() for module in CASE.model.model.modules())


def test_our_nodes_in_any_order_or_twice():
    x = CASE.latent()

    def fused(model):
        return node(patches.WindowFusion, model=model, window=13, stride=4, freenoise=False)

    def out(model):
        return denoise(model, x, story())[0]

    once = out(tiara(CASE.model))
    assert torch.equal(out(tiara(tiara(CASE.model, alpha=9))), once)
    assert torch.equal(out(tiara(tiara(CASE.model, last_layer=1), first_layer=2)), once)
    assert torch.equal(out(fused(tiara(CASE.model))), out(tiara(fused(fused(CASE.model)))))
    assert gap(out(fused(tiara(CASE.model))), once) > 1e-3


def test_step_and_layer_ranges():
    x = CASE.latent()
    early = tiara(CASE.model, end_percent=0.5)
    assert torch.equal(denoise(early, x, PROMPT, 0.95)[0], denoise(tiara(CASE.model), x, PROMPT, 0.95)[0])
    assert torch.equal(denoise(early, x, PROMPT, 0.8)[0], denoise(CASE.model, x, PROMPT, 0.8)[0])
    with pytest.raises(ValueError, match="from 0 to 3"):
        denoise(tiara(CASE.model, first_layer=4), x, PROMPT)


def test_a_start_image_is_spared_by_the_corners():
    case = CASES["wan_i2v"]
    x, mask = case.latent(), torch.ones(1, 1, 6, 8, 6)
    mask[:, :, 0] = 0
    prompt = [
        [text, extras | {"concat_latent_image": case.latent(), "concat_mask": mask}] for text, extras in case.prompt(1)
    ]
    with replaced(case, algorithm_1(case, anchors=(0,))) as reference:
        assert gap(denoise(tiara(case.model), x, prompt)[0], denoise(reference, x, prompt)[0]) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_other_precisions(dtype):
    weights = {name: weight.clone() for name, weight in CASE.model.model.diffusion_model.state_dict().items()}
    config = {"config": '{"transformer": {"num_heads": 2, "text_dim": 16}}'}
    model = comfy.sd.load_diffusion_model_state_dict(weights, {"dtype": dtype}, config)
    if dtype != torch.float8_e4m3fn:
        model.set_model_compute_dtype(dtype)
    arguments = (CASE.latent(9), story())
    exact = sample(tiara(CASE.model), *arguments, preset="fifo")
    assert 0 < (sample(tiara(model), *arguments, preset="fifo") - exact).std() / exact.std() < 0.1


def test_a_lora_with_partial_offload():
    x, name = CASE.latent(), "diffusion_model.blocks.1.self_attn.q"
    lora = {f"{name}.lora_up.weight": torch.randn(24, 2), f"{name}.lora_down.weight": torch.randn(2, 24)}
    merged = CASE.build()
    merged.model.get_submodule(name).weight += lora[f"{name}.lora_up.weight"] @ lora[f"{name}.lora_down.weight"]
    model = comfy.sd.load_lora_for_models(tiara(CASE.build()), None, lora, 1.0, 0.0)[0]
    expected = denoise(tiara(merged), x, story())[0]
    assert gap(denoise(model, x, story())[0], expected) < 1e-4
    assert gap(denoise(tiara(CASE.model), x, story())[0], expected) > 1e-3
    offloaded, load = [], model.partially_load

    def tight(device, extra_memory, **kwargs):
        load(device, 1, **kwargs)
        offloaded.append(model.model.lowvram_patch_counter)

    comfy.model_management.unload_all_models()
    model.partially_load = tight
    assert gap(denoise(model, x, story())[0], expected) < 1e-4 and offloaded[0] > 0


def test_skip_layer_guidance():
    def guided(model):
        return comfy_extras.nodes_slg.SkipLayerGuidanceDiT.execute(
            model, 3.0, 0.0, 1.0, double_layers="1", single_layers=""
        ).args[0]

    x = CASE.latent()
    with replaced(CASE, algorithm_1(CASE)) as reference:
        expected = denoise(guided(reference), x, PROMPT)[0]
    assert gap(denoise(guided(tiara(CASE.model)), x, blend([PROMPT, PROMPT], [0, 16], 12))[0], expected) < 1e-4
    assert gap(denoise(tiara(CASE.model), x, PROMPT)[0], expected) > 0.01


@pytest.mark.parametrize("compile_first", [True, False])
def test_torch_compile(compile_first):
    graphs = []

    def compiled(model):
        model = model.clone()
        options = {"guard_filter_fn": comfy_extras.nodes_torch_compile.skip_torch_compile_dict}
        set_torch_compile_wrapper(
            model, backend=lambda graph, inputs, **_: graphs.append(graph) or graph, options=options
        )
        return model

    torch.compiler.reset()
    x, stock = CASE.latent(), compiled(CASE.model)
    plain = denoise(CASE.model, x, PROMPT)[0]
    assert gap(denoise(stock, x, PROMPT)[0], plain) < 1e-5
    for alpha, start in ((4, 16), (8, 20)):
        model = tiara(stock, alpha=alpha) if compile_first else compiled(tiara(CASE.model, alpha=alpha))
        assert (
            gap(
                denoise(model, x, story(start), negative=PROMPT)[0],
                denoise(tiara(CASE.model, alpha=alpha), x, story(start), negative=PROMPT)[0],
            )
            < 1e-4
        )
    assert (
        gap(
            sample(model, CASE.latent(8), story(), preset="fifo"),
            sample(tiara(CASE.model, alpha=8), CASE.latent(8), story(), preset="fifo"),
        )
        < 1e-4
    )
    assert gap(denoise(stock, x, PROMPT)[0], plain) < 1e-5
    assert graphs


def test_step_caches_work_with_the_patches_and_are_refused_by_the_diagonal():
    for kind in (comfy_extras.nodes_easycache.EasyCacheNode, comfy_extras.nodes_easycache.LazyCacheNode):
        cached = kind.execute(CASE.model, 0.2, 0.15, 0.95, False).args[0]
        x = CASE.latent() * 0
        assert gap(ksample(tiara(cached), x, story(), steps=8), ksample(cached, x, PROMPT, steps=8)) > 0.01
        with pytest.raises(ValueError, match="step cache"):
            sample(cached, x, PROMPT, preset="fifo")


def test_unsupported_models_are_named():
    causal = Case(comfy.supported_models.WAN21_CausalAR_T2V, WAN)
    config = causal.kind(causal.kind.unet_config | WAN)
    config.set_inference_dtype(torch.float32, None)
    model = comfy.model_patcher.ModelPatcher(config.get_model({}), torch.device("cpu"), torch.device("cpu"))
    with pytest.raises(ValueError, match=r"does not support this model \(WAN21_CausalAR\).*Wan; .*LTX-Video"):
        tiara(model)
    image = Case(comfy.supported_models.SD20, UNET, 4, (4, 4), stride=1)
    with pytest.raises(ValueError, match="no motion module"):
        ksample(tiara(image.model), image.latent(), image.prompt(1))


@pytest.mark.parametrize("change", ["attention bypassed", "blocks moved", "wrappers ignored", "other grid"])
def test_a_changed_host_fails_loudly(change, monkeypatch):
    model = tiara(CASE.model)
    if change == "attention bypassed":
        monkeypatch.setattr(comfy.ldm.wan.model, "optimized_attention", lambda q, *_, **__: q)
    elif change == "blocks moved":
        other = CASE.build()
        monkeypatch.setattr(Wan, "blocks", lambda _: other.model.diffusion_model.blocks)
    elif change == "wrappers ignored":
        monkeypatch.setattr(type(model.model), "apply_model", type(model.model)._apply_model)
    else:
        monkeypatch.setattr(Wan, "patch", 1)
    with pytest.raises(RuntimeError, match=f"ComfyUI {comfyui_version.__version__}"):
        ksample(model, CASE.latent(), PROMPT)


def test_randomized_blending_takes_each_frame_from_one_window():
    x = CASE.latent(14)
    stitched = node(patches.RandomizedBlending, model=CASE.model, window=21, overlap=12, seed=0)
    starts, found_cuts = (0, 3, 6, 8), set()
    for sigma in (0.3, 0.4, 0.5, 0.6):
        found = denoise(stitched, x, PROMPT, sigma, CASE.prompt(2))[0]
        # Later windows have one more frame in front, whose output is dropped.
        own = [
            denoise(CASE.model, x[:, :, max(0, start - 1) : start + 6], PROMPT, sigma, CASE.prompt(2))[0][:, :, -6:]
            for start in starts
        ]
        owners = [
            [
                start
                for start, out in zip(starts, own, strict=True)
                if 0 <= frame - start < 6 and gap(found[:, :, frame], out[:, :, frame - start]) < 1e-4
            ]
            for frame in range(14)
        ]
        assert all(len(owner) == 1 for owner in owners) and owners == sorted(owners)
        found_cuts.add(str(owners))
    assert len(found_cuts) > 1


def test_window_fusion_reuses_the_hosts_noise_shuffle():
    seen, model = [], node(patches.WindowFusion, model=CASE.model, window=13, stride=8)
    model.set_model_unet_function_wrapper(
        lambda apply, call: (
            seen.append(call["input"][0, 0, :, 0, 0]) or apply(call["input"], call["timestep"], **call["c"])
        )
    )
    ksample(model, CASE.latent(10) * 0, PROMPT, steps=1)
    assert set(seen[0][4:].tolist()) == set(seen[0][:4].tolist())


def test_multi_gpu_threads(monkeypatch):
    """The host's own multi-GPU route, with the CPU under two names."""
    devices = [torch.device("cpu"), torch.device("cpu", 1)]
    monkeypatch.setattr(comfy.model_management, "get_all_torch_devices", lambda **_: devices)
    model, clip, _ = demo.load()
    prompts = [
        clip.encode_from_tokens_scheduled(clip.tokenize(text)) for text in ("a red ball", "a blue box at night", "")
    ]
    arguments = (torch.zeros(1, 16, 12, 8, 8), blend(prompts[:2], [0, 32], 16), prompts[2])
    expected = sample(tiara(model), *arguments, preset="fifo")
    spread, threads = comfy.multigpu.create_multigpu_deepclones(tiara(model), 2), set()
    spread.set_model_unet_function_wrapper(
        lambda apply, call: threads.add(threading.get_ident()) or apply(call["input"], call["timestep"], **call["c"])
    )
    assert gap(sample(spread, *arguments, preset="fifo"), expected) < 1e-3
    assert len(threads) == 2


def test_notices_show_the_users_text_as_text(monkeypatch):
    sent = []
    instance = SimpleNamespace(client_id="client", send_progress_text=lambda text, *_: sent.append(text))
    instance.prompt_queue = SimpleNamespace(get_current_queue_volatile=lambda: ([], []))
    monkeypatch.setitem(sys.modules, "server", SimpleNamespace(PromptServer=SimpleNamespace(instance=instance)))
    with CurrentNodeContext("prompt", "7"):
        report.notify(["<img src=x onerror=alert(1)>"])
        report.notify(["second"])
    assert sent[-1] == "&lt;img src=x onerror=alert(1)&gt;\nsecond"


def test_a_backend_gets_masks_that_are_aligned_in_memory():
    """CUDA's efficient kernel rejects any other. LTX's prompts are padded to 128 tokens, but can have any more."""
    case, offsets = CASES["ltx"], []

    def override(backend, *args, mask=None, **kwargs):
        offsets.extend([] if mask is None else [mask.data_ptr() % 16])
        return backend(*args, mask=mask, **kwargs)

    prompts = blend([case.prompt(1, 131), case.prompt(2, 129), case.prompt(3, 130)], [0, 16, 40], 8)
    denoise(with_options(case.model, optimized_attention_override=override), case.latent(), prompts)
    assert len(offsets) > 2 and not any(offsets)
