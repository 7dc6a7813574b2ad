"""`korvid mcp`, on the simulated cluster."""

import re
import signal
import subprocess
import sys

import pytest

from tests.harness.mcp_host import host, text
from tests.harness.model import ScriptedServer, hang
from tests.harness.terminal import KORVID


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_it_offers_reads_alone_with_provenance_and_no_citations(mode, write_config):
    write_config("mcp: {max_result_tokens: 200, servers: {other: {command: 'false'}}}")
    async with host("--demo", "--skip-approvals", mode=mode) as client:
        names = {each.name for each in (await client.list_tools()).tools}
        assert {"diagnose", "get_logs", "list_resources", "run_playbook"} <= names
        assert not names & {"delete", "apply", "scale", "kubectl", "read_result", "query_metrics", "find_key"}
        found = await text(client, "diagnose")
        assert re.match(r"read at \S+ from context demo as \S+: diagnose\nCRITICAL", found)
        assert "(truncated" in found and len(found) < 1000 and "[E" not in found
        for tool, arguments in (("delete", {"kind": "deploy", "name": "checkout"}), ("get_logs", {"nme": "x"})):
            assert (await client.call_tool(tool, arguments)).is_error
        assert "replicas" in await text(client, "get_resource", kind="deploy", name="checkout", field="spec")


async def test_names_are_hidden_and_stand_ins_are_understood(write_config):
    write_config("contexts: {demo: {agent: {anonymize: true}}}")
    async with host("--demo") as client:
        found = await text(client, "diagnose")
        name = re.search(r"deployment/(anon\d+)", found)[1]
        log = await text(client, "get_logs", kind="deploy", name=name, previous=True)
    assert "PAYMENT_GATEWAY_URL" in log and not re.search("checkout|shop|demo", found + log)


async def test_a_configured_connector_is_offered_and_may_hang_alone(write_config):
    with ScriptedServer(hang()) as backend:
        write_config(f"observability: {{loki: {{url: '{backend.url}', timeout_seconds: 1}}}}")
        async with host("--demo") as client:
            assert (await client.call_tool("search_logs", {"namespace": "shop"})).is_error
            assert "checkout" in await text(client, "diagnose")
    assert backend.received[0].path.startswith("/loki/")


@pytest.mark.parametrize(
    "config",
    ["contexts: {demo: {agent: {enabled: false}}}", "protected_contexts: demo\nagent: {disable_in_protected: true}"],
)
@pytest.mark.parametrize("argv", [["mcp"], ["monitor", "--once"]])
def test_it_does_not_start_where_the_agent_is_off(korvid, write_config, config, argv):
    write_config(config)
    done = korvid(*argv, "--demo")
    assert (done.returncode, done.stdout) == (2, "") and "turned off in demo" in done.stderr


def test_without_the_extra_it_says_how_to_install_it():
    program = "import sys; sys.modules['mcp'] = None; from korvid.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "mcp", "--demo"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[mcp]'" in done.stderr


@pytest.mark.parametrize("signalled", [True, False])
def test_it_ends_on_a_signal_or_with_its_input(signalled):
    with subprocess.Popen([*KORVID, "mcp", "--demo"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b'not JSON \xff\n{"jsonrpc": "2.0", "id": 41, "method": "ping"}\n')
        process.stdin.flush()
        assert any(b'"id":41' in line for line in process.stdout)
        process.terminate() if signalled else process.stdin.close()
        assert process.wait(60) == (128 + signal.SIGTERM if signalled else 0)
