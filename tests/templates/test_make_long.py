"""Make long on graphs as people change them, each begun from an official template."""

import proof
import pytest
from making_long import Refused, click_make_long, make_long, open_official

WAN, PAIR, H3 = "text_to_video_wan", "video_wan2_2_14B_flf2v", "video_minimax_h3_i2v"
# `one` finds a node that is on, `add` makes one, `set` types into one, and `between` puts a new node on an input's wire.
TOOLS = """
const graphs = () => [app.rootGraph, ...app.rootGraph.subgraphs.values()];
const all = (type) => graphs().flatMap((graph) => graph.nodes).filter((node) => node.type === type && !node.mode);
const one = (type, test = () => true) => all(type).find(test);
const get = (node, name) => node.widgets.find((widget) => widget.name === name).value;
const set = (node, name, value) => { node.widgets.find((widget) => widget.name === name).value = value; };
const add = (type) => { const node = LiteGraph.createNode(type); app.rootGraph.add(node); return node; };
const copy = (node, name, to, toName = name) => {
  const link = node.getInputLink(node.findInputSlot(name));
  node.graph.getNodeById(link.origin_id).connect(link.origin_slot, to, toName);
};
const between = (node, name, type, input = name) => {
  const added = add(type);
  copy(node, name, added, input);
  added.connect(0, node, name);
  return added;
};
const low = () => one("KSamplerAdvanced", (node) => get(node, "add_noise") === "disable");
const pack = (...nodes) => app.rootGraph.convertToSubgraph(new Set(nodes));
"""
HISTORY = "app.extensionManager.workflow.activeWorkflow.changeTracker"


def changed(editor, name, change):
    open_official(editor, name)
    editor.page.evaluate(f"() => {{ {TOOLS} app.canvas.emitBeforeChange(); {change}; app.canvas.emitAfterChange(); }}")
    return editor.graph()


def only(graph, kind):
    (inputs,) = (node["inputs"] for node in graph.values() if node["class_type"] == kind)
    return inputs


@pytest.mark.parametrize(
    "name, change, reason",
    [
        (WAN, "set(one('EmptyHunyuanLatentVideo'), 'length', 1)", "makes pictures"),
        (WAN, "one('KSampler').disconnectInput(0)", "has nothing on model"),
        (WAN, "between(one('KSampler'), 'model', 'WanContextWindowsManual')", "their own windows"),
        (
            WAN,
            "copy(one('KSampler'), 'negative', between(one('KSampler'), 'positive', 'ConditioningConcat', 'conditioning_to'), 'conditioning_from')",
            "comes from Conditioning.*Concat",
        ),
        (WAN, "all('CLIPTextEncode').forEach((node) => set(node, 'text', '0s: a fox\\n48: an owl'))", "48s or 48f"),
        (WAN, "app.rootGraph.add(pack(one('CreateVideo')).node.clone())", "used 2 times"),  # found only midway
        (PAIR, "set(low(), 'scheduler', 'beta')", "the same scheduler"),
        (PAIR, "set(low(), 'start_at_step', 1)", "must start at the step"),
        (PAIR, "set(low(), 'end_at_step', 3)", "stops before the last step"),
        ("video_wan2_2_14B_s2v", "app.rootGraph.getNodeById(79).mode = 0", "goes on into other samplers"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_says_why_and_changes_nothing(editor, name, change, reason):
    before, state = changed(editor, name, change), f"[{HISTORY}.undoQueue.length, {HISTORY}.redoQueue.length]"
    steps = editor.page.evaluate(state)
    with pytest.raises(Refused, match=reason):
        make_long(editor)
    assert editor.graph() == before and editor.page.evaluate(state) == steps


def test_the_reason_is_shown_as_text(editor):
    changed(editor, WAN, "set(one('EmptyHunyuanLatentVideo'), 'length', 1); one('KSampler').title = '<b>mine</b>'")
    message = click_make_long(editor, "(node) => node.type === 'KSampler'")
    assert "changed nothing" in message and "<b>mine</b> (#3) makes pictures" in message


def test_a_prompt_with_times_is_the_script_as_it_is(editor):
    changed(editor, WAN, "all('CLIPTextEncode').forEach((node) => set(node, 'text', '0s-2s: a fox\\n3s-8s: an owl'))")
    assert "own times set the length" in make_long(editor)[0]
    assert only(editor.graph(), "TiARA_Story")["script"] == "0s-2s: a fox\n3s-8s: an owl"


def test_nodes_may_lie_in_different_subgraphs(editor):
    change = """
    set(one('KSampler'), 'steps', 3);
    pack(...all('CLIPTextEncode'), one('CLIPLoader'));
    pack(pack(one('KSampler'), one('ModelSamplingSD3')).node, one('VAEDecode'))"""
    stock = changed(editor, WAN, change)
    make_long(editor)
    made = editor.graph()
    editor.page.evaluate("app.loadGraphData(app.rootGraph.serialize()).then(() => {})")
    assert editor.graph() == made
    assert proof.prove_graphs(editor.server, stock, made, WAN)[0] == "posed frames"


def test_a_bypassed_lora_stays_in_the_models_way(editor):
    changed(editor, WAN, "between(one('KSampler'), 'model', 'LoraLoaderModelOnly').mode = 4")
    make_long(editor)
    editor.on("LoraLoaderModelOnly", "node.mode = 0")
    made = editor.graph()
    assert made[only(made, "TiARA_Story")["model"][0]]["class_type"] == "LoraLoaderModelOnly"


def test_work_on_the_frames_keeps_the_stock_decoder(editor):
    changed(editor, WAN, "between(one('CreateVideo'), 'images', 'ImageInvert', 'image')")
    assert any("VAE Decode stays" in note for note in make_long(editor))
    made = editor.graph()
    assert made[only(made, "VAEDecode")["samples"][0]]["class_type"] == "TiARA_QueueSampler"
    assert made[only(made, "CreateVideo")["images"][0]]["class_type"] == "ImageInvert"


def test_h3_keeps_its_last_frame(editor):
    changed(editor, H3, "add('EmptyImage').connect(0, app.rootGraph.nodes.find((node) => node.subgraph), 'last_frame')")
    make_long(editor)
    made = editor.graph()
    batch = made[only(made, "TiARA_Story")["pictures"][0]]["inputs"]
    assert [made[key]["class_type"] for key, _ in batch.values()] == ["LoadImage", "EmptyImage"]


def test_no_dead_prompt_box_is_left_and_the_seed_stays_fixed(editor):
    open_official(editor, "video_ltx2_3_i2v")
    values = "app.rootGraph.nodes.find((node) => node.subgraph).widgets.map((widget) => widget.value)"
    prompt, _enhancer, *kept, _its_lora = editor.page.evaluate(values)
    assert any("enhancer" in note for note in make_long(editor))
    assert editor.page.evaluate(values) == kept
    assert only(editor.graph(), "TiARA_Story")["script"] == f"0s-15s: {prompt.strip()}"
    assert "randomize" not in editor.page.evaluate("JSON.stringify(app.rootGraph.serialize())")
