"""What the panels in `js/` ask the server, so that no rule is written twice. Nothing here reads a file or a model."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aiohttp import web

from ..tiara.prompts import timeline
from ..tiara.prompts.lines import Line, ScriptError
from ..tiara.prompts.schedule import Schedule
from ..tiara.prompts.script import Hold, Script, component_names, parse
from ..tiara.prompts.split import write_flags
from ..tiara.sampling.plans.blocks import Blocks, usual_overlap
from ..tiara.sampling.plans.queue import Queue
from ..tiara.sampling.plans.rollout import Rollout
from ..tiara.sampling.timeline import TimeGrid
from . import widgets
from .plans import HistoryWidgets, QueueWidgets
from .prompts import STANDARD

COUNTED_WINDOWS = 12  # the cost of a longer video is scaled up from this many
MAX_COUNTED = 2_000_000  # latent frames in all passes


def script(script: str, fps: float, components: str = STANDARD, move: Any = None, **options: Any) -> dict[str, Any]:
    """`move` is (prompt, "start" or "end", frame)."""
    if not 1 <= fps <= 240:
        raise ValueError("fps must lie between 1 and 240.")

    def read(text: str) -> Script:
        return parse(text, fps, components=component_names(components), **options)

    text = timeline.retime(script, fps, read, *move) if move else script
    parsed = read(text)
    prompts = [
        {
            "start": hold.start,
            "end": hold.end,
            "line": hold.line.number,
            "parts": prompt.parts,
            "flags": write_flags(prompt).strip(),
            "cut": hold.is_cut,
        }
        for hold, prompt in zip(parsed.holds, parsed.prompts, strict=True)
    ]
    return {"script": text, "prompts": prompts, "components": parsed.components, "notices": parsed.notices}


def blend(method: str) -> dict[str, Any]:
    """What a frame in a transition reads, by [inside the layer range][inside the step range]."""
    schedule = Schedule([Hold(frame, frame, Line(1, "")) for frame in (0, 2, 4)], method)
    mixes = [[schedule.mix(3, steps, layers) for steps in (False, True)] for layers in (False, True)]
    return {"reads": [["blend" if mix.weight else "earlier" if mix.first else "first" for mix in row] for row in mixes]}


def _passes(
    chosen: QueueWidgets | HistoryWidgets, size: int, length: int, steps: int, grid: TimeGrid, cfg: float
) -> Iterator[tuple[int, int]]:
    """(passes, latent frames in each). No model is loaded, so clips get the largest of the usual overlaps."""
    plan: Queue | Rollout
    if isinstance(chosen, HistoryWidgets):
        plan = chosen.plan(size, grid, float, 1.0)
    elif chosen.is_stepwise:
        plan = chosen.plan(size, steps, grid, cfg)
    else:
        blocks = Blocks(size, usual_overlap(size) if chosen.context < 0 else grid.latents_in(chosen.context))
        yield from ((steps * (1 + (cfg != 1)), len(window.frames)) for window in blocks.windows(length))
        return
    for sweep in plan.sweeps(length, [1 - step / steps for step in range(steps + 1)]):
        for window in sweep.windows:
            yield sum(1 + bool(view.text and cfg != 1) for view in window.views), len(window.frames)


def cost(frames: int | None, stride: int, window: int, steps: int, cfg: float, **settings: Any) -> dict[str, Any]:
    """Passes of one window through the model. Without `frames`, only the ratio to ordinary sampling holds."""
    if not (1 <= steps <= 1000 and 1 <= stride < window <= widgets.MAX_FRAMES):
        raise ValueError("window must hold at least two latent frames, and steps must lie between 1 and 1000.")
    grid = TimeGrid(stride)
    size, length = grid.latents_for(window), grid.latents_for(max(1, frames or COUNTED_WINDOWS * window))
    counted = min(length, COUNTED_WINDOWS * size)
    if counted * steps > MAX_COUNTED:
        raise ValueError("This run is too large to count.")
    chosen = QueueWidgets(**settings) if "preset" in settings else HistoryWidgets(**settings)
    passes = evaluated = 0
    for count, latents in _passes(chosen, size, counted, steps, grid, cfg):
        passes, evaluated = passes + count, evaluated + count * latents
        if evaluated > MAX_COUNTED:
            raise ValueError("This run is too large to count.")
    ordinary = steps * (1 + (cfg != 1))
    return {
        "passes": round(passes * length / counted),
        "clips": evaluated / min(size, counted) * length / counted / ordinary,
        "ratio": evaluated / counted / ordinary,
        "at_most": isinstance(chosen, QueueWidgets) and not chosen.is_stepwise and chosen.context < 0 and length > size,
    }


async def _answer(function: Callable[..., dict[str, Any]], request: web.Request) -> web.Response:
    """A user's mistake is an ordinary answer, to be shown in the panel."""
    try:
        return web.json_response(await asyncio.to_thread(function, **await request.json()))
    except ValueError as error:
        line = error.line.number if isinstance(error, ScriptError) else None
        return web.json_response({"error": str(error), "line": line})
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        return web.json_response({"error": f"The request is malformed: {error}"}, status=400)


def register(routes: web.RouteTableDef) -> None:
    for function in (script, blend, cost):
        routes.post(f"/tiara/{function.__name__}")(partial(_answer, function))
