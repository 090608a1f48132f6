"""Finding the policy that a call names."""

from ..api.access import ACT, ADMIN
from ..api.calls import Call
from ..api.replies import Problem, no_policy
from ..serving.policies import Served
from ..serving.waiting import Waits
from ..serving.worker import Worker


def find(worker: Worker, call: Call, role: int = ACT) -> Waits[Served]:
    worker.gate.keyring.check(call.grant, role, call.policy)
    try:
        return worker.policies.at_hand(call.policy) or (
            yield from worker.policies.find(call.policy)
        )
    except Problem:
        raise missing(worker, call) from None


def missing(worker: Worker, call: Call) -> Problem:
    """Near names are only for those who may list the policies."""
    absent = no_policy(call.policy)
    if call.grant.role < ADMIN or call.grant.policies is not None:
        return absent
    near = worker.policies.names_near(call.policy)
    advice = f"did you mean {' or '.join(map(repr, near))}?" if near else "see /v1/policies"
    return Problem(404, f"{absent}; {advice}", near=near)
