"""Checking values against a JSON Schema. Nothing is ever fetched: a `$ref` must point into the schema itself."""

import json
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from evalmake.errors import UserError

_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""jsonschema checks other formats only if some package is installed, so scores would differ between machines."""


def check_schema(schema: dict[str, Any], where: str) -> None:
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise UserError(f"{where}: this is not a JSON Schema. At {error.json_path}: {error.message:.200}") from None
    if not schema.keys() & kind.VALIDATORS.keys():
        raise UserError(f"{where}: it would accept anything. List the fields under `properties`, with `type: object`.")
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(root, Registry[Any]().resolver_with_root(root), where)


def _check_references(resource: Resource[Any], resolver: Any, where: str) -> None:
    for key in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and key in resource.contents:
            try:
                resolver.lookup(resource.contents[key])
            except Unresolvable:
                raise UserError(
                    f"{where}: the {key} '{resource.contents[key]:.100}' is not in the schema, and no other file or "
                    "address is read. Copy that part under `$defs`."
                ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part), where)


def schema_error(value: Any, schema: dict[str, Any]) -> str:
    """Why the value does not fit the schema. Empty if it does."""
    error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    return f"{error.json_path}: {error.message:.200}" if error else ""


@cache
def _validator(schema_text: str) -> Any:
    schema = json.loads(schema_text)
    kind = validator_for(schema, default=Draft202012Validator)
    # jsonschema's default registry downloads a remote `$ref`. An empty one does not.
    return kind(schema, registry=Registry(), format_checker=FormatChecker(_FORMATS))
