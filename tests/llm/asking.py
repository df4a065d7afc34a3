"""One question to a model, with no search around it."""

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.leap.advice import Advice
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Model
from aqua_kit.agents.llm.record import Recorder
from aqua_kit.agents.llm.settings import Llm
from aqua_kit.ledger.transaction import Transaction


def client_of(folder, endpoint, **llm):
    llm = Llm.model_validate({"models": {"my-model": endpoint}} | llm)
    return Client(llm, Recorder(folder, llm))


def ask(folder, endpoint, facts=None, **llm):
    """Its schema has a mapping with named keys, which is the part that servers refuse most."""
    model = Model(client_of(folder, endpoint, **llm), "my-model", 0)
    return model.ask(Transaction("t", m.PROTOCOL, ()), m.MANAGER, "Advise.", facts or {}, Advice)


def replies(folder):
    return sorted(path for path in folder.glob("*.json") if path.name != "spending.json")
