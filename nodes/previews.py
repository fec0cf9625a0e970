"""What the panels in `js/` ask the server, so that no rule is written twice. Nothing here loads a model."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from ..tiara.host.editor import graphs, pictures, runs, stills
from ..tiara.host.editor.forecast import NextRun
from ..tiara.host.editor.guess import Sampler
from ..tiara.host.editor.outline import video_frames
from ..tiara.prompts import timeline
from ..tiara.prompts.cast import characters
from ..tiara.prompts.lines import Line, ScriptError
from ..tiara.prompts.schedule import Schedule
from ..tiara.prompts.script import Hold, Script, component_names, parse
from ..tiara.prompts.split import write_flags
from .costs import cost, guess, makes_clips, sampler, settings_of
from .prompts import STANDARD

MAX_REQUEST = 16_000_000  # bytes
MAX_SETTING = 10_000  # characters
EDGES = ("start", "end")


def _parser(fps: float, components: str = STANDARD, style: str = "", **options: Any) -> timeline.Parse:
    if not 1 <= fps <= 240:
        raise ValueError("fps must lie between 1 and 240.")
    for name, text in (("style", style), ("components", components)):
        if len(text) > MAX_SETTING:
            raise ValueError(f"{name} is longer than {MAX_SETTING:,} characters. Shorten it.")
    return partial(parse, fps=fps, components=component_names(components), style=style, **options)


def script(script: str, move: Any = None, reroll: Any = None, **settings: Any) -> dict[str, Any]:
    """`move` is (scene, "start" or "end", frames, whether it leaves an edge that it touches). `reroll` is (scene, seed)."""
    read = _parser(**settings)
    parsed = read(script)
    if move:
        index, edge, by, alone = move
        frame = getattr(parsed.holds[index], edge) + int(by)
        return {"script": timeline.retime(parsed, read, index, edge, frame, alone)}
    if reroll:
        return {"script": timeline.reseed(parsed, read, reroll[0], int(reroll[1]))}
    return {"scenes": _scenes(parsed), "components": parsed.components, "notices": parsed.notices}


def _scenes(script: Script) -> list[dict[str, Any]]:
    holds, names = script.holds, characters(script)
    return [
        {
            "start": hold.start,
            "end": hold.end,
            "limits": {edge: [timeline.limits(holds, index, edge, alone) for alone in (False, True)] for edge in EDGES},
            "parts": prompt.parts,
            "flags": write_flags(prompt).strip(),
            "cut": hold.is_cut,
            "picture": None if prompt.directions.picture is None else prompt.directions.picture + 1,
            "characters": names[index],
        }
        for index, (hold, prompt) in enumerate(zip(holds, script.prompts, strict=True))
    ]


def film(
    graph: graphs.Graph,
    workflow: str | None,
    node: str,
    varying: list[str],
    script: str,
    fps: float = 0,
    **settings: Any,
) -> dict[str, Any]:
    """For a script's node: a lane for each sampler that reads it a window at a time, and a still of each scene.

    If `fps` is 0, the reply has that of the last run, or else a guess.
    """
    samplers = [Sampler(graph, key, workflow) for key in graphs.samplers_of(graph, node)]
    samplers = [each for each in samplers if makes_clips(settings_of(each))]
    if not samplers:
        return {"lanes": [], "stills": []}
    histories = [runs.of_sampler(workflow, each.key) for each in samplers]
    ran = (run.outline.fps for history in histories for run in history if run.outline)
    fps = fps or samplers[0].value("fps", node) or next(ran, 0) or guess(samplers[0]).fps
    read = _parser(fps, **settings)
    next_run = NextRun(graph, node, read(script), read, varying)
    found = [stills.of_scenes(history[0], next_run) for history in reversed(histories) if history]
    return {
        "fps": fps,
        "lanes": [_lane(each, history, next_run) for each, history in zip(samplers, histories, strict=True)],
        "stills": [next(filter(None, own), None) for own in zip(*found, strict=True)],
    }


def _lane(sampler: Sampler, history: list[runs.Run], next_run: NextRun) -> dict[str, Any]:
    """Its windows count the script's frames. Where no run has shown how they lie, they are estimated."""
    lane: dict[str, Any] = {"node": sampler.key, "windows": []}
    if history:
        forecast = next_run.forecast(history)
        windows = [(frames.start, frames.stop, state) for frames, state in forecast.windows if frames]
        lane |= {"windows": windows, "scenes": forecast.of_scenes(next_run.script), "doubt": forecast.doubt}
    if not lane["windows"]:
        with suppress(ValueError):  # the sampler's own panel shows it
            found = guess(sampler)
            stretches = (video_frames(found.family, step.shown, found.offset) for step in found.steps or ())
            lane["windows"] = [(frames.start, frames.stop, "estimated") for frames in stretches if frames]
    return lane


def blend(method: str) -> dict[str, Any]:
    """What a frame in a transition reads, by [inside the layer range][inside the step range]."""
    schedule = Schedule([Hold(frame, frame, Line(1, "")) for frame in (0, 2, 4)], method)
    mixes = [[schedule.mix(3, steps, layers) for steps in (False, True)] for layers in (False, True)]
    return {"reads": [["blend" if mix.weight else "earlier" if mix.first else "first" for mix in row] for row in mixes]}


def _reply(function: Callable[..., dict[str, Any]], body: bytes) -> web.Response:
    """A user's mistake is an ordinary answer, to be shown in the panel."""
    try:
        if len(body) > MAX_REQUEST:
            raise ValueError("This is too large to show.")
        return web.json_response(function(**json.loads(body)))
    except ValueError as error:
        line = error.line.number if isinstance(error, ScriptError) else None
        return web.json_response({"error": str(error), "line": line})
    except (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        return web.json_response({"error": f"The request is malformed: {error}"}, status=400)


async def _answer(function: Callable[..., dict[str, Any]], request: web.Request) -> web.Response:
    return await asyncio.to_thread(_reply, function, await request.read())


async def _picture(function: Callable[[runs.Run, int], bytes | None], request: web.Request) -> web.Response:
    try:
        run, number = runs.named(request.match_info["run"]), int(request.match_info["number"])
        body = await asyncio.to_thread(function, run, number)
    except LookupError:
        raise web.HTTPNotFound from None
    return web.Response(body=body, content_type="image/webp", headers={"Cache-Control": "private, max-age=86400"})


def register(routes: web.RouteTableDef) -> None:
    for function in (script, film, blend, sampler, cost):
        routes.post(f"/tiara/{function.__name__}")(partial(_answer, function))
    for picture in (pictures.still, pictures.preview):
        routes.get(rf"/tiara/{picture.__name__}/{{run}}/{{number:\d{{1,9}}}}")(partial(_picture, picture))
