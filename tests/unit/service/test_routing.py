"""Plain routes read their parameters without FastAPI, and must read what it would."""

from urllib.parse import urlencode

import pytest
from fastapi import Request
from fastapi.dependencies.utils import request_params_to_args
from fastapi.exceptions import RequestValidationError

from app.server import create_app
from app.settings import Settings

ROUTES = [
    route
    for route in create_app(Settings.model_construct()).routes
    if getattr(route, "_plain_parameters", None)
]


def faults(errors):
    return [(error["loc"], error["msg"]) for error in errors]


def test_the_busiest_routes_are_plain():
    assert {"progress", "post_tasks", "get_stats", "list_runs"} <= {route.name for route in ROUTES}


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.name)
def test_each_parameter_is_read_as_fastapi_reads_it(route):
    path_fields, query_fields = route.dependant.path_params, route.dependant.query_params
    models = [field.field_info.annotation.model_fields for field in query_fields]
    names = [field.alias or name for model in models for name, field in model.items()]
    choices = ([], [""], ["*"], ["1"], ["é +", "1"], ["1", ""])
    for value in ("runtime", "user"):
        path = dict.fromkeys(route.param_convertors, value)
        for texts in choices:
            for given in (names, ["mistyped"]):
                query = urlencode(dict.fromkeys(given, texts), doseq=True).encode()
                request = Request({"type": "http", "query_string": query, "path_params": path})
                values, errors = request_params_to_args(path_fields, path)
                more_values, more_errors = request_params_to_args(
                    query_fields, request.query_params
                )
                try:
                    read = route._plain_parameters.read(request)
                except RequestValidationError as error:
                    assert faults(error.errors()) == faults(errors + more_errors) != []
                else:
                    assert (read, []) == (values | more_values, errors + more_errors)
