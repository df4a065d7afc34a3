"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-not-a-real-key"
PROPOSAL = {
    "mechanism": "overreaction",
    "family": "reversal",
    "hypothesis": "Recent moves are given back.",
    "reason": "Urgent orders push too far.",
    "direction": -1,
    "fields": ["returns"],
    "horizons": [1, 3],
    "event": None,
    "refuted_if": ["adds_nothing"],
}
_OPINION = {"severity": "none", "finding": "Sound.", "guidance": {}}
_LEAP_ANSWERS = {
    "Recipe": {"propose": None, "weights": {}, "breadth": 2, "max_correlation": 0.9},
    "Advice": {"alpha": {"explore": 0.5}, "metric": {"breadth": 2}},
    "AlphaOpinion": _OPINION | {"vetoes": []},
    "MetricOpinion": _OPINION,
}


def completion(text, finish="stop"):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
    return 200, json.dumps({"choices": [choice], "usage": {"total_tokens": 100}}), {}


def task_of(request):
    return json.loads(request["messages"][0]["content"].splitlines()[-1])["title"]


def sensible(request):
    """A sound answer that depends on the request alone."""
    task, facts = task_of(request), json.loads(request["messages"][1]["content"])
    seed = request.get("seed", 0)
    if task in _LEAP_ANSWERS:
        return _LEAP_ANSWERS[task]
    if task == "Hypothesis":
        return {"parent": 1, "diff": {"optim.lr": (1 + seed % 997) / 1e6}, "reason": "It overfits early."}
    if task == "Steer":
        return {"instruction": "Look at reversal.", "mechanisms": ["lottery"], "events": ["new_low"]}
    if task == "Proposal":
        return PROPOSAL
    if task == "Concerns":
        return {"concerns": [{"audit": "constants", "note": "<b>Why</b> this window?"}]}
    if "survivors" in facts:
        return {"formulas": [f"ts_mean({survivor['formula']}, 2)" for survivor in facts["survivors"]]}
    pooled = [f"ts_delta({name}, 3)" for name in facts["pool"] if name[0] == "f"]
    return {"formulas": ["ts_delay(returns, -1)", *pooled[:1], f"ts_sum(returns, {2 + seed % 7})", "returns"]}


class Server:
    """Gives the `script`'s responses first, and sensible ones after, unless `act` has another for the request."""

    def __init__(self, act=lambda path, headers, request: None):
        self.script, self.requests, self.keys, self.act = [], [], set(), act
        self._closing, server = threading.Event(), self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.requests.append(request)
                server.keys.add(self.headers["Authorization"])
                response = server.script.pop(0) if server.script else server.act(self.path, self.headers, request)
                if response == "hang":
                    server._closing.wait(10)
                if response in ("hang", "drop"):
                    return
                status, body, headers = response or completion(json.dumps(sensible(request)))
                self.send_response(status)
                for name, value in (
                    {"Content-Type": "application/json", "Content-Length": len(body.encode())} | headers
                ).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.socket.listen(64)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
