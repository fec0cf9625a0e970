from dataclasses import replace
from itertools import islice
from math import sqrt

import pytest
import torch
from comfyui_tiara.tiara.sampling import solver
from comfyui_tiara.tiara.sampling.engine import Engine
from comfyui_tiara.tiara.sampling.plans.queue import PRESETS, Queue
from comfyui_tiara.tiara.sampling.plans.rollout import SCHEMES, Guidance, Rollout
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)


def even(steps):
    return [1 - index / steps for index in range(steps + 1)]


def start(engine, shape, known=None):
    x = torch.zeros(shape)
    for frame, latent in (known or {}).items():
        x[frame] = latent
    return engine.start(x, (known or {}).keys())


def run(engine, sweeps, shape, denoise, known=None, batch=2):
    state = start(engine, shape, known)
    engine.run(state, sweeps, lambda requests: [denoise(request) for request in requests], batch, lambda: None)
    return state


def mixing(request):
    """A stand-in model whose every output depends on every input frame, level and position."""
    weights = (
        torch.tensor(request.view.sigmas).view(-1, 1, 1, 1, 1) + torch.arange(len(request.x)).view(-1, 1, 1, 1, 1) / 9
    )
    return torch.tanh(request.x * weights + (request.x * weights).mean(0))


def check(sweeps, length, sigmas, window, known):
    steps = dict.fromkeys(set(range(length)) - known, 0)
    estimated = set()
    for sweep in sweeps:
        written = [frame for each in sweep.windows for frame in each.written]
        assert len(written) == len(set(written))
        for each in sweep.windows:
            assert len(each.frames) == min(window, length)
            assert list(each.frames) == sorted(set(each.frames)) and each.frames[0] >= 0 and each.frames[-1] < length
            assert sum(view.weight for view in each.views) == pytest.approx(1)
            for view in each.views:
                for frame, level in zip(each.frames, view.sigmas, strict=True):
                    if frame in each.written:
                        assert level == sigmas[steps[frame]]
                    elif steps.get(frame) == 0:  # nothing is known of it yet
                        assert level == sigmas[0]
                    elif frame in steps and steps[frame] < len(sigmas) - 1 and level != sigmas[steps[frame]]:
                        assert frame in estimated
        for frame in written:
            steps[frame] += 1
        estimated = {frame for frame in estimated.union(written) if frame >= sweep.needed_from}
    assert set(steps.values()) <= {len(sigmas) - 1}


@seeded
@given(
    st.data(),
    st.integers(1, 40),
    st.integers(1, 12),
    st.integers(2, 22),
    st.sets(st.integers(0, 39), max_size=4),
    st.integers(0, 25),
)
def test_every_plan_takes_every_frame_through_every_step_once(data, length, steps, window, keyframes, given_first):
    known = {frame for frame in keyframes | set(range(given_first - 15)) if frame < length}
    context = data.draw(st.integers(0, window - 1))
    ahead = data.draw(st.integers(0, window - 1 - context))
    guides = data.draw(st.integers(0, window - 1 - context - ahead))
    block, lag, finish = (data.draw(st.integers(low, 13)) for low in (1, 1, 0))
    plans = [Queue.preset(name, window, steps) for name in PRESETS]
    plans.append(
        Queue(
            window,
            block,
            lag,
            context,
            data.draw(st.sampled_from([0, 0.5, 1])),
            data.draw(st.booleans()),
            ahead,
            guides,
            data.draw(st.booleans()),
            finish,
            data.draw(st.booleans()),
        )
    )
    plans.append(Rollout(window, max(1, context), Guidance(data.draw(st.sampled_from(SCHEMES)), 1.5, 0.3, 1.0), 0.02))
    for plan in plans:
        check(plan.sweeps(length, even(steps), known), length, even(steps), window, known)


@pytest.mark.parametrize("name", PRESETS)
def test_only_the_first_frame_is_generated_in_the_place_of_a_first_frame(name):
    for sweep in Queue.preset(name, 21, 30).sweeps(120, even(30)):
        assert all(each.frames[0] == 0 or each.frames[0] not in each.written for each in sweep.windows)


