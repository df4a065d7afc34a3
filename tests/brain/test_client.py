import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from aqua_kit import AquaError
from aqua_kit.brain import cookies, session
from aqua_kit.brain.client import Client
from aqua_kit.brain.settings import Brain
from aqua_kit.brain.submission import submit
from tests.brain.server import DAYS, EMAIL, PASSWORD, SOON, Server, record_set
from tests.studies import contents

SETTINGS = Brain().request(delay=1)
CODE = "rank(close)"
DAILY = 429, {"detail": "DAILY_SIMULATION_LIMIT_EXCEEDED"}, {}
CONCURRENT = 429, {"detail": "CONCURRENT_SIMULATION_LIMIT_EXCEEDED"}, {}


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


@pytest.fixture
def alpha(server, client):
    """One that passes every check."""
    name = client.simulate(CODE, SETTINGS).alpha
    server.alphas[name]["is"]["checks"][0]["result"] = "PASS"
    return name


def everything(client):
    name = client.simulate(CODE, SETTINGS).alpha
    return (
        client.details(name),
        client.checks(name),
        client.correlations(name).to_dict("list"),
        client.daily_pnl(name).to_dict(),
        client.yearly_fitness(name),
    )


def test_a_simulation_is_posted_in_brains_own_words_and_polled(server, client):
    server.polls = 3
    details, checks, correlations, pnl, years = everything(client)
    assert server.log[:7] == ["POST authentication", "POST simulations", *["GET simulations"] * 4, "GET alphas"]
    [request] = server.simulations
    assert (request["regular"], request["settings"]["language"], request["settings"]["delay"]) == (CODE, "FASTEXPR", 1)
    assert details.in_sample.sharpe == next(iter(server.alphas.values()))["is"]["sharpe"]
    assert (checks[0].limit, server.log.count("GET check")) == (1.58, 4)
    assert (correlations["id"], list(pnl), years) == (["near", "far"], DAYS, [3.0, 0.5])


def test_replies_replay_with_no_server_and_hold_no_secret(server, tmp_path, monkeypatch):
    first, asked = everything(Client(tmp_path)), len(server.log)
    monkeypatch.delenv(session.URL)
    assert (everything(Client(tmp_path)), len(server.log)) == (first, asked)
    stored = b"".join(contents(tmp_path).values()).decode()
    assert not [secret for secret in (EMAIL, PASSWORD, "secret-cookie", "XY12345", "127.0.0.1") if secret in stored]
    with pytest.raises(AquaError, match="has no recorded reply.* variables: .*AQUA_KIT_BRAIN_URL"):
        Client(tmp_path).simulate("rank(open)", SETTINGS)


def test_an_edited_question_on_record_is_noticed(alpha, tmp_path):
    [path] = tmp_path.glob("simulation-*")
    path.write_text(path.read_text().replace("close", "open"))
    with pytest.raises(AquaError, match="another question"):
        Client(tmp_path).simulate(CODE, SETTINGS)


def test_an_expired_session_is_renewed_once(server, client, alpha):
    server.sessions.clear()
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda n: client.simulate(f"rank(close + {n})", SETTINGS).alpha, range(4)))
    assert server.log.count("POST authentication") == 2
    server.script["GET alphas"] = [(401, {}, {})] * 3
    with pytest.raises(AquaError, match="refused GET /alphas/.*401"):
        client.details(alpha)
    assert server.log.count("POST authentication") == 3


def test_a_wrong_password_is_tried_once_and_not_shown(server, client, monkeypatch):
    monkeypatch.setenv(session.PASSWORD, "mistyped")
    for _ in range(2):
        with pytest.raises(AquaError, match="Check AQUA_KIT_BRAIN_EMAIL") as refusal:
            client.simulate(CODE, SETTINGS)
    assert (server.log, "mistyped" in str(refusal.value)) == (["POST authentication"], False)


