"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def completion(text, finish="stop"):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
    return 200, json.dumps({"choices": [choice], "usage": {"total_tokens": 100}}), {}


def sensible(request):
    """A sound answer that depends on the request alone."""
    task, facts = request["response_format"]["json_schema"]["name"], json.loads(request["messages"][1]["content"])
    if task == "Steer":
        return {"instruction": "Look at reversal.", "mechanisms": ["lottery"], "events": ["new_low"]}
    if task == "Proposal":
        return PROPOSAL
    if task == "Concerns":
        return {"concerns": [{"audit": "constants", "note": "<b>Why</b> this window?"}]}
    if "survivors" in facts:
        return {"formulas": [f"ts_mean({survivor['formula']}, 2)" for survivor in facts["survivors"]]}
    pooled = [f"ts_delta({name}, 3)" for name in facts["names"] if name[0] == "f" and name[1:].isdigit()]
    return {
        "formulas": ["ts_delay(returns, -1)", *pooled[:1], f"ts_sum(returns, {2 + request['seed'] % 7})", "returns"]
    }


class Server:
    """Gives the `script`'s responses first, and sensible ones after."""

    def __init__(self):
        self.script, self.requests, self.keys = [], [], set()
        self._closing, server = threading.Event(), self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.requests.append(request)
                server.keys.add(self.headers["Authorization"])
                response = server.script.pop(0) if server.script else None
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
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
