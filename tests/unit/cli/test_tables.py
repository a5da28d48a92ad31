import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.model.recipes import similar_recipes
from app.model.units import parse_bytes
from app.support.tabular import to_table

ROW = {"recipe": "NFCORE_RNASEQ:RNASEQ:ALIGN_STAR:STAR_ALIGN", "unused_gib_hours": 12, "kills": 3}


def test_a_narrow_table_wraps_headings_then_cuts_text_then_says_what_it_dropped():
    def lines(width):
        return to_table(list(ROW), [ROW], width=width).splitlines()

    assert lines(200) == lines(None)
    assert [line.split() for line in lines(60)[:3]] == [
        ["unused"],
        ["gib"],
        ["recipe", "hours", "kills"],
    ]
    assert lines(36)[-1].split() == ["…LIGN_STAR:STAR_ALIGN", "12", "3"]
    assert "No room for kills." in " ".join(lines(30))


@given(
    st.lists(st.text("ab:", max_size=60) | st.integers(0, 10**12), min_size=1), st.integers(20, 120)
)
def test_any_table_fits_and_cuts_no_number(cells, width):
    row = {f"column_{n}": cell for n, cell in enumerate(cells)}
    text = to_table(list(row), [row], width=width)
    assert max(map(len, text.splitlines())) <= width
    for name, cell in row.items():
        assert isinstance(cell, str) or str(cell) in text or name in text.partition("No room")[2]


@pytest.mark.parametrize(
    ("text", "size"),
    [("30GB", 30 * 2**30), ("1,5 GB", 3 * 2**29), (".5 gb", 2**29), ("0,125k", 128)],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_bytes(text) == size


def test_a_comma_that_may_mark_thousands_is_not_guessed():
    with pytest.raises(ValueError, match="thousands or decimals"):
        parse_bytes("1,500 MB")


def test_suggestions_ignore_case_and_workflows():
    known = [ROW["recipe"], "FASTQC", "-a velvet"]
    assert similar_recipes("star_algin", known) == [ROW["recipe"]]
    assert similar_recipes("velvet", known) == ["-a velvet"]
    assert similar_recipes("bowtie", known) == []