def test_one_sign_in_serves_every_command_until_it_expires(server, tmp_path):
    file = cookies.file_of(server.url, EMAIL)
    for number, between in enumerate([list, list, server.sessions.clear, list, lambda: file.write_text("{")]):
        between()
        assert Client(tmp_path).simulate(f"rank(close + {number})", SETTINGS).alpha
        assert server.log.count("POST authentication") == 1 + number // 2
    assert (file.stat().st_mode & 0o777, PASSWORD in file.read_text()) == (0o600, False)


def test_a_cookie_serves_one_account_at_one_address(server, client, alpha, tmp_path, monkeypatch):
    monkeypatch.setenv(session.EMAIL, "another@example.org")
    with pytest.raises(AquaError, match="refused the sign-in"):
        Client(tmp_path).details(alpha)
    assert cookies.file_of(server.url, EMAIL) != cookies.file_of("https://example.org", EMAIL)


def page_to_visit(server, folder):
    with pytest.raises(AquaError, match="finish it, then repeat") as stop:
        Client(folder).simulate(CODE, SETTINGS)
    return re.search(rf"Open {server.url}(\S+)", str(stop.value))[1]


def test_a_biometric_sign_in_ends_with_a_post_to_its_location(server, tmp_path):
    server.inquiries = {}
    page = page_to_visit(server, tmp_path)
    assert page_to_visit(server, tmp_path) == page, "repeated too early"
    server.inquiries[page] = True
    assert all(Client(tmp_path).simulate(code, SETTINGS).alpha for code in (CODE, "rank(open)"))
    assert (list(server.inquiries), server.log.count("POST authentication")) == ([page], 3)


@pytest.mark.parametrize("lapse", ["forgotten", "old"])
def test_a_lapsed_identity_check_gives_way_to_a_new_one(server, tmp_path, monkeypatch, lapse):
    server.inquiries = {}
    first = page_to_visit(server, tmp_path)
    if lapse == "old":
        monkeypatch.setattr(session, "_INQUIRY_LIFE", 0)
    else:
        server.inquiries.clear()
    assert page_to_visit(server, tmp_path) == list(server.inquiries)[-1] != first


def test_an_identity_check_sends_the_password_to_no_other_server(server, tmp_path):
    other = Server()
    headers = {"WWW-Authenticate": "persona", "Location": f"{other.url}/authentication/persona?inquiry=1"}
    server.script["POST authentication"] = [(401, {}, headers)]
    assert page_to_visit(server, tmp_path) == "/authentication/persona?inquiry=1"
    assert Client(tmp_path).simulate(CODE, SETTINGS).alpha
    other.stop()
    assert other.log == []


@pytest.mark.parametrize("url", ["ftp://{}", "http://me:secret@{}", "http://{}/path", "{}", "http://{}x"])
def test_an_address_must_be_plain(server, client, monkeypatch, url):
    monkeypatch.setenv(session.URL, url.format(server.url.removeprefix("http://")))
    with pytest.raises(AquaError, match="should be https://") as refusal:
        client.simulate(CODE, SETTINGS)
    assert (server.log, "secret" in str(refusal.value)) == ([], False)


def test_plain_http_is_for_loopback_alone(server, client, monkeypatch):
    monkeypatch.setattr(session, "_LOOPBACK", ())
    with pytest.raises(AquaError, match="should be https://"):
        client.simulate(CODE, SETTINGS)
    assert server.log == []


def test_no_reply_leads_to_another_server(server, client):
    other = Server()
    server.simulations.append({"regular": CODE, "settings": SETTINGS})
    server.script["POST simulations"] = [(201, b"", {"Location": f"{other.url}/simulations/0"})]
    server.script["GET alphas"] = [(302, b"", {"Location": f"{other.url}/alphas/x"})]
    with pytest.raises(AquaError, match="HTTP 302"):
        everything(client)
    other.stop()
    assert (other.log, len(server.alphas)) == ([], 1)


@pytest.mark.parametrize("what", ["POST authentication", "GET simulations", "GET daily-pnl"])
@pytest.mark.parametrize("fault", ["drop", (502, b"<html>", {}), (429, {}, SOON)], ids=["dropped", "502", "429"])
def test_a_passing_fault_changes_nothing(server, tmp_path, what, fault):
    server.script[what] = [fault] * 2
    assert everything(Client(tmp_path / "a")) == everything(Client(tmp_path / "b"))
    assert not server.script[what]