@pytest.mark.parametrize("context", [0, 2], ids=["partitions", "lookahead"])
def test_fifo_in_its_steady_state_is_the_papers_iteration(context):
    """The paper's loop: a queue with a clean prefix, windows at fixed strides, and a shift after each pass."""
    size, sigmas, length = 4, even(12), 40
    engine = Engine(sigmas, solver.flow, seed=3)
    plan = list(replace(Queue.preset("fifo", size, 12), context=context).sweeps(length, sigmas))
    state = run(engine, plan[:15], (length, 1, 2, 2, 2), mixing)
    head = state.steps.index(11)
    queue, fresh, emitted = list(state.x[head - context : head + 12].clone()), iter(state.x[head + 12 :].clone()), []
    slots = [0.0] * context + sigmas[-2::-1]
    for _ in range(10):
        before = list(queue)
        for first in range(0, 12, size - context):
            x, own = torch.stack(before[first : first + size]), slots[first : first + size]
            estimate = mixing(type("Request", (), {"x": x, "view": type("View", (), {"sigmas": own})}))
            for place in range(context, size):
                queue[first + place] = x[place] - (x[place] - estimate[place]) / own[place] / 12
        emitted.append(queue[context])
        queue = [*queue[1:], next(fresh)]
    found = run(engine, plan, (length, 1, 2, 2, 2), mixing).x[head : head + 10]
    assert (found - torch.stack(emitted)).abs().max() < 1e-5


def test_hand_set_blocks_pose_their_context_with_less_noise():
    plan, seen = Queue.preset("default", 8, 2), []
    run(
        Engine(even(2), solver.flow, 0),
        plan.sweeps(13, even(2)),
        (13, 1, 4, 32, 32),
        lambda r: seen.append(r) or r.x * 0 + 5,
    )
    assert seen[-1].view.sigmas == (0.5,) * 8 and seen[-1].window.written == tuple(range(8, 13))
    noise = 0.5 * plan.context_noise
    assert (float(seen[-1].x[:3].mean()), float(seen[-1].x[:3].std())) == pytest.approx(
        (5 * 0.5 + (0.5 - noise) / 32, noise),
        abs=0.02,  # the stand-in for a flat picture is capped
    )


@pytest.mark.parametrize("name", PRESETS)
def test_only_the_latent_grows_with_the_length(name):
    def most_held(length):
        engine, held = Engine(even(8), solver.flow, 0), []
        state = start(engine, (length, 1, 1, 1, 1))
        sweeps = Queue.preset(name, 8, 8).sweeps(length, even(8))
        engine.run(
            state,
            sweeps,
            lambda requests: [r.x for r in requests],
            2,
            lambda: held.append(len(state.estimates) + len(state.pending)),
        )
        return max(held)

    assert most_held(200) == most_held(80) < 40


def gaussian_error(convention, steps, preset="fifo", **options):
    """Data is N(0.7, 0.5²), for which the denoiser and the end of each trajectory are known exactly."""
    mean, spread = 0.7, 0.5
    sigmas = even(steps) if convention is solver.flow else [(2 * share + 0.3) ** 5 for share in even(steps - 1)] + [0.0]

    def denoise(request):
        a, b = torch.tensor([convention(level) for level in request.view.sigmas]).T[..., None, None, None, None]
        return mean + a * spread**2 * (request.x - a * mean) / (a**2 * spread**2 + b**2)

    engine, shape = Engine(sigmas, convention, seed=1, **options), (12, 1, 4, 16, 16)
    (a, b), first = convention(sigmas[0]), start(engine, shape).x
    end = run(engine, Queue.preset(preset, 6, steps).sweeps(12, sigmas), shape, denoise).x
    exact = mean + spread * (first - a * mean) / sqrt(a**2 * spread**2 + b**2)
    return float((end - exact).square().mean().sqrt()), float(end.mean()), float(end.std())


@pytest.mark.parametrize("convention", [solver.flow, solver.scaled, solver.preserving])
@pytest.mark.parametrize("preset", PRESETS)
def test_solvers_converge_at_their_order_on_a_gaussian(convention, preset):
    first, second = (
        [gaussian_error(convention, steps, preset, second_order=order)[0] for steps in (32, 64)]
        for order in (False, True)
    )
    assert first[0] / first[1] == pytest.approx(2, rel=0.1)
    assert second[0] / second[1] > (
        2.8 if convention is solver.flow else 3.3
    )  # log-SNR steps stay wide at both ends of a flow
    assert second[1] < first[1] / 5


