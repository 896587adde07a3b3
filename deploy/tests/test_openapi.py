"""The served OpenAPI document is valid, and describes what the server really sends."""

import json
from contextlib import closing
from http.client import HTTPConnection

import jsonschema
import openapi_spec_validator
from conftest import DEPLOY, fetch


def test_the_document_is_valid_and_replies_conform_to_it(replica):
    port = replica().port
    document = json.loads(fetch(port, "/openapi.json"))
    openapi_spec_validator.validate(document)
    assert not any("Stream" in path for path in document["paths"])

    def check(instance, described):
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(instance, schema | {"components": document["components"]})

    # A key that the document lacks must fail.
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    stackloss = json.loads((DEPLOY.parent / "examples/stackloss.json").read_text())
    for method, request, outcome in [
        ("FitService/Fit", stackloss | {"diagnostics": True, "level": 0.9}, "200"),
        ("FitService/FitBatch", {"requests": [stackloss, {}]}, "200"),
        ("FitService/Fit", {"target": {"values": [1, None, 2, 4]}, "skipMissing": True}, "200"),
        ("FitService/Fit", {"table": {"columns": [{"labels": {"values": [None]}}]}}, "default"),
        ("LossService/ListLosses", {}, "200"),
        ("LossService/Evaluate", {}, "default"),
    ]:
        path = f"/lossd.v1.{method}"
        operation = document["paths"][path]["post"]
        check(request, operation["requestBody"])
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request(
                "POST", path, json.dumps(request), {"content-type": "application/json"}
            )
            check(json.load(connection.getresponse()), operation["responses"][outcome])
