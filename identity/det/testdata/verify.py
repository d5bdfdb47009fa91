"""A verifier of DETs and digests that follows docs/det.md and shares no code with irca.

usage: verify.py vectors FILE
       verify.py call < CALLS
"""

import base64
import hashlib
import json
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

import pyseto

MAX_TOKEN_LENGTH = 16384
MAX_DEPTH = 128
MAX_NUMBER_LENGTH = 4096
MAX_EXPONENT = 999
LIFETIME = timedelta(seconds=60)
SKEW = timedelta(seconds=5)

REQUIRED = dict.fromkeys(
    [
        "iss",
        "sub",
        "aud",
        "jti",
        "iat",
        "exp",
        "permitted_action",
        "binding",
        "effect",
        "tenant",
        "decision_id",
        "boot",
    ],
    str,
)
PRESENT: dict[str, type] = {
    "roles": list,
    "channel": str,
    "trace_id": str,
    "visited_nodes": list,
    "revision": int,
}
OPTIONAL: dict[str, type] = {
    "restricted_params": dict,
    "params_digest": str,
    "schema_digest": str,
    "channels": list,
    "idempotency_key": str,
    "transient_key": bool,
    "first_boot": str,
    "purpose": str,
    "actor": str,
    "approval_id": str,
    "min_trust": str,
    "parent_id": str,
    "ancestors": list,
    "chain_deadline": str,
}
TRANSPORT_KEYS = {"progressToken", "traceparent", "tracestate", "baggage"}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    require(len(members) == len(pairs), "duplicate name")
    return members


def exact_number(literal: str) -> Decimal:
    exponent = literal.lower().partition("e")[2]
    require(len(literal) <= MAX_NUMBER_LENGTH, "number too long")
    require(abs(int(exponent or 0)) <= MAX_EXPONENT, "exponent too large")
    return Decimal(literal)


def no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def check_nesting_and_text(value: Any, depth: int = 1) -> None:
    if isinstance(value, str):
        value.encode()  # fails on a lone surrogate
    elif isinstance(value, list | dict):
        require(depth <= MAX_DEPTH, "nested too deeply")
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            check_nesting_and_text(child, depth + 1)


def parse(text: str, integer: Callable[[str], object] = exact_number) -> Any:
    value = json.loads(
        text,
        object_pairs_hook=unique_members,
        parse_int=integer,
        parse_float=exact_number,
        parse_constant=no_constant,
    )
    check_nesting_and_text(value)
    return value


def canonical_number(number: Decimal) -> str:
    if number.is_zero():
        return "0"
    digits = "".join(map(str, number.as_tuple().digits)).strip("0")
    k, n = len(digits), number.adjusted() + 1
    if k <= n <= 21:
        text = digits + "0" * (n - k)
    elif 0 < n <= 21:
        text = f"{digits[:n]}.{digits[n:]}"
    elif -6 < n <= 0:
        text = "0." + "0" * -n + digits
    else:
        text = f"{digits[0]}{'.' if k > 1 else ''}{digits[1:]}e{n - 1:+d}"
    return "-" + text if number.is_signed() else text


def canonical(value: Any) -> str:
    if isinstance(value, Decimal):
        return canonical_number(value)
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name.encode("utf-16-be"))
        members = (f"{canonical(name)}:{canonical(value[name])}" for name in names)
        return "{" + ",".join(members) + "}"
    return json.dumps(value, ensure_ascii=False)


def canonical_request(text: str) -> str:
    request = parse(text)
    method, params = request["method"], request.get("params", {})
    if isinstance(params, dict):
        if method in ("tools/call", "prompts/get") and params.get("arguments") is None:
            params["arguments"] = {}
        meta = params.pop("_meta", None)
        if isinstance(meta, dict):
            meta = {
                key: value
                for key, value in meta.items()
                if key not in TRANSPORT_KEYS and not key.startswith("io.modelcontextprotocol/")
            }
        if meta not in (None, {}):
            params["_meta"] = meta
    return canonical({"method": method, "params": params})


def digest(form: str, salt: bytes = b"") -> str:
    return "sha256:" + hashlib.sha256(salt + form.encode()).hexdigest()


def decode_base64url(text: str) -> bytes:
    data = base64.urlsafe_b64decode(text + "==")
    spelling = base64.urlsafe_b64encode(data).decode().rstrip("=")
    require(text == spelling, "not strict base64url")
    return data


def params_digest(request: str, encoded_salt: str) -> str:
    salt = decode_base64url(encoded_salt)
    require(len(salt) == 16, "the salt is not 16 bytes")
    return digest(canonical_request(request), salt)


