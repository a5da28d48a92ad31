from datetime import UTC, datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.model.recipes import parse_recipe
from app.model.units import format_band, format_bytes, format_seconds, parse_bytes, parse_moment


@pytest.mark.parametrize(
    ("text", "canonical", "family"),
    [
        (" -a   velvet", "-a velvet", "-a velvet"),
        ("-p velvet", "-a velvet", "-a velvet"),
        ("--assemblers=velvet kiki", "-a kiki velvet", "-a kiki velvet"),
        ("-p 'velvet kiki'", "-a kiki velvet", "-a kiki velvet"),
        ("-a kiki -a velvet", "-a velvet", "-a velvet"),
        ("-p velvet kiki", "-p velvet kiki", "-p velvet kiki"),
        ("-p tagdust idba ?k=31", "-p tagdust idba ?k=31", "-p tagdust idba"),
        ("-a velvet ?z=1 ?k=29-37:4", "-p velvet ?k=29-37:4 ?z=1", "-a velvet"),
        ('-p "tagdust none" idba', "-p 'none tagdust' idba", "-p 'none tagdust' idba"),
        ("-p b c -p a", "-p a -p b c", "-p a -p b c"),
        ("-r rast_slow extra", "-r smart", "-r smart"),
        ("-r kiki", "-r kiki", "-r kiki"),
        ("-p auto", "-r auto", "-r auto"),
        ("--wasp '( velvet  READS )'", "-w (velvet READS)", "-w (velvet READS)"),
        (
            "(begin (setparam k 31)(a READS))",
            "-w (begin (setparam k 31) (a READS))",
            "-w (a READS)",
        ),
        ("NFCORE_RNASEQ:RNASEQ:STAR", "NFCORE_RNASEQ:RNASEQ:STAR", "STAR"),
        ("bwa mem -t 4", "bwa mem -t 4", "bwa mem"),
        ("tool:1.2", "tool:1.2", "tool:1.2"),
        ("-p 'open", "-p 'open", "-p 'open"),
        ("-a velvet --fast", "-a velvet --fast", "-a velvet --fast"),
    ],
)
def test_canonical_form_and_family(text, canonical, family):
    assert parse_recipe(text) == (canonical, family)


WORDS = ["-a", "-p", "-r", "-w", "a", "b", "auto", "rast", "?k=1", "?j=2", "'a b'", "'a ?k=1 b'"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*WORDS, "(", ")", "'", "''", "x:y"]), min_size=1).map(" ".join))
@example("-p a ?k=1 -p a ?k=2")
def test_a_canonical_form_is_its_own_canonical_form(text):
    recipe = parse_recipe(text)
    assert parse_recipe(recipe.canonical) == recipe


@pytest.mark.parametrize(
    ("spelled", "expected"),
    [
        (format_band(23), "8-16 MiB"),
        (format_band(29), "512-1024 MiB"),
        (format_band(-1), "0 B"),
        (format_band(22, bases=True), "4.19-8.39 Mb"),
        (format_band(29, bases=True), "537-1074 Mb"),
        (format_bytes(152993792), "146 MiB"),
        (format_seconds(5.4), "5.4 s"),
        (format_seconds(3599.7), "1h 00m"),
        (parse_bytes("1.5 GB"), 3 * 2**29),
        (parse_bytes("9007199254740993"), 2**53 + 1),
    ],
)
def test_units(spelled, expected):
    assert spelled == expected


@pytest.mark.parametrize(
    "text", ["2026-12-01", "1796083200000", "1796083200", "2026-12-01T02:00:00 02:00"]
)
def test_spellings_of_one_moment(text):
    assert parse_moment(text) == datetime(2026, 12, 1, tzinfo=UTC)