@pytest.mark.parametrize("fault", ["act, then drop", "act, then hang", (502, b"<html>", {})], ids=str)
def test_a_simulation_that_may_have_started_is_posted_again_only_by_another_command(
    server, client, tmp_path, monkeypatch, fault
):
    client.simulate("rank(open)", SETTINGS)
    server.script["POST simulations"] = [fault]
    with monkeypatch.context() as patch, pytest.raises(AquaError, match="may have acted on it, so it was not sent"):
        patch.setattr(session, "_TIMEOUT", 2)
        client.simulate(CODE, SETTINGS)
    assert server.log.count("POST simulations") == 2
    assert Client(tmp_path).simulate(CODE, SETTINGS).alpha


def test_a_simulation_that_found_no_connection_is_tried_again(server, client, alpha):
    server.stop()
    with pytest.raises(AquaError, match="no answer in 5 tries"):
        client.simulate("rank(open)", SETTINGS)


@pytest.mark.parametrize("fault", ["drop", (200, b"", {}), (200, b'{"is": ', {})], ids=["dropped", "empty", "cut"])
def test_a_lasting_fault_stops_and_is_not_recorded(server, client, alpha, tmp_path, fault):
    server.script["GET check"] = [fault] * 5
    with pytest.raises(AquaError, match="no answer in 5 tries"):
        client.checks(alpha)
    assert Client(tmp_path).checks(alpha)[0].result == "PASS"


def test_a_reply_of_another_shape_is_named_and_not_recorded(server, client, alpha, tmp_path):
    server.script["GET alphas"] = [(200, {"is": {"sharpe": "high", "checks": []}}, {})]
    with pytest.raises(AquaError, match=r"is\.sharpe.*may have changed"):
        client.details(alpha)
    assert client.details(alpha).regular.code == CODE


def test_record_sets_are_read_by_their_schema(server, client, alpha):
    server.script["GET daily-pnl"] = [(200, record_set(pnl=[5.0, None], other=[0, 0], date=DAYS[:2]), {})]
    server.script["GET yearly-stats"] = [(200, record_set(year=[2020]), {})]
    assert client.daily_pnl(alpha).dropna().to_dict() == {DAYS[0]: 5.0}
    with pytest.raises(AquaError, match="should have fitness"):
        client.yearly_fitness(alpha)
    assert client.yearly_fitness(alpha) == [3.0, 0.5]


def test_a_server_that_never_finishes_is_given_up(server, client, monkeypatch):
    server.polls = 10**9
    monkeypatch.setattr(session, "PATIENCE", 0.3)
    with pytest.raises(AquaError, match="has put off"):
        client.simulate(CODE, SETTINGS)


def test_an_error_is_a_recorded_result_and_a_warning_has_finished(server, client, tmp_path):
    server.script["GET simulations"] = [
        (200, {"status": "ERROR", "message": "Unknown variable"}, {}),
        (200, {"status": "WARNING", "message": "Incompatible unit", "alpha": "a1"}, {}),
    ]
    assert client.simulate("nonsense", SETTINGS).fault.endswith("ERROR: Unknown variable")
    assert client.simulate("close + volume", SETTINGS).fault is None
    assert (Client(tmp_path).simulate("nonsense", SETTINGS).status, len(server.simulations)) == ("ERROR", 2)


def test_an_older_alpha_counts_only_if_it_is_the_same(client, alpha):
    details = client.details(alpha)
    assert details.differs("rank( close )", SETTINGS) is None
    assert "another formula" in details.differs("rank(open)", SETTINGS)
    assert "another decay, region" in details.differs(CODE, Brain(decay=4, region="CHN").request(1))


def test_checks_that_stay_pending_after_a_failure_are_not_waited_for(server, client, alpha):
    server.alphas[alpha]["is"]["checks"][0]["result"] = "FAIL"
    assert [check.result for check in client.checks(alpha)] == ["FAIL", "PASS", "PENDING", "PASS"]
    assert server.log.count("GET check") == 2