def parse_time(text: str) -> datetime:
    form = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.0+)?(Z|[+-]00:00)"
    require(re.fullmatch(form, text), "a time is not a whole second in UTC")
    return datetime.fromisoformat(text)


def check_claims(claims: Any, now: datetime) -> None:
    require(isinstance(claims, dict), "the claims are not an object")
    types = REQUIRED | PRESENT | OPTIONAL
    for name, value in claims.items():
        require(name in types, f"unknown claim {name}")
        require(value is None or type(value) is types[name], f"wrong type of {name}")
        if isinstance(value, list):
            require(all(isinstance(v, str) and v for v in value), f"bad list {name}")
    for name in REQUIRED:
        require(claims.get(name), f"{name} is missing")
    for name in PRESENT:
        require(claims.get(name) is not None, f"{name} is missing")

    require(0 <= claims["revision"] < 2**64, "revision out of range")
    require(claims["effect"] in ("read", "write", "critical"), "unknown effect")
    require(claims["binding"] in ("exact", "scoped"), "unknown binding")
    exact = claims["binding"] == "exact"
    require(exact or claims["effect"] == "read", "scoped, but not a read")
    require(exact or not claims.get("approval_id"), "scoped, but approved")
    require(exact == bool(claims.get("params_digest")), "digest contradicts binding")

    chain = [claims.get(name) for name in ("parent_id", "ancestors", "chain_deadline")]
    require(all(chain) or not any(chain), "part of a chain's claims")
    if all(chain):
        parse_time(claims["chain_deadline"])

    issued, expires = parse_time(claims["iat"]), parse_time(claims["exp"])
    require(issued < expires <= issued + LIFETIME, "wrong lifetime")
    require(issued - SKEW <= now < expires + SKEW, "expired or not yet valid")


def verify_token(token: str, keys: list[dict[str, str]], now: datetime) -> Any:
    require(len(token) <= MAX_TOKEN_LENGTH, "token too long")
    version, purpose, body, footer = token.split(".")
    require((version, purpose) == ("v4", "public"), "not v4.public")
    decode_base64url(body)
    for published in keys:
        key = pyseto.Key.from_paserk(published["key"])
        require(key.to_paserk_id() == published["kid"], "a kid is not that of its key")
        if decode_base64url(footer) == b'{"kid":"%s"}' % published["kid"].encode():
            payload = pyseto.decode(key, token).payload
            assert isinstance(payload, bytes)
            claims = parse(payload.decode(), integer=int)
            check_claims(claims, now)
            return claims
    raise ValueError("unknown key")


def unless_refused(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (ValueError, pyseto.PysetoError):
        return None


def check_vectors(path: str) -> None:
    vectors = json.loads(Path(path).read_bytes())
    require(vectors["version"] == 1, "unknown version of the vectors")
    for v in vectors["tokens"]:
        now = datetime.fromisoformat(v["now"])
        claims = unless_refused(verify_token, v["token"], vectors["keys"], now)
        require(claims == v.get("claims"), f"token {v['name']!r}: got {claims}")
    for v in vectors["canonical"]:
        form = unless_refused(lambda text: canonical(parse(text)), v["input"])
        require(form == v.get("output"), f"{v['input']}: got {form}")
    for v in vectors["requests"]:
        got = canonical_request(v["request"]), params_digest(v["request"], v["salt"])
        require(got == (v["canonical"], v["digest"]), f"{v['request']}: got {got}")
    for v in vectors["definitions"]:
        form = canonical(parse(v["definition"]))
        require(digest(form) == v["digest"], f"{v['definition']}: wrong digest")
    groups = ("tokens", "canonical", "requests", "definitions")
    print(sum(len(vectors[group]) for group in groups), "vectors pass")


def check_calls() -> None:
    for line in sys.stdin.buffer:
        call = json.loads(line)
        now = datetime.now(UTC)
        if "now" in call:
            now = datetime.fromisoformat(call["now"])
        claims = verify_token(call["token"], call["keys"]["keys"], now)
        if claims["binding"] == "exact":
            actual = params_digest(call["request"], call["salt"])
            require(actual == claims["params_digest"], "the digest does not match")
        print(json.dumps(claims, default=str))


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["vectors", path]:
                check_vectors(path)
            case ["call"]:
                check_calls()
            case _:
                sys.exit(__doc__)
    except (ValueError, pyseto.PysetoError) as error:
        sys.exit(f"refused: {error}")


if __name__ == "__main__":
    main()
