"""The pack's templates for published models. Each computes what Make long makes of an official one."""

import graphs
import proof
import pytest
from comfy_extras.nodes_math import MathExpressionNode
from comfyui_tiara.tools.sandbox import ROOT
from making_long import make_long, open_official

LORAS_ON = "app.rootGraph.nodes.find((node) => node.subgraph).widgets.at(-1).value = true"
# Its official template, what the note says was changed there, and its frames. H3 and LTX round 15 s up to their grids.
SHIPPED = {
    "h3_from_a_picture": ("video_minimax_h3_i2v", "", 362),
    "ltx23_with_sound": ("video_ltx2_3_i2v", "", 377),
    "wan22_from_a_picture": ("video_wan2_2_14B_i2v", LORAS_ON, 241),
    "vace_video_to_video": ("video_wan_vace_14B_v2v", "", 161),
    "wan21_story": ("text_to_video_wan", "app.rootGraph.getNodeById(40).widgets[2].value = 81", 241),
}
CONTENT = {
    "TiARA_Story": ("script", "negative"),
    "TiARA_QueueSampler": ("seed",),
    "RandomNoise": ("noise_seed",),
    "LoadImage": ("image",),
    "LoadVideo": ("file",),
    "SaveVideo": ("filename_prefix",),
}


def resolved(graph, value):
    """An input's value or its link, past primitives, switches and arithmetic."""
    if not graphs.is_link(value):
        return round(value, 9) if isinstance(value, float) else value
    (key, slot), kind = value, graph.type(value[0])
    inputs = graph[key]
    if kind.startswith("Primitive"):
        return resolved(graph, inputs["value"])
    if kind == "ComfySwitchNode":
        return resolved(graph, inputs["on_true" if resolved(graph, inputs["switch"]) else "on_false"])
    if kind == "ComfyMathExpression":
        values = {name[-1]: resolved(graph, each) for name, each in inputs.items() if name.startswith("values.")}
        return MathExpressionNode.execute(inputs["expression"], values)[slot]
    return resolved(graph, inputs["fps"]) if (kind, slot) == ("TiARA_Story", 4) else value


def differences(first, second):
    """Between two graphs, on all that leads to the saved video."""
    first, second = graphs.Graph(first), graphs.Graph(second)
    pairs, found = [(*first.of("SaveVideo"), *second.of("SaveVideo"))], []
    for one, other in pairs:
        kind = first.type(one)
        for name in (first[one].keys() | second[other].keys()) - set(CONTENT.get(kind, ())):
            a, b = resolved(first, first[one].get(name)), resolved(second, second[other].get(name))
            if graphs.is_link(a) and graphs.is_link(b):
                pair, a, b = (a[0], b[0]), (first.type(a[0]), a[1]), (second.type(b[0]), b[1])
                if a == b and pair not in pairs:
                    pairs.append(pair)
            if a != b:
                found.append((kind, name, a, b))
    return found


@pytest.mark.parametrize("name", SHIPPED)
def test_it_differs_from_the_official_template_only_by_our_nodes(editor, name):
    official, change, _ = SHIPPED[name]
    path = ROOT / "workflows" / f"{name}.json"
    assert f"`{official}` (Comfy Org, MIT licence)" in path.read_text("utf-8")
    open_official(editor, official)
    editor.page.evaluate(change)
    make_long(editor)
    made, ours = editor.graph(), editor.server.graph(path)
    assert differences(ours, made) == []

    next(node for node in ours.values() if "sampler_name" in node["inputs"])["inputs"]["sampler_name"] = "lcm"
    assert {each[:3] for each in differences(ours, made)} == {("KSamplerSelect", "sampler_name", "lcm")}


@pytest.mark.parametrize("name", SHIPPED)
def test_it_runs_its_own_script_to_the_end(server, name):
    frames = SHIPPED[name][2]
    proof.write_video(server.input / "control.mp4", SHIPPED["vace_video_to_video"][2])
    graph, *_ = graphs.with_stand_ins(server.graph(ROOT / "workflows" / f"{name}.json"), "control.mp4")
    for key in graph.of("BasicScheduler", "TiARA_QueueSampler"):
        graph[key]["steps"] = 4
    outputs = server.run({key: graph.nodes[key] for key in graph.upstream(graph.output)})
    assert proof.saved(server, graph, outputs) == (frames, name.startswith(("h3", "ltx")))
