"""Each file is checked by the program that reads it."""

import json
import os
import re
import subprocess
from urllib.parse import quote

import yaml
from conftest import BINARY, DEPLOY, eventually, fetch, free_port

import lossd


def run(*command, **variables):
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"} | variables
    return subprocess.check_output(command, cwd=DEPLOY, text=True, env=environment)


def test_haproxy_takes_its_configuration():
    run("haproxy", "-c", "-dW", "-f", "haproxy.cfg")


def test_compose_publishes_on_loopback_only():
    services = json.loads(run("docker-compose", "config", "--format=json", LOSSD_TOKEN="x"))[
        "services"
    ]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }


def test_the_manifests_match_kubernetes_schemas(tmp_path):
    (tmp_path / "all.yaml").write_text(run("kustomize", "build", "kubernetes"))
    assert run("kubernetes-validate", "--strict", tmp_path / "all.yaml").count("passed for") == 5


def test_each_alert_fires_when_it_should():
    run("promtool", "check", "config", "prometheus/prometheus.yml")
    run("promtool", "test", "rules", "tests/alerts.yml")


def test_prometheus_scrapes_the_server_and_every_panel_has_data(replica, spawn, tmp_path):
    server, port = replica(), free_port()
    job = {
        "job_name": "lossd",
        "static_configs": [{"targets": [f"127.0.0.1:{server.metrics_port}"]}],
    }
    (tmp_path / "config.yml").write_text(
        yaml.dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    spawn(
        "prometheus",
        f"--config.file={tmp_path}/config.yml",
        f"--storage.tsdb.path={tmp_path}",
        f"--web.listen-address=127.0.0.1:{port}",
    )

    def has_data(query):
        client.evaluate("huber", [1], [0])
        series = json.loads(fetch(port, f"/api/v1/query?query={quote(query)}"))["data"]["result"]
        return any(each["value"][1] != "NaN" for each in series)

    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [panel["targets"][0]["expr"].replace("$__rate_interval", "1m") for panel in panels]
    # An alert on the first fault needs the series to be there, at 0, before it.
    queries.append('grpc_server_handled_total{grpc_code="Internal", grpc_method="Fit"} == 0')
    with lossd.Client(f"127.0.0.1:{server.port}") as client:
        for query in queries:
            eventually(lambda query=query: has_data(query))


def test_the_documented_certificate_lets_a_client_in(replica, tmp_path):
    manual = (DEPLOY.parent / "docs/deployment.md").read_text()
    command = re.search(r"(?s)openssl req.*?[^\\]\n", manual)[0]
    subprocess.run(
        command.replace("DNS:lossd,", "DNS:localhost,"), shell=True, cwd=tmp_path, check=True
    )
    server = replica(f"--tls-cert={tmp_path}/tls.crt", f"--tls-key={tmp_path}/tls.key")
    address, authority = f"localhost:{server.port}", tmp_path / "tls.crt"
    with lossd.Client(address, tls=lossd.Tls(authority)) as client:
        assert client.evaluate("huber", [3], [0]).loss == 2.5
    assert run(BINARY, "health", "--server", address, "--tls-ca", authority) == "SERVING\n"
