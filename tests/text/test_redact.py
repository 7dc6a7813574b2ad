import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.text.redact import LAST_APPLIED, MASK, redact, redact_object
from korvid.text.yamls import dump

KEY_LINES = "MIIEhunter2AAAA\nBBBBhunter2CC=="


@pytest.mark.parametrize(
    "text",
    [
        "password=hunter2",
        "licenseKey: hunter2",
        "\x1b[36mpassword\x1b[0m=hunter2",
        "İİİ é DB_PASSWORD_PROD=hunter2 next",
        "PGPASSWORD='a hunter2 b' psql",
        "password: correct hunter2 battery",
        "db.password = one hunter2",
        "password=a,b;c&hunter2",
        "password: |\n  first\n  hunter2\nuser: x",
        '{"client_secret": "a \\" hunter2"}',
        '{"msg":"{\\"apiKey\\":\\"hunter2\\"}"}',
        '{"tokens": ["a", "hunter2"]}',
        "{'password': 'hunter2'}",
        '{"name":"DB_PASSWORD","value":"hunter2"}',
        "- name: STRIPE_KEY\n  value: a hunter2",
        "EnvVar{Name:API_TOKEN,Value:hunter2,ValueFrom:nil}",
        "run --db-password hunter2 --port 1",
        '["--password", "hunter2"]',
        "args:\n- --token\n- hunter2",
        "<password>a hunter2</password>",
        "Authorization: Bearer hunter2",
        "sent authorization=Basic hunter2",
        "using Bearer hunter2hunter2",
        "Set-Cookie: a=b; session=hunter2",
        "GET /x?a=1&access_token=hunter2&b=2",
        "https://blob.example/x?sv=1&sig=hunter2",
        "postgres://app:hunter2@db:5432/shop",
        "redis://:p@ss/hunter2@cache",
        "app:hunter2@tcp(db:3306)/shop",
        "Server=db;Pwd=hunter2;",
        "AccountKey=hunter2==;",
        "curl -u admin:hunter2 http://x",
        "mysql -u root -phunter2",
        "redis-cli -h cache -a hunter2 ping",
        "ALTER ROLE app PASSWORD 'hunter2'",
        f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n{KEY_LINES}\n-----END RSA PRIVATE KEY-----",
        f"{KEY_LINES}\n-----END PRIVATE KEY-----",
        "eyJhbGciOiJIUzI1NiJ9.hunter2.c2ln",
        "ghp_" + "hunter2" * 5,
        "sk-proj-" + "hunter2" * 5,
        'applied {"kind":"Secret","data":{"x":"hunter2"}}',
        "data:\n  x: hunter2\nkind: Secret",
    ],
)
def test_credentials_in_text_are_masked(text):
    masked = redact(text)
    assert "hunter2" not in masked
    assert MASK in masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        'Error: secret "db" not found',
        'MountVolume.SetUp failed for volume "secret" : secret "db" not found',
        "couldn't find key password in Secret shop/db",
        'password authentication failed for user "app"',
        "token-service-7d9f: Back-off restarting failed container",
        "secret:\n  secretName: db",
        "secretKeyRef:\n  key: password\n  name: db",
        "automountServiceAccountToken: false",
        "--token-file=/var/run/token --secret-name db",
        "topologyKey: kubernetes.io/hostname",
        "http://web:8080/find?mail=a@example.com",
        "registry.example:5000/app@sha256:0123",
        "task-runner-0123456789abcdef-0123456789 Basic authentication, bearer authentication",
        "PWD=/app bypass=1",
        "data:\n  password: '[redacted]'\nkind: Secret",
    ],
)
def test_what_a_diagnosis_needs_is_kept(text):
    assert redact(text) == text


def test_only_the_value_goes():
    line = '{"level":"info","msg":"login token=abc","url":"amqp://u:p@mq/"}'
    assert json.loads(redact(line)) == {"level": "info", "msg": f"login token={MASK}", "url": f"amqp://u:{MASK}@mq/"}


@pytest.mark.parametrize("begin", ["-----BEGIN PRIVATE KEY-----\n", ""])
def test_what_follows_a_private_key_is_kept(begin):
    end = "-----END PRIVATE KEY-----\nlistening\nFATAL no PAYMENT_URL\n"
    assert redact(f"{begin}{KEY_LINES}\n{end}") == f"{begin}{MASK}\n{end}"


def test_objects_lose_credentials_and_keep_the_rest():
    container = {
        "command": ["mysql", "-phunter2"],
        "args": ["--password", "hunter2", "--token=a hunter2", "-phunter2", "--port", "80"],
        "env": [
            {"name": "DB_PASSWORD", "value": "hunter2"},
            {"name": "DATABASE_URL", "value": "postgres://app:hunter2@db/shop"},
            {"name": "API_TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}},
            {"name": "MODE", "value": "fast"},
        ],
    }
    pod = {"kind": "Pod", "metadata": {"annotations": {LAST_APPLIED: "hunter2"}}, "spec": {"containers": [container]}}
    secrets = {"kind": "SecretList", "items": [{"type": "helm.sh/release.v1", "data": {"release": "hunter2"}}]}
    clean = redact_object([pod, secrets, {"kind": "ConfigMap", "binaryData": {"store.jks": "hunter2"}}])
    assert "hunter2" not in dump(clean)
    assert clean[0]["spec"]["containers"][0]["env"][2:] == container["env"][2:]
    assert clean[0]["spec"]["containers"][0]["args"][4:] == ["--port", "80"]
    assert clean[1]["items"][0]["data"] == {"release": MASK}
    assert container["args"][1] == "hunter2"


PIECES = [
    "password",
    "token",
    "://",
    ":",
    "=",
    "@",
    '"',
    "'",
    "\\",
    "\n",
    " ",
    "-",
    "|",
    "é",
    "x",
    "kind: Secret",
    "data:",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_a_credential_on_its_own_line_is_masked_whatever_came_before(noise):
    assert "hunter2" not in redact(f"{noise}\n\nconnecting with api_key=hunter2")
