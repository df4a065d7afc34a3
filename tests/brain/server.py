"""A server on loopback that acts as BRAIN is reported to. Its figures are made up from a hash of the formula."""

import base64
import json
import threading
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

EMAIL, PASSWORD = "someone@example.org", "pässword-of-the-test"
SETTINGS = {"instrumentType", "region", "universe", "delay", "decay", "neutralization", "truncation"}
SETTINGS |= {"pasteurization", "unitHandling", "nanHandling", "language", "visualization"}
SOON = {"Retry-After": "0.001"}
DAYS = list(pd.bdate_range("2019-01-01", periods=60).strftime("%Y-%m-%d"))


def record_set(**columns):
    schema = {"name": "set", "properties": [{"name": name, "type": "decimal"} for name in columns]}
    return {"schema": schema, "records": [list(row) for row in zip(*columns.values(), strict=True)]}


def _unsigned(code):
    """An alpha's opposite has the opposite figures."""
    sign = -1 if code.count("-") % 2 else 1
    return sign, zlib.crc32("".join(c for c in code if c not in "-()").encode())


class Server:
    """`script` has, for a request such as `GET check`, the responses to give before acting as usual again."""

    def __init__(self):
        self.script, self.log, self.alphas, self.simulations = {}, [], {}, []
        self.sessions, self.running, self.most_running, self.polls = set(), set(), 0, 1
        self.inquiries = None
        """For an account with biometrics, whether each identity check has been finished."""
        self._asked, self._lock, server = Counter(), threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with server._lock:
                    response = server._answer(self.command, self.path, self.headers, json.loads(content or "null"))
                if response == "hang":
                    self.rfile.read(1)  # until the client gives up
                if response in ("drop", "hang"):
                    return
                status, body, headers = response
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = respond

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.socket.listen(64)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def _answer(self, method, path, headers, content):
        parts = path.strip("/").split("/")
        what = f"{method} {parts[-1] if len(parts) > 2 else parts[0]}"
        self.log.append(what)
        scripted = self.script[what].pop(0) if self.script.get(what) else None
        if scripted in ("act, then drop", "act, then hang"):
            self._act(what, parts, content)
            return scripted.split()[-1]
        if scripted:
            return scripted
        if parts[0] == "authentication":
            if headers["Authorization"] != "Basic " + base64.b64encode(f"{EMAIL}:{PASSWORD}".encode()).decode():
                return 401, {"detail": "INVALID_CREDENTIALS"}, {}
            if self.inquiries is not None and (refusal := self._identify(path)):
                return refusal
            self.sessions.add(cookie := f"t=secret-cookie-{len(self.log)}")
            return 201, {"user": {"id": "XY12345"}}, {"Set-Cookie": f"{cookie}; Path=/"}
        if headers["Cookie"] not in self.sessions:
            return 401, {"detail": "Incorrect authentication credentials."}, {}
        return self._act(what, parts, content)

    def _identify(self, path):
        if path == "/authentication":
            self.inquiries[page := f"/authentication/persona?inquiry=inq_{len(self.log)}"] = False
            return 401, {}, {"WWW-Authenticate": "persona", "Location": page, "Set-Cookie": "t=half; Path=/"}
        if path not in self.inquiries:
            return 404, {"detail": "Not found."}, {}
        return None if self.inquiries[path] else (403, {"detail": "INQUIRY_INCOMPLETE"}, {})

    def _act(self, what, parts, content):
        if what == "POST simulations":
            return self._start(content)
        if what == "GET simulations":
            return self._poll(int(parts[1]))
        if not (alpha := self.alphas.get(parts[1])):
            return 404, {"detail": "Not found."}, {}
        if what == "GET alphas":
            return 200, alpha, {}
        if what == "POST submit":
            alpha["status"] = "ACTIVE"
            return 201, b"", SOON
        # Everything else is worked out on demand, so at first there is nothing.
        self._asked[tuple(parts)] += 1
        if self._asked[tuple(parts)] <= self.polls:
            return 200, b"", SOON
        return (404, b"", {}) if what == "GET submit" else (200, self._worked_out(parts[-1], alpha), {})

    def _start(self, content):
        if content["type"] != "REGULAR" or set(content["settings"]) != SETTINGS:
            return 400, {"settings": ["This field is required."]}, {}
        if len(self.running) == 3:
            return 429, {"detail": "CONCURRENT_SIMULATION_LIMIT_EXCEEDED"}, SOON
        self.running.add(len(self.simulations))
        self.most_running = max(self.most_running, len(self.running))
        self.simulations.append(content)
        return 201, b"", {"Location": f"{self.url}/simulations/{len(self.simulations) - 1}"}

    def _poll(self, number):
        if number >= len(self.simulations):
            return 404, {"detail": "Not found."}, {}
        self._asked[number] += 1
        if self._asked[number] <= self.polls:
            return 200, {"progress": 0.35}, SOON
        self.running.discard(number)
        code, settings = self.simulations[number]["regular"], self.simulations[number]["settings"]
        name = f"a{zlib.crc32(json.dumps([code, settings], sort_keys=True).encode()):x}"
        sign, seed = _unsigned(code)
        sharpe = round(sign * (seed % 250) / 100, 2)
        fitness = round(0.8 * sharpe, 2)
        checks = [
            {"name": "LOW_SHARPE", "result": "PASS" if sharpe > 1.58 else "FAIL", "limit": 1.58, "value": sharpe},
            {"name": "CONCENTRATED_WEIGHT", "result": "PASS"},
            {"name": "SELF_CORRELATION", "result": "PENDING"},
            {"name": "MATCHES_COMPETITION", "result": "PASS", "competitions": [{"id": "challenge"}]},
        ]
        figures = {"returns": sharpe / 20, "turnover": 0.2, "drawdown": 0.07, "margin": 0.0004, "checks": checks}
        alpha = {"id": name, "author": "XY12345", "status": "UNSUBMITTED", "regular": {"code": code}}
        alpha |= {
            "settings": settings | {"endDate": "2031-12-31"},
            "is": {"sharpe": sharpe, "fitness": fitness} | figures,
        }
        self.alphas.setdefault(name, alpha)
        return 200, {"status": "COMPLETE", "alpha": name}, {}

    def _worked_out(self, part, alpha):
        (sign, seed), checks = _unsigned(alpha["regular"]["code"]), alpha["is"]["checks"]
        if part == "check":
            waiting = "PENDING" if any(check["result"] == "FAIL" for check in checks) else "PASS"
            return {"is": {"checks": [it | {"result": it["result"].replace("PENDING", waiting)} for it in checks]}}
        if part == "self":
            return record_set(id=["far", "near"], name=[None, None], correlation=[0.1, 0.55], sharpe=[2.0, 1.7])
        if part == "daily-pnl":
            # One alpha in four is like any other.
            return record_set(date=DAYS, pnl=(sign * np.random.default_rng(seed % 4).normal(size=len(DAYS))).tolist())
        return record_set(year=["2019", "2020", "2021"], sharpe=[2, 1, 0], fitness=[3.0, 0.5, None])
