"""A stand-in for Binance's archive on loopback, with made-up prices."""

import hashlib
import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

from tests.market.reading import zipped

KLINES = "open_time,open,high,low,close,volume,close_time,quote_volume,count,"
KLINES += "taker_buy_volume,taker_buy_quote_volume,ignore\n"


def stamps(period, freq):
    span = pd.Period(period)
    return pd.date_range(span.start_time, span.end_time, freq=freq)


def klines(period, header=True, scale=1, close=lambda time: 100 + time.day + time.hour / 100):
    """12-hour bars. `scale` is 1,000 for microseconds."""
    lines = [
        f"{time.value // 10**6 * scale},100,200,50,{close(time)},10,{(time.value // 10**6 + 43_200_000) * scale - 1},"
        "1000,7,4,400,0\n"
        for time in stamps(period, "12h")
    ]
    return KLINES * header + "".join(lines)


def metrics(symbol, day):
    """Unsorted, with a duplicate, a blank and a zero."""
    rows = [("23:55", "0E-16,1.5"), ("11:55", "10,"), ("11:55", "10,"), ("12:00", "99,9"), ("23:50", "20,1.4")]
    header = "create_time,symbol,sum_open_interest,count_long_short_ratio\n"
    return header + "".join(f"{day} {time}:00,{symbol},{values}\n" for time, values in rows)


def funding(month):
    lines = [f"{time.value // 10**6 + i % 3},8,0.000{i % 3 + 1}\n" for i, time in enumerate(stamps(month, "8h"))]
    return "calc_time,funding_interval_hours,last_funding_rate\n" + "".join(lines)


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.asked = {}, []
        self.faults = {}
        """By path, what goes wrong with the next requests for it."""

    def publish(self, folder, name, text):
        data = zipped(io.BytesIO(), {f"{name}.csv": text}).getvalue()
        path = f"/data/{folder}/{name}.zip"
        self.files |= {path: data, f"{path}.CHECKSUM": f"{hashlib.sha256(data).hexdigest()}  {name}.zip\n".encode()}
        return path

    def downloads(self):
        return [(path, start) for path, start in self.asked if path.endswith(".zip")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.asked.append((self.path, start))
        fault = (self.server.faults.get(self.path) or [None]).pop(0)
        data = self.server.files.get(self.path)
        if fault == "hang up":
            return
        if isinstance(fault, tuple) or data is None:
            status, headers = fault or (404, {})
            self.reply(status, b"", headers)
            return
        start *= fault != "no ranges"
        body = {"empty": b"", "corrupt": data[start:][::-1]}.get(fault, data[start:])
        self.reply(206 if start else 200, body, {}, len(body) // 2 if fault == "drop" else None)

    def reply(self, status, body, headers, stop=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:stop])

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