@pytest.mark.parametrize("convention", [solver.flow, solver.scaled, solver.preserving])
def test_ancestral_steps_keep_the_distribution(convention):
    error, mean, spread = gaussian_error(convention, 200, eta=1.0)
    assert (mean, spread) == pytest.approx((0.7, 0.5), abs=0.025)
    assert error > 0.3


def test_tail_noise_is_correlated_and_keeps_its_variance():
    for correlation in (0.0, 0.8):
        x = start(Engine(even(4), solver.flow, 0, tail_correlation=correlation), (200, 1, 4, 16, 16)).x
        coarse = x.mean((-1, -2)) * 16
        assert (float(x.std()), float(coarse.std())) == pytest.approx((1, 1), abs=0.08)
        assert float((coarse[1:] * coarse[:-1]).mean()) == pytest.approx(correlation, abs=0.12)


@pytest.mark.parametrize(
    "scheme, scale, expected",
    [
        ("fractional", 1, {(0, 0): 1}),
        ("vanilla", 3, {(0, 0): 3, (1, 1): -2}),
        ("fractional", 3, {(0, 0): 1, (0.3, 0.3): 2, (1, 1): -2}),
        ("temporal", 3, {(0, 0): 1, (1, 0): 1, (0, 1): 1, (1, 1): -2}),
        ("combined", 3, {(0, 0): 1, (0.3, 0.3): 1, (1, 0): 0.5, (0, 1): 0.5, (1, 1): -2}),
    ],
)
def test_history_branches(scheme, scale, expected):
    views = Guidance(scheme, scale, 0.3, 1.0).views([0.0, 0.0, 0.6], (0, 1))
    assert {view.sigmas: view.weight for view in views} == {
        (*history, 0.6): weight for history, weight in expected.items()
    }
    assert [view.sigmas[:2] for view in views if view.blind] == [(1, 1)] * (scale != 1)


def test_rollout_shows_given_frames_clean_and_its_own_slightly_noised():
    plan, seen = Rollout(6, 3, Guidance("vanilla", 2, 0.3, 1.0), 0.02), []
    picture = torch.full((1, 4, 16, 16), 5.0)
    state = run(
        Engine(even(2), solver.flow, 0),
        plan.sweeps(7, even(2), {0, 1}),
        (7, *picture.shape),
        lambda r: seen.append(r) or r.x * 0 + 5,
        {0: picture, 1: picture},
    )
    with_history, without = seen[-2:]
    assert with_history.view.sigmas == (0, 0.02, 0.02, 0.02, 0.02, 0.5)
    assert torch.equal(with_history.x[0], picture) and float(with_history.x[1].std()) == pytest.approx(0.02, rel=0.1)
    assert abs(without.x[:5].mean()) < 0.1 and torch.equal(without.x[5], with_history.x[5])
    assert torch.allclose(state.x, torch.tensor(5.0))


@pytest.mark.parametrize("keyframe", range(8, 30))
def test_the_frame_before_a_keyframe_is_made_with_it_in_view(keyframe):
    sweeps = Rollout(8, 4, Guidance("vanilla", 1, 0.3, 1.0), 0.02).sweeps(30, even(1), {0, keyframe})
    (window,) = [sweep.windows[0] for sweep in sweeps if keyframe - 1 in sweep.windows[0].written]
    assert keyframe in window.frames


@pytest.mark.parametrize("name", PRESETS)
def test_a_run_can_stop_at_any_call_and_go_on(name):
    sigmas, shape = even(6), (14, 1, 2, 2, 2)
    engine, plan = Engine(sigmas, solver.flow, 5, second_order=True, eta=0.5), Queue.preset(name, 5, 6)
    whole, state = run(engine, plan.sweeps(14, sigmas), shape, mixing, batch=1), start(engine, shape)

    def stop():
        raise InterruptedError

    for _ in range(500):
        try:
            engine.run(
                state,
                islice(plan.sweeps(14, sigmas), state.sweep, None),
                lambda requests: list(map(mixing, requests)),
                1,
                stop,
            )
            break
        except InterruptedError:
            continue
    assert torch.equal(state.x, whole.x) and not state.estimates
