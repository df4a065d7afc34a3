"""The loop under the three searches: its order, its resumption and its rollbacks."""

from concurrent.futures import Future
from typing import ClassVar

import pytest

from aqua_kit.agents.loop import Job, Loop
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route


class Seen(Body):
    kind: ClassVar[str] = "seen"
    results: int


class Addresses(list):
    def apply(self, packets):
        self.append(packets[0].transaction)


PROTOCOL = Protocol([Route("a", "b", Seen)])


def sending(results):
    return lambda transaction: transaction.send("a", "b", Seen(results=results))


def search(earlier=(), in_flight=3):
    """The packets of five jobs, each noting how many results it saw at dispatch; and the jobs that were worked."""
    state, worked = Addresses(), []
    loop = Loop(Ledger(PROTOCOL, earlier=earlier), state)

    def dispatch(address):
        if loop.ledger.stored(address):
            return Job(address, None)
        worked.append(address)
        sending(len(state))(transaction := loop.begin(address))
        (work := Future()).set_result(transaction)
        return Job(address, work)

    loop.run(map(dispatch, "vwxyz"), in_flight, lambda: None)
    assert state == list("vwxyz")
    return loop.ledger.packets, worked


@pytest.mark.parametrize(("in_flight", "seen"), [(1, [0, 1, 2, 3, 4]), (3, [0, 0, 0, 1, 2]), (9, [0] * 5)])
def test_a_job_sees_every_result_but_those_in_flight(in_flight, seen):
    assert [packet.body["results"] for packet in search(in_flight=in_flight)[0]] == seen


@pytest.mark.parametrize("done", range(6))
def test_a_resumed_search_does_only_the_rest_and_gives_the_same_ledger(done):
    packets = search()[0]
    assert search(packets[:done]) == (packets, list("vwxyz")[done:])


def test_a_rolled_back_step_is_on_record_but_causes_nothing():
    loop = Loop(Ledger(PROTOCOL), Addresses())
    loop.step("kept", sending(0))
    sending(1)(transaction := loop.begin("dropped"))
    loop.end(transaction, roll_back=True)
    resumed = Loop(Ledger(PROTOCOL, earlier=loop.ledger.packets), state := Addresses())
    resumed.step("kept", pytest.fail)
    resumed.catch_up()
    resumed.step("next", sending(2))
    assert state == ["kept", "dropped", "next"]
    assert resumed.ledger.packets[-1].parents == ("kept#0",)
