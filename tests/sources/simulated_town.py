"""A simulated town, served on loopback as the services' documents describe."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd

from crowdfield.sources import client, plan, services

BOX = "10.9,47.9,11.1,48.1"
KEY = "a-secret-key"
PLACES = np.random.default_rng(0).uniform([10.95, 47.95], [11.05, 48.05], (20, 2)).round(3).tolist()


def air(sensor, times):
    hour = np.asarray((times - pd.Timestamp("2025-01-01")) / pd.Timedelta("1h"))
    noise = np.random.default_rng([sensor, int(hour[0])]).normal(0, 0.3, len(hour))
    return (15 + 5 * np.sin(hour / 5) + noise).round(2).tolist()


def hours(start, end):
    return pd.date_range(start, end, freq="h", inclusive="left")


class Town:
    """Answers each address. `broken` maps a pattern to the status and body that replace a reply."""

    def __init__(self):
        self.asked, self.broken = [], {}

    def reply(self, address, key):
        self.asked.append(address)
        for pattern, reply in self.broken.items():
            if re.search(pattern, address):
                return reply
        parts = urlsplit(address)
        _, service, *path = parts.path.split("/")
        if (service in ("openaq", "purpleair")) != (key == KEY):
            return 403, b"{}"
        found = getattr(self, service.replace("-", "_"))(path, dict(parse_qsl(parts.query)))
        if found is None:
            return 404, b""
        return 200, found if isinstance(found, bytes) else json.dumps(found).encode()

    def live(self, path, _):
        assert path == ["box=47.9,10.9,48.1,11.1"]
        return [
            {
                "sensor": {"id": k, "sensor_type": {"name": "SDS011"}},
                "location": {"id": k, "indoor": int(k == 4)},
                "sensordatavalues": [{"value_type": "P2", "value": "9"}],
            }
            for k in range(1, 5)
        ]

    def archive(self, path, _):
        day, k = path[-2], int(re.search(r"sensor_(\d+)", path[-1])[1])
        if (day == "2025-01-06") != (len(path) == 3):  # the first day is among the older files
            return None
        times = hours(day, pd.Timestamp(day) + plan.DAY)
        lon, lat = PLACES[k]
        rows = (
            f"{k};SDS011;{k};{lat};{lon};{t:%FT%T};1;{v}"
            for t, v in zip(times, air(k, times), strict=True)
        )
        text = "\n".join(["sensor_id;sensor_type;location;lat;lon;timestamp;P1;P2", *rows]).encode()
        return gzip.compress(text) if len(path) == 3 else text

    def openaq(self, path, query):
        if path == ["locations"]:
            first = (int(query["page"]) - 1) * int(query["limit"])
            results = [self._location(k) for k in range(5, 8)][first:][: int(query["limit"])]
        else:
            times = hours(query["datetime_from"][:-1], query["datetime_to"][:-1])
            results = [
                {
                    "value": value,
                    "parameter": {"name": "pm25", "units": "µg/m³"},
                    "period": {
                        "datetimeFrom": {"utc": f"{time:%FT%T}Z"},
                        "datetimeTo": {"utc": f"{time + pd.Timedelta('1h'):%FT%T}Z"},
                    },
                }
                for time, value in zip(times, air(int(path[1]), times), strict=True)
            ]
        return {"meta": {"name": "openaq-api", "found": ">2"}, "results": results}

    @staticmethod
    def _location(k):
        return {
            "isMobile": False,
            "isMonitor": k > 5,
            "provider": {"name": "<b>Simulated</b> agency"},
            "licenses": [{"name": "CC0"}],
            "coordinates": dict(zip(("longitude", "latitude"), PLACES[k], strict=True)),
            "datetimeLast": {"utc": "2025-06-01T00:00:00Z"},
            "sensors": [
                {"id": k, "parameter": {"name": "pm25"}},
                {"id": 99, "parameter": {"name": "o3"}},
            ],
        }

    def purpleair(self, path, query):
        if path == ["sensors"]:
            assert (query["nwlng"], query["nwlat"]) == ("10.9", "48.1")
            data = [[k, *PLACES[k][::-1]] for k in (8, 9)] + [[10, None, None]]
            return {"fields": ["sensor_index", "latitude", "longitude"], "data": data}
        times = hours(
            *(pd.Timestamp(int(query[f"{end}_timestamp"]), unit="s") for end in ("start", "end"))
        )
        data = [
            [int(t.timestamp()), v, 50]
            for t, v in zip(times, air(int(path[1]), times), strict=True)
        ]
        about = {"api_version": "V1", "sensor_index": int(path[1]), "average": 60}
        return about | {"fields": ["time_stamp", *query["fields"].split(",")], "data": data[::-1]}

    def open_meteo(self, _, query):
        assert query["wind_speed_unit"] == "ms" and "timezone" not in query
        times = hours(query["start_date"], pd.Timestamp(query["end_date"]) + plan.DAY)
        speed = [3.0] * (len(times) - 5) + [None] * 5  # the archive runs behind
        columns = {"wind_speed_10m": speed, "wind_direction_10m": [90] * len(times)}
        return {"hourly": {"time": list(times.strftime("%Y-%m-%dT%H:%M")), **columns}}


def served(monkeypatch):
    simulated = Town()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = simulated.reply(self.path, self.headers["X-API-Key"])
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in services.ADDRESSES:
            monkeypatch.setitem(
                services.ADDRESSES, name, f"http://127.0.0.1:{server.server_port}/{name}"
            )
        for variable in ("OPENAQ_API_KEY", "PURPLEAIR_API_KEY"):
            monkeypatch.setenv(variable, KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(services, "_PAGE", 2)
        monkeypatch.setattr(client, "RETRIES", client.RETRIES.new(backoff_factor=0))
        monkeypatch.setattr(plan, "_now", lambda: pd.Timestamp("2025-01-08 12:00"))
        monkeypatch.setattr("crowdfield.queries.geometry.grids._CELLS_ON_LONG_SIDE", 12)
        yield simulated
        server.shutdown()
