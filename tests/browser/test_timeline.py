"""The timeline during and after runs of the demo model."""

import re

import pytest
from editor import ON_BOTH_FRONT_ENDS
from making_long import make_long, open_official
from playwright.sync_api import expect
from stories import film_graph

pytestmark = ON_BOTH_FRONT_ENDS

FILM = """@ball = a big red ball
0s: @ball moves right on grass at noon
3s: @ball moves up on water at night
5s: a yellow box moves left on sand at sunset --cut
7s-9s: @ball moves down on grass at noon --cut --picture 1"""


def open_film(editor, script, **sampler):
    graph = film_graph(script, **sampler)
    graph["8"] = {"class_type": "LoadImage", "inputs": {"image": "example.png"}}
    graph["2"]["inputs"] |= {"pictures": ["8", 0]} if "--picture" in script else {}
    editor.build(graph, {"2": [0, 0], "4": [540, 0], "9": [900, 0]})
    editor.on("TiARA_Story", "node.setSize([500, 780])")
    return editor.page.locator(".tiara-timeline")


def test_a_reroll_is_forecast_and_only_it_is_sampled(editor, front_end, renderer):
    page, timeline = editor.page, open_film(editor, FILM, seed=len(renderer))
    states, windows = timeline.locator(".tiara-row .tiara-state"), timeline.locator(".tiara-window")
    expect(timeline.locator(".tiara-cut")).to_have_count(2)
    expect(timeline.locator(".tiara-picture")).to_have_text(["1"])
    expect(timeline.locator(".tiara-character > *")).to_have_text(["@ball", "@ball"])
    estimated = timeline.locator(".tiara-window.tiara-estimated").evaluate_all("all => all.map((e) => e.style.left)")
    expect(states).to_have_count(0)
    editor.screenshot(f"{front_end}-{renderer}-before-a-run")

    editor.run()
    expect(states).to_have_text(["reused"] * 4)
    assert windows.evaluate_all("all => all.map((e) => e.style.left)") == estimated
    expect(timeline.locator(".tiara-still[src$='saved=true']")).to_have_count(4)
    for still in timeline.locator(".tiara-still").all():
        expect(still).to_have_js_property("naturalWidth", 64)

    page.get_by_role("button", name="Reroll scene 3").click()
    expect(editor.script_box()).to_have_value(re.compile(re.escape(FILM).replace("cut", r"cut --seed \d+", 1)))
    expect(states).to_have_text(["reused", "reused", "new", "reused"])
    notice = page.get_by_text(f"Reused {timeline.locator('.tiara-window.tiara-reused').count()} of {len(estimated)} ")
    editor.screenshot(f"{front_end}-{renderer}-rerolled")
    editor.run()
    expect(states).to_have_text(["reused"] * 4)
    expect(notice).to_be_visible()

    editor.on("TiARA_QueueSampler", "widget('seed').value += 100; widget('steps').value = 1")
    expect(states).to_have_text(["unknown"] * 4)
    expect(timeline).to_contain_text("steps has changed")
    editor.run()
    expect(states).to_have_text(["reused"] * 4)
    expect(page.get_by_text("Reused ", exact=False).filter(has_text="windows from")).to_have_count(0)
    editor.on("TiARA_QueueSampler", "widget('seed').linkedWidgets[0].value = 'randomize'")
    expect(states).to_have_text(["unknown"] * 4)


def test_only_the_last_runs_notices_are_shown_and_each_once(editor, renderer):
    page, timeline = editor.page, open_film(editor, "0s-1s: a ball <hypernet:x>", steps=1)
    notice = page.get_by_text("Video models take no hypernetworks")
    expect(notice).to_have_count(1)
    editor.run()
    expect(timeline.locator(".tiara-still")).to_have_count(1)
    expect(timeline.locator(".tiara-notice")).to_have_count(0)
    expect(notice).to_have_count(1)
    editor.script_box().fill("0s-1s: a box")
    editor.run()
    expect(notice).to_have_count(0)


def test_a_film_is_seen_while_it_is_sampled_and_can_be_stopped(editor, front_end):
    page, timeline = editor.page, open_film(editor, "0s-1s: a red ball moves up on sand\n3s-60s: a box", steps=10)
    job = editor.queue()
    expect(timeline.locator(".tiara-stretches img").nth(2)).to_be_visible()
    for panel in (timeline, page.locator(".tiara-cost")):
        expect(panel).to_contain_text(re.compile(r"About \d+ (s|min) left\d+ of \d+ windows"))
        expect(panel.locator(".tiara-newest")).not_to_have_js_property("naturalWidth", 0)
    editor.screenshot(f"{front_end}-sampling")
    page.evaluate("app.extensionManager.command.execute('Comfy.Interrupt')")
    with pytest.raises(RuntimeError, match="cancelled"):
        editor.server.wait(job)
    expect(page.locator(".tiara-status")).to_have_count(0)
    expect(timeline.locator(".tiara-row .tiara-state")).to_have_text(["reused", "partly reused"])
    expect(timeline.locator(".tiara-still[src$='saved=false']").first).not_to_have_js_property("naturalWidth", 0)


def test_it_all_works_inside_a_subgraph(editor, front_end):
    page, timeline = editor.page, open_film(editor, "0s: a ball\n2s-20s: a box --cut", steps=4, seed=3)
    page.evaluate("""() => {
        const { subgraph, node } = app.graph.convertToSubgraph(new Set([2, 4].map((id) => app.graph.getNodeById(id))));
        app.canvas.openSubgraph(subgraph, node);
    }""")
    expect(timeline.locator(".tiara-window").first).to_be_visible()
    job = editor.queue()
    expect(page.locator(".tiara-status")).to_have_count(2)
    editor.server.wait(job)
    expect(timeline.locator(".tiara-still[src$='saved=true']")).to_have_count(2)
    page.get_by_role("button", name="Reroll scene 1").click()
    expect(timeline.locator(".tiara-row .tiara-state")).to_have_text(["new", "reused"])
    editor.screenshot(f"{front_end}-subgraph")


@pytest.mark.parametrize(
    "name, samplers, frames",
    [("video_minimax_h3_i2v", 1, 362), ("video_ltx2_3_i2v", 2, 377), ("video_wan2_2_14B_i2v", 1, 241)],
)
def test_joins_and_cost_are_known_as_soon_as_a_graph_is_made_long(editor, front_end, name, samplers, frames):
    open_official(editor, name)
    make_long(editor)
    editor.screenshot(f"{front_end}-{name}")
    expect(editor.page.locator(".tiara-windows:has(.tiara-window + .tiara-window)")).to_have_count(samplers)
    expect(editor.page.locator(".tiara-cost")).to_contain_text([f"time of one clip{frames} frames"] * samplers)
