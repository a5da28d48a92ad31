"""What `build_task` makes must read back from the spool, where the limits are checked again."""

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from app.model.task import MAX_TEXT, Task, fits
from app.sources.common.fields import build_task

# Pieces that tidying makes longer, or takes away, repeated up to and past the limits.
PIECES = st.sampled_from(["(a)", "(é漢)", "İ", "Ⱥ", " ", ".", " -a b -p c", "\x00", "\ud800", "x"])
TEXTS = st.builds(
    lambda head, piece, times, tail: head + piece * times + tail,
    st.sampled_from(["", "(", "-w (", "-p a"]),
    PIECES,
    st.sampled_from([1, 50, 127, 168, MAX_TEXT - 2, MAX_TEXT, 2 * MAX_TEXT]),
    st.sampled_from(["", ")", "x"]),
)


@given(st.dictionaries(st.sampled_from(["recipe", "family", "input_format", "name"]), TEXTS))
@example({"recipe": f"-w ({'(a)' * 168})"})
@example({"recipe": " " * MAX_TEXT + "x"})
@example({"input_format": "İ" * MAX_TEXT})
def test_a_built_task_is_within_its_own_limits(values):
    task = build_task({"id": "1"} | values, [])
    assert msgspec.json.decode(msgspec.json.encode(task), type=Task) == task
    assert all(fits(value) for value in msgspec.structs.astuple(task) if isinstance(value, str))
