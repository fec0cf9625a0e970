import pytest
import torch
from comfyui_tiara.tiara.prompts.cast import first_appearances
from comfyui_tiara.tiara.prompts.script import parse
from comfyui_tiara.tiara.sampling import palette
from comfyui_tiara.tiara.sampling.palette import restored

SKY, GRASS, COAT = torch.tensor([[0.4, 0.7, 0.9], [0.2, 0.5, 0.15], [0.85, 0.2, 0.2]])


def scene(*parts):
    return torch.cat([colour + 0.02 * torch.randn(count, 3) for colour, count in parts])


def literal(colours, recent, remembered):
    def near(points, others):
        weights = torch.exp(-0.5 * (torch.cdist(points, others).double() / palette.REACH) ** 2)
        return weights.mean(1, keepdim=True), weights @ others.double() / weights.sum(1, keepdim=True)

    def moved(points, own):
        (share, mean), (own_share, own_mean) = near(points, remembered), near(points, own)
        return points + ((mean - own_mean) * share / (share + palette.RARITY * own_share)).float()

    for _ in range(palette.ROUNDS):
        colours, recent = moved(colours, recent), moved(recent, recent)
    return colours


def test_the_table_is_the_literal_formula():
    remembered = scene((SKY, 500), (GRASS, 400), (COAT, 60))
    recent = scene((SKY * 0.93, 300), (GRASS + 0.04, 500), (COAT + torch.tensor([0, 0.08, 0]), 90))
    found, expected = (each(recent, recent, remembered) for each in (restored, literal))
    assert (found - expected).abs().mean() < 0.1 * (expected - recent).abs().mean()


def test_each_drift_is_undone_whatever_share_of_the_picture_it_has():
    recent = scene((SKY - 0.06, 100), (GRASS + 0.05, 900), (COAT + torch.tensor([-0.05, 0.08, 0]), 200))
    found = restored(recent, recent, scene((SKY, 800), (GRASS, 300), (COAT, 80))).split([100, 900, 200])
    assert all((own.mean(0) - true).abs().max() < 0.015 for own, true in zip(found, (SKY, GRASS, COAT), strict=True))


def test_the_same_colours_and_new_ones_stay():
    day = scene((SKY, 500), (GRASS, 500))
    assert torch.allclose(restored(day, day, day[torch.randperm(1000)]), day, atol=1e-4)
    later = scene((torch.tensor([0.05, 0.05, 0.35]), 500), (GRASS, 400), (COAT, 100))  # night, and someone enters
    assert (restored(later, later, day) - later).abs().max() < 0.02


def test_in_another_setting_only_accents_are_taken_back():
    recent = scene((SKY - 0.08, 600), (GRASS + 0.06, 350), (COAT + torch.tensor([0, 0.12, 0]), 50))
    found = restored(recent, recent, scene((SKY, 600), (GRASS, 350), (COAT, 50)), accents_only=True)
    assert (found - recent)[:950].abs().max() < 0.02 and (found[950:].mean(0) - COAT).abs().max() < 0.02


@pytest.mark.parametrize("value", [-3.0, 0.0, 1.0, 40.0])
def test_flat_and_impossible_colours_stay_finite(value):
    flat, other = torch.full((50, 3), value), scene((SKY, 50))
    assert torch.allclose(restored(flat, flat, other), flat, atol=0.02)
    assert restored(other, other, flat).isfinite().all()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("a red fox runs\nan owl flies\nThe red fox sleeps\na fox eats", [0, 1, 0, 3]),
        (
            "@a = a tall man\n@b = a cat\n@a walks\n@b sits\nrain falls on @b\n@a feeds @b\n@b and @a rest",
            [0, 1, 1, 0, 3],
        ),
        ("@a = 一只狐狸\n@a在跑\n猫头鹰在飞\n雪地里@a在睡觉", [0, 1, 0]),
        ("$ runs\n$ jumps", [0, 1]),
    ],
)
def test_a_subject_is_known_by_its_name_or_its_words(text, expected):
    assert first_appearances(parse(text, 16)) == expected
