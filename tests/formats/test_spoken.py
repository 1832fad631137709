import random

import pytest

from dmhmm.formats.spoken import MAX_READINGS, concatenate_alternatives, list_readings
from dmhmm.formats.text import expand_spoken_forms


def list_sentences(text):
    readings = concatenate_alternatives(expand_spoken_forms(text), 10_000)
    return {" ".join(words).replace(".", "") for words in readings}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("75%", "seventy five percent"),
        ("75 %", "seventy five percent"),
        ("-5°C", "minus five degrees celsius"),
        ("–5 ℃", "negative five degrees"),
        ("68° F", "sixty eight degrees fahrenheit"),
        ("20ºC", "twenty degrees celsius"),
        ("PM2.5", "p m two point five"),
        ("CO2", "c o two"),
        ("mp3", "m p three"),
        ("A/C", "a c"),
        ("A.C.", "a c"),
        ("R&B", "r and b"),
        ("salt & pepper", "salt and pepper"),
        ("LED", "l e d"),
        ("LED", "led"),
        ("LEDs", "l e d's"),
        ("DON'T", "don't"),
        ("5 km", "five kilometers"),
        ("1kg", "one kilogram"),
        ("12 V", "twelve volts"),
        ("3 kWh", "three kilowatt hours"),
        ("60km/h", "sixty kilometers an hour"),
        ("5µs", "five microseconds"),
        ("10Ω", "ten ohms"),
        ("1h30m", "one hour thirty minutes"),
        ("7:05 a.m.", "seven oh five a m"),
        ("7:00", "seven o'clock"),
        ("6pm", "six p m"),
        ("$3.50", "three dollars and fifty cents"),
        ("£1", "one pound"),
        ("1½", "one and a half"),
        ("3/4", "three quarters"),
        ("22nd", "twenty second"),
        ("May 5", "may fifth"),
        ("1984", "nineteen eighty four"),
        ("room 101", "room one oh one"),
        ("1,500", "fifteen hundred"),
        ("007", "oh oh seven"),
        ("555-0123", "five five five zero one two three"),
        ("1–5", "one to five"),
        (".5", "point five"),
        ("98.25", "ninety eight point two five"),
        ("80s", "eighties"),
        ("#5", "number five"),
        ("C++", "c plus plus"),
        ("living_room", "living room"),
        ("LivingRoom", "living room"),
        ("part II", "part two"),
        ("Maya’s Mayaʼs Mayaʻs", "maya's maya's maya's"),
        ("Café Søren", "cafe soren"),
    ],
)
def test_expand_spoken_forms_includes_the_usual_reading(text, expected):
    assert expected in list_sentences(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plan c", {"plan c"}),
        ("2 in a row", {"two in a row"}),
        ("led", {"led"}),
        ("KITCHEN", {"kitchen"}),
        ("-5", {"minus five", "negative five"}),
        ("15", {"fifteen"}),
        ("свет 😀", {"свет 😀"}),
    ],
)
def test_expand_spoken_forms_adds_no_other_reading(text, expected):
    assert list_sentences(text) == expected


def test_list_readings_is_bounded_for_random_tokens():
    generator = random.Random(0)
    for _ in range(3000):
        token = "".join(
            generator.choices("00112359aAsSmth'.,:/-$%°½⁄²#٣", k=generator.randint(1, 9))
        )
        assert len(list_readings(token, "5")) <= MAX_READINGS
    assert list_readings("9" * 5000) == []
