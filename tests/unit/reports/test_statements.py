"""Statements of one shape share their compiled SQL, and never their values."""

import random
from datetime import UTC, datetime

import pytest
from sqlalchemy.dialects.postgresql import asyncpg

from app.store.db import orm
from app.store.read import expressions
from app.store.read.filters import Filters, GpuCondition, grouped, select_tasks
from app.store.summaries.definitions import MEASURES, OF_TASK, SUMMARIES
from app.store.summaries.rows import crossing_tasks
from app.store.tables import summary_table, task_table

TEXTS = ["a", "b", "'; --", "%(workspace_1)s", "$1"]


def random_query(chance):
    def text():
        return chance.choice(TEXTS)

    filters = Filters(
        text(),
        {"user": [text() for _ in range(chance.choice([1, 2, 3]))]},
        labels={text(): [text()]},
        gpu=[GpuCondition("name", "=", text())],
        only_user=chance.choice([None, text()]),
    )
    return grouped(select_tasks(filters), [f"label.{text()}"]).limit(chance.randrange(9))


def test_a_statement_compiled_earlier_gets_the_values_of_the_one_that_is_run():
    chance = random.Random(0)
    for _ in range(100):
        query = random_query(chance)
        fresh = query.compile(dialect=asyncpg.dialect()).construct_expanded_state()
        sql, *values = orm.arguments(query)
        assert (sql, values) == (fresh.statement, list(fresh.positional_parameters))
        assert "--" not in sql


def test_a_statement_that_was_built_once_gets_the_times_of_each_request():
    for year, workspace in ((2020, "a"), (2021, "a"), (2021, "b")):
        cut = datetime(year, 1, 1, tzinfo=UTC)
        query = crossing_tasks(Filters(workspace), {cut: cut}, orm.ALL_COLUMNS)
        assert orm.arguments(query)[1:] == ([cut], [cut], workspace)


@pytest.mark.parametrize(
    ("index", "condition"),
    [("samples", "COUNTED"), ("by_family", "COUNTED"), ("open", "OPEN"), ("kills", "KILLED")],
)
def test_conditions_are_spelled_as_their_partial_indexes_are(index, condition):
    def words(sql):
        return str(sql).replace("(", "").replace(")", "").lower().split()

    (found,) = (one for one in task_table.indexes if one.name == f"task_{index}")
    predicate = found.dialect_options["postgresql"]["where"]
    assert words(orm.sql(getattr(expressions, condition))) == words(predicate)


def test_every_key_and_measure_has_a_column_and_a_value():
    names = {*MEASURES, *(key for summary in SUMMARIES for key in summary.keys)}
    assert names <= set(summary_table.c.keys()) & set(OF_TASK)
