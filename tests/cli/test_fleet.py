"""The guide to a fleet's logs, run as it stands, with real nginx, logrotate and Prometheus.

Only paths, ports, users and lengths of time are changed.
"""

import csv
import getpass
import grp
import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import PATIENCE, ask, environment, eventually, free_address, output
from streams import get, rows_of, stamp

SOURCE = Path(__file__).parents[2]
GUIDE = (SOURCE / "docs/guides/streams.md").read_text().replace("\\\n", "")
TOOLS = ["nginx", "logrotate", "prometheus", "promtool"]
pytestmark = pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {TOOLS}")


class Fleet:
    def __init__(self, running, here):
        self.running, self.here = running, here
        self.web, self.prometheus, self.leaf = (free_address() for _ in range(3))
        hub, metrics = free_address(), free_address()
        folders = ["/var/log/nginx", "/var/log/ask", "/etc/ask", "/etc/prometheus/ask"]
        self.changes = {
            "/run/credentials/ask-recv.service": f"{here}/credentials",
            **dict.fromkeys([*folders, "/run"], str(here)),
            **dict.fromkeys(["hub:7001", "0.0.0.0:7001"], hub),
            **dict.fromkeys(["rack1:7000", "0.0.0.0:7000"], self.leaf),
            **dict.fromkeys(["127.0.0.1:9100", "hub:9100"], metrics),
            "DNS:hub": "IP:127.0.0.1",
            "www-data adm": f"{getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name}",
            "10s": "1s",
            "5s": "500ms",
            "%H": "web1",
            "@ASK_COMMAND@": "ask",
        }
        path = f"{Path(os.environ['ASK_COMMAND']).parent}:{os.environ['PATH']}"
        self.env = environment({"PATH": path, "ASK_STATE_DIR": str(here / "state")})
        output(ask("keygen", "key"))

    def moved(self, text):
        return re.sub("|".join(map(re.escape, self.changes)), lambda m: self.changes[m[0]], text)

    def block(self, part):
        blocks = re.findall(r"^```\w*\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
        return self.moved(next(block for block in blocks if part in block))

    def run(self, script):
        done = subprocess.run(
            ["bash", "-ec", script], env=self.env, capture_output=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done

    def start(self, command, env=None, **options):
        process = subprocess.Popen(
            ["bash", "-c", f"exec {command}"], env=self.env | (env or {}), **options
        )
        self.running.enter_context(process)
        self.running.callback(process.kill)
        return process

    def start_commands(self):
        lines = self.block("ask recv --listen").splitlines()
        lines[0] += " > windows.tsv"
        return [self.start(line, {"ASK_KEY_FILE": "key"}) for line in lines]

    def start_unit(self, name, conf=""):
        """As systemd would, but for its sandbox."""
        unit = self.moved((SOURCE / f"packaging/systemd/ask-{name}.service.in").read_text())
        unit += self.block("[Service]") if name == "recv" else ""
        Path("credentials").mkdir(exist_ok=True)
        for credential, path in re.findall("^LoadCredential=(.*):(.*)", unit, re.M):
            if not Path("credentials", credential).exists():
                shutil.copy(path, f"credentials/{credential}")
        pairs = re.findall("^Environment=(.*)", unit, re.M)[0].split() + conf.splitlines()
        env = dict(pair.split("=", 1) for pair in pairs)
        env |= {"CREDENTIALS_DIRECTORY": str(self.here / "credentials")}
        if "\nStateDirectory=" in unit:
            env |= {"ASK_STATE_DIR": "", "STATE_DIRECTORY": str(self.here / "state")}
        setpriv = "setpriv --nnp --bounding-set=-all --inh-caps=-all " * (os.geteuid() == 0)
        return self.start(setpriv + re.findall("^ExecStart=(.*)", unit, re.M)[0], env)

    def start_units(self):
        self.run(self.block("openssl req"))
        return [
            self.start_unit("recv", self.block("WINDOW=") + self.block("--metrics-cert")),
            self.start_unit("switch"),
            self.start_unit("send", self.block("FILES=")),
        ]

    def start_nginx(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        Path("nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                {self.block("log_format")}
                server {{
                    listen {self.web};
                    location / {{ return 200 $request_uri; }}
                    location /api/broken {{ return 503 sorry; }}
                }}
            }}""")
        self.start(f"nginx -p {self.here} -c nginx.conf -e stderr")

    def start_prometheus(self, part):
        Path("rules.yml").write_text(self.block("alert:"))
        Path("prometheus.yml").write_text(self.block(part) + "rule_files: [rules.yml]\n")
        self.run("promtool check config prometheus.yml")
        self.start(
            "prometheus --config.file=prometheus.yml --storage.tsdb.path=data "
            f"--web.listen-address={self.prometheus} --log.level=warn"
        )

    def query(self, expression):
        with suppress(ConnectionError):
            status, page = get(self.prometheus, f"/api/v1/query?query={quote(expression)}")
            return json.loads(page)["data"]["result"] if status == 200 else []
        return []

    def request(self, path):
        with suppress(ConnectionRefusedError):
            return get(self.web, path)
        return None


@pytest.mark.parametrize("way", ["commands", "units"])
def test_every_request_counts_once_and_prometheus_sees_the_last_window(way, tmp_path):
    counts, sizes, dice = Counter(), Counter(), random.Random(1)

    def browse():
        for _ in range(300):
            route, path = dice.choice(
                [
                    ("/api", "/api/a"),
                    ("/api", "/api/broken"),
                    ("/static", "/static/"),
                    ("other", "/%22%ff"),
                ]
            )
            status, body = eventually(
                lambda path=path: fleet.request(path + "x" * dice.randrange(50))
            )
            counts[route, str(status)] += 1
            sizes[route, str(status)] += len(body)

    def rows():
        if way == "units":
            return rows_of("windows.jsonl")
        lines = Path("windows.tsv").read_text().split("\n")[:-1]
        return list(csv.DictReader(lines, delimiter="\t"))

    def totals(column, window=None):
        found = Counter()
        for row in rows():
            if window in (None, row["window"]):
                found[row["route"], row["status"]] += int(row[column])
        return found

    def prometheus_agrees():
        series = fleet.query(
            '{__name__=~"ask_count_per_window|ask_window_start_timestamp_seconds"}'
        )
        values = {
            (each["metric"].get("route"), each["metric"].get("status")): int(each["value"][1])
            for each in series
        }
        start = values.pop((None, None), None)
        return values and values == totals("count", stamp(start))

    with ExitStack() as running:
        fleet = Fleet(running, tmp_path)
        fleet.start_nginx()
        receiver, switch, sender = fleet.start_units() if way == "units" else fleet.start_commands()
        fleet.start_prometheus("scheme: https" if way == "units" else "job_name")
        browse()
        eventually(
            lambda: Path("windows.jsonl" if way == "units" else "windows.tsv").exists() and rows()
        )
        Path("logrotate.conf").write_text(fleet.block("postrotate"))
        Path("logrotate.conf").chmod(0o644)
        fleet.run("logrotate --force --state logrotate.state logrotate.conf")
        browse()
        assert Path("access.jsonl.1").stat().st_size
        assert Path("access.jsonl").stat().st_size
        eventually(lambda: totals("count").total() >= counts.total())
        eventually(prometheus_agrees)
        for name in re.findall(r"\bask_(?:recv|window)_\w+", fleet.block("alert:")):
            assert fleet.query(name), name

        top = ask("top", "--switch", fleet.leaf, "--key-file", "key", "--once", "--json")
        [task] = json.loads(output(top))["tasks"]
        assert (task["name"], task["window_seconds"]) == ("web", 1)
        for process in sender, switch, receiver:
            process.terminate()
            assert process.wait(PATIENCE) == 0
    assert (totals("count"), totals("sum_bytes")) == (counts, sizes)
    assert all(0 <= float(row["approx_p99_ms"]) < 1000 * PATIENCE for row in rows())
