import pytest
from comfyui_tiara.tiara.prompts.speech import seconds_spoken, window_for, without_speech


@pytest.mark.parametrize(
    "text, silent",
    [
        ('Close-up. Mara slams the door and says: "Go."', "Close-up. Mara slams the door."),
        ('She tilts her head and says in a warm voice: “Welcome. What can I get you?” The mood is calm.', "She tilts her head. The mood is calm."),
        ('A man in a red coat whispers "run" and leaves.', "A man in a red coat and leaves."),
        ('Rain falls. "Go," she says softly. A car passes.', "Rain falls. A car passes."),
        ("Rain falls. She says, 'I don't know.' A car passes.", "Rain falls. A car passes."),
        ('A kitchen.\nAnn: "Tea?"\nBob: "Please."', "A kitchen."),
        ("[VISUAL]: a man nods.\n[SPEECH]: Hey, what do you think?\n[SOUNDS]: close", "[VISUAL]: a man nods.\n\n[SOUNDS]: close"),
        ("A girl (S1) says: <d>[English] Wait for me!</d> She runs.", "A girl (S1). She runs."),
        ("她关上门并说：“快走。”窗外下雨。", "她关上门。窗外下雨。"),
        ('A red "Diner" sign glows. He shouts "Hey!"', 'A red "Diner" sign glows.'),
    ],
)  # fmt: skip
def test_dialogue_is_taken_out_with_its_verb(text, silent):
    assert without_speech(text) == silent
    assert seconds_spoken(text) > 0 == seconds_spoken(silent)


@pytest.mark.parametrize(
    "text",
    ['The title "COMFYUI" appears', 'A sign that says "Open."', 'Final card: "DIRECTED BY ANN"', "The dog's bowl and the cats' toys",
     'A so-called "smart" fridge', "She says nothing."],
)  # fmt: skip
def test_signs_and_titles_stay(text):
    assert without_speech(text) == text and seconds_spoken(text) == 0


def test_how_long_a_line_takes():
    assert seconds_spoken('She says "one two three four five"') == 2
    assert seconds_spoken("她说：“一二三四五六七八九”") == pytest.approx(2)


def test_a_line_goes_to_the_first_window_with_room_for_it():
    windows = [range(0, 100), range(100, 180), range(180, 260)]
    assert window_for(range(20, 260), 40, windows) == (0, 80)
    assert window_for(range(90, 260), 40, windows) == (1, 80)
    assert window_for(range(170, 200), 40, windows) == (2, 20)