def test_three_run_at_once_and_equal_questions_share_one(server, client):
    server.polls = 10
    with ThreadPoolExecutor(12) as threads:
        outcomes = list(threads.map(lambda n: client.simulate(f"rank(close + {n // 2})", SETTINGS), range(12)))
    assert len({outcome.alpha for outcome in outcomes}) == server.log.count("POST simulations") == 6
    assert server.most_running == 3


def test_the_concurrent_limit_is_waited_out_and_the_daily_one_stops(server, client, tmp_path):
    server.script["POST simulations"] = [*[CONCURRENT] * 8, None, DAILY]
    assert client.simulate(CODE, SETTINGS).alpha
    for code in ("rank(open)", "rank(high)"):
        with pytest.raises(AquaError, match="daily limit.*tomorrow"):
            client.simulate(code, SETTINGS)
    assert server.log.count("POST simulations") == 10
    assert Client(tmp_path).simulate("rank(open)", SETTINGS).alpha


@pytest.mark.parametrize(("forgotten", "posts"), [(False, 1), (True, 2)])
def test_an_interrupted_simulation_is_waited_for_and_not_started_again(server, client, tmp_path, forgotten, posts):
    server.script["GET simulations"] = ["drop"] * 5 + [(404, {}, {})] * forgotten
    with pytest.raises(AquaError):
        client.simulate(CODE, SETTINGS)
    assert Client(tmp_path).simulate(CODE, SETTINGS).alpha
    assert (len(server.simulations), [path.name[:10] for path in tmp_path.iterdir()]) == (posts, ["simulation"])


def test_an_alpha_is_submitted_once_even_from_a_copy_without_the_record(server, client, alpha, tmp_path):
    results = [submit(it, alpha) for it in (client, Client(tmp_path), Client(tmp_path / "copy"))]
    assert [(it.posted, it.status) for it in results] == [(True, "ACTIVE"), (False, "ACTIVE"), (False, "ACTIVE")]
    assert server.log.count("POST submit") == 1


@pytest.mark.parametrize("fault", ["act, then drop", "act, then hang", "drop", (504, b"", {})], ids=str)
def test_a_submission_whose_answer_is_lost_is_never_posted_again(server, client, alpha, tmp_path, monkeypatch, fault):
    server.script["POST submit"] = [fault]
    status = "ACTIVE" if str(fault).startswith("act") else "UNSUBMITTED"
    with monkeypatch.context() as patch, pytest.raises(AquaError, match="will not be sent again"):
        patch.setattr(session, "_TIMEOUT", 2)
        submit(client, alpha)
    again = submit(Client(tmp_path), alpha)
    assert (again.posted, again.status, server.log.count("POST submit")) == (False, status, 1)


def test_a_submission_that_brain_turns_down_says_why(server, client, alpha):
    server.script["POST submit"] = [(201, b"", SOON)]
    server.script["GET submit"] = [(403, {"is": {"checks": [{"name": "PROD_CORRELATION", "result": "FAIL"}]}}, {})]
    for posted in (True, False):
        result = submit(client, alpha)
        assert (result.posted, result.status, result.checks[0].name) == (posted, "UNSUBMITTED", "PROD_CORRELATION")
    assert server.log.count("POST submit") == 1


def test_a_request_that_brain_did_not_take_waits_for_another_command(server, client, alpha):
    server.script["POST submit"] = [(429, {}, SOON)]
    with pytest.raises(AquaError, match="was not submitted"):
        submit(client, alpha)
    assert server.log.count("POST submit") == 1
    assert submit(client, alpha).posted


def test_what_fails_a_check_now_or_is_no_id_is_not_submitted(server, client, alpha):
    assert not any(check.failed for check in client.checks(alpha))
    server.alphas[alpha]["is"]["checks"][2]["result"] = "FAIL"
    for name, says in {
        alpha: "fails SELF_CORRELATION",
        "../simulations": "is not an alpha's id",
        "unknown": "404",
    }.items():
        with pytest.raises(AquaError, match=says):
            submit(client, name)
    assert "POST submit" not in server.log
