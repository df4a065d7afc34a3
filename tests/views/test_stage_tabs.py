"""The explorer's tabs for train and leap."""

from contextlib import closing

from bs4 import BeautifulSoup

from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.settings import Training
from aqua_kit.forecast.network.config import Config, LearningCurve
from aqua_kit.ledger.chain import read_ledger, write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.runtime.folder import LEAP_LEDGER, TRAIN_LEDGER, StudyFolder
from aqua_kit.sandbox.scores import SANDBOX, ModelScore
from aqua_kit.study.explore import explore
from tests.views.texts import MARKUP, tab, text, visit


def test_variants_are_a_tree_of_what_each_changed(study):
    first, sealed = Training().first, StudyFolder(study).development().seal.hash
    wider = Config.model_validate(
        first.model_dump() | {"arch": first.arch.model_dump() | {"width": first.arch.width + 16}}
    )
    with closing(Ledger(m.PROTOCOL)) as ledger:
        send = (transaction := ledger.begin("all")).send
        charter = m.Charter(seal=sealed, seed=0, settings=Training(), sandbox=None, steps=1, leaking_fields=[])
        send(SANDBOX, m.KNOWLEDGE, charter)
        for number, parent, config, ic in [(1, 0, first, 0.01), (2, 0, first, None), (3, 1, wider, 0.03)]:
            idea = m.Hypothesis(parent=parent, diff={}, reason=MARKUP)
            course = LearningCurve(curve={1: 0.0}, best_step=1, failure=None if ic else "It diverged.")
            send(m.PROPOSER, m.TRAINER, m.Proposal(variant=number, hypothesis=idea, config=config))
            send(m.TRAINER, m.KNOWLEDGE, m.Result(variant=number, course=course, parameters=1, weights=None))
            send(SANDBOX, m.KNOWLEDGE, ModelScore(variant=number, ic=ic, t=0, ts_ic=None, r2=None))
        write_ledger(study / TRAIN_LEDGER, ledger.commit(transaction))

    page = BeautifulSoup(visit(explore(study), "Models").parts[0].value, "html.parser")
    rows = page.select("tr")[1:]
    assert [(row.b.get_text(), len(row.select(".stem"))) for row in rows] == [("1", 0), ("3", 1), ("2", 0)]
    assert [it.get_text() for it in rows[1].select("code")] == [f"arch.width: {first.arch.width} → {wider.arch.width}"]
    assert all(word in rows[1].get_text() for word in ("frozen", "+0.0200", MARKUP))
    assert "It diverged." in rows[2].get_text() and not page.select("script, img")


def test_the_slider_replays_each_state_of_the_loop(finished):
    packets, replay = read_ledger(finished / LEAP_LEDGER), tab(explore(finished), "Leaps")
    assert replay.slider.max == len(LeapHistory(packets).steps) > 1
    for step in range(replay.slider.max + 1):
        replay.slider.value = step
        state = LeapHistory(packets, stop=step).state
        assert state.hash[:12] in text(replay.account) and replay.canvas.state.values == {"stop": step}
        assert f"{state.composites['valid'].sharpe_net:.2f}" in text(replay.account)
