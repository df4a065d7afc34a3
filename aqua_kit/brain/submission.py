"""Submit an alpha, once. Only the command calls this."""

from dataclasses import dataclass

from aqua_kit.brain.client import Client, path_of
from aqua_kit.brain.replies import Checked, read
from aqua_kit.brain.session import Unanswered
from aqua_kit.errors import AquaError, some
from aqua_kit.portfolio.alphas import Check

UNSUBMITTED = "UNSUBMITTED"


@dataclass(frozen=True)
class Submission:
    posted: bool
    """Whether this call sent it."""
    status: str | None
    """BRAIN's word for the alpha now. It is ACTIVE once accepted."""
    checks: list[Check]
    """Given where BRAIN turned it down."""


def submit(client: Client, alpha: str) -> Submission:
    """If it was sent before, this only finds out what came of that. The caller keeps other processes out."""
    path = f"{path_of(alpha)}/submit"
    request = {"ask": "submit", "path": path}
    status, sent = client.details(alpha, "now").status, client.recorder.find(request)
    if status not in (UNSUBMITTED, None):
        return Submission(False, status, [])
    answer = sent or _post(client, alpha, path, request)
    if "is" not in answer:
        # A 201 only starts the checks. They end in a 403, or the path goes away.
        final = client.session.ask("GET", path, also=(403, 404))
        answer = client.recorder.keep(request, {"status": final.status} | (final.body or {}))
    checks = read(Checked, answer, path).checks if "is" in answer else []
    return Submission(not sent, client.details(alpha, "now").status, checks)


def _post(client: Client, alpha: str, path: str, request: dict[str, str]) -> dict[str, object]:
    if failed := [check.name for check in client.checks(alpha, "now") if check.failed]:
        raise AquaError(f"{alpha} fails {some(failed)}, so it was not submitted.")
    # On record first, so that neither a kill nor a lost answer can lead to a second post.
    client.recorder.keep(request, {"status": None})
    unknown = "It will not be sent again. Repeat the command to learn whether it arrived."
    try:
        response = client.session.send("POST", path)
    except Unanswered as fault:
        raise AquaError(f"The submission of {alpha} got no answer: {fault}. {unknown}") from None
    if response.status in (401, 429):
        client.recorder.forget(request)
        raise AquaError(f"BRAIN did not take the request, so {alpha} was not submitted: {response}. Try again later.")
    answer = client.recorder.keep(request, {"status": response.status} | (response.body or {}))
    if response.status not in (200, 201, 403):
        raise AquaError(f"The submission of {alpha} was answered with {response}. {unknown}")
    return answer
