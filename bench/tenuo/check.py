"""Times tenuo's check of a warrant and its holder's proof.

Reads one line for each round, a JSON array of the calls' arguments, and
answers with the microseconds of CPU per check in two cases: a warrant for each
call, decoded as it arrives, and one warrant for all, decoded once.
"""

import json
import sys
import time
from typing import Any

from tenuo import Authorizer, Exact, Range, SigningKey, Warrant, Wildcard
from tenuo.exceptions import TenuoError

TOOL = "check"
issuer, holder = SigningKey.generate(), SigningKey.generate()
authorizer = Authorizer(trusted_roots=[issuer.public_key])


def issue(signer: SigningKey) -> Any:
    constraints = {
        "customer_id": Range(min=1),
        "currency": Exact("EUR"),
        "note": Wildcard(),
        "items": Wildcard(),
    }
    return Warrant.issue(signer, {TOOL: constraints}, 60, holder.public_key)


def prove(warrant: Any, arguments: Any, key: SigningKey = holder) -> bytes:
    return bytes(warrant.sign(key, TOOL, arguments, int(time.time())))


def must_refuse(what: str, warrant: Any, arguments: Any, proof: bytes) -> None:
    try:
        authorizer.authorize_one(warrant, TOOL, arguments, proof)
    except TenuoError:
        return
    sys.exit(f"tenuo accepted {what}")


def measure(calls: list[Any]) -> list[float]:
    warrant, forged, stranger = issue(issuer), issue(holder), SigningKey.generate()
    first, second = calls[:2]
    must_refuse("a forged warrant", forged, first, prove(forged, first))
    must_refuse("a stranger's proof", warrant, first, prove(warrant, first, stranger))
    must_refuse("other arguments", warrant, second, prove(warrant, first))

    warrants = [issue(issuer) for _ in calls]
    fresh = [(w.to_base64(), c, prove(w, c)) for w, c in zip(warrants, calls, strict=True)]
    reused = [(c, prove(warrant, c)) for c in calls]

    start = time.process_time()
    for token, arguments, proof in fresh:
        authorizer.authorize_one(Warrant.from_base64(token), TOOL, arguments, proof)
    middle = time.process_time()
    for arguments, proof in reused:
        authorizer.authorize_one(warrant, TOOL, arguments, proof)
    end = time.process_time()
    return [seconds * 1e6 / len(calls) for seconds in (middle - start, end - middle)]


for line in sys.stdin:
    print(*measure(json.loads(line)), flush=True)
