import json

import pytest

from headway._core.outline import outline
from headway._core.secrets import masked

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6"


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("API_KEY={} ./deploy", "hunter2"),
        ('export DB_PASSWORD="{}"; run', "two words"),
        ("PGPASSWORD='{}' psql", "a;b c"),
        ("MYSQL_PWD={} mysql", "hunter2"),
        ("deploy --token {} --now", "hunter2"),
        ("deploy --client-secret={} --now", "hunter2"),
        ("aws configure set aws_secret_access_key {}", "wjalr/k7mdeng"),
        ('curl -H "Authorization: Bearer {}" example.test', "hunter2"),
        ("curl -H 'authorization: Basic {}' example.test", "YTpi"),
        ("curl -H 'X-Api-Key: {}' example.test", "hunter2"),
        ("curl -H 'Cookie: {}' example.test", "a=b; session=c"),
        ("curl -u admin:{} example.test", "hunter2"),
        ("curl 'https://example.test/?access_token={}&page=2'", "hunter2"),
        ("psql postgres://app:{}@db/shop", "p@ss"),
        ("mysql -u root -p{} shop", "hunter2"),
        ("docker login -u me -p {}", "hunter2"),
        ("redis-cli -h cache -a {} ping", "hunter2"),
        ('{{"user":"a","password":"{}"}}', "swordfish"),
        ("curl -su ada:{} example.test", "swordfish"),
        ("git clone https://{}@example.test/a", "swordfish"),
        ("git clone https://{}@example.test/a", "swordfish:x-oauth-basic"),
        ("SECRET_KEY_BASE={} rails s", "swordfish"),
        ("API_KEY_PROD={} ./deploy", "swordfish"),
        ("STRIPE_KEY={} ./deploy", "swordfish"),
        ("echo {} | docker login --password-stdin", "swordfish"),
        ("printf '%s' '{}' | gh auth login --with-token", "sword fish"),
        ("docker login --password-stdin <<< {}", "swordfish"),
        ("mongosh -p {}", "swordfish"),
        ("NATS=nats://{}@queue:4222", "swordfish"),
        ("echo {}", "hf_" + "aB" * 17),
        ("ldapsearch -x -w {} -b dc=a", "swordfish"),
        ("psql -c \"ALTER USER ada PASSWORD '{}'\"", "sword fish"),
        ("CREATE USER ada IDENTIFIED BY '{}';", "swordfish"),
        ("Rejected: token={}", "swordfish"),
        ("Rejected (token={}), try again", "sword,fish"),
        ("the password is {}", "hunter2"),
        ("invalid token {}", "9f1c2d3e4a5b6c7d"),
        ("db:\n  password: {}\n  port: 5432", "swordfish"),
        ("<password>{}</password>", "swordfish"),
        ('{{"name":"API_KEY","value":"{}"}}', "swordfish"),
        ('{{"accessToken": "{}", "expires_in": 60}}', "swordfish"),
        ("os.environ['API_KEY'] = '{}'", "swordfish"),
        ("curl 'example.test/?key={}&page=2'", "9f1c2d3e4a5b6c7d"),
        ("echo whsec_{}", RANDOM + RANDOM),
        ("echo {}", "sk-" + "a1" * 12),
        ("git clone https://{}@example.test/a", "ghp_" + "x" * 36),
        ("echo {}", "AQ.Ab8RN6-" + "x_" * 20),
        ("echo {}", "AKIA" + "X" * 16),
        ("echo {}", "eyJ" + "a" * 12 + ".bbbb.cccc"),
        ("./login {}", RANDOM),
        ("echo '{}'", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_key_is_masked_and_the_rest_is_kept(command, secret):
    assert masked(command.format(secret)) == command.format("***")
    assert masked(json.dumps({"command": command.format(secret)})) == json.dumps({"command": command.format("***")})


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q tests/test_auth.py::test_token -k password",
        "pytest tests/keys.py::test_key::case",
        "git show 3f786850e387550fdab836ed7e6dc881de23001b",
        "docker run -u 1000:1000 -p 8080:80 app",
        'curl -H "Authorization: Bearer $TOKEN" http://localhost:8080/a@b',
        "API_KEY=${KEY} mkdir -p build",
        "kubectl get secret db -o yaml",
        "grep -rn api_key src",
        "npm run login && mkdir -p out",
        "go test -run TestUserCanLogInWithOAuth2Provider ./...",
        "cat /tmp/9f1c2d3e-aaaa-4bbb-8ccc-0123456789ab/sk-learn-notes-for-the-team.md",
        "git clone ssh://git@example.test/a",
        "echo hello | grep h",
        "mongosh --host db -p 27017",
        "KeyError: 'x'",
        "tokens: 512, max_tokens=4096, token_count: 7, token=3",
        "SyntaxError: Unexpected token '<'",
        "--- PASS: TestLogin (0.01s)",
        "sorted(rows, key=len), Column(primary_key=True), sort_key: name",
        "def log_in(password: str): token = fetch_token(user); api_key = os.environ['A']",
        "Error: password is required; auth: failed; author: ada; keyboard=us",
        "PASSWORD_FILE=/run/db ./start",
        '{"key": "PROJ-123", "order": "RF-1001", "secret": null}',
        "Refunded ch_3MmlLrLkdIwHu7ix0snN0B15 as re_3Nx9LrLkdIwHu7ix0snN0B15",
        f'{{"messageId": "{RANDOM}", "order_id": "{RANDOM}", "uuid": "{RANDOM}"}}',
        "const jwtSecret = process.env.JWT_SECRET;",
    ],
)
def test_ordinary_commands_and_output_are_left_whole(command):
    assert masked(command) == command


def test_a_key_that_the_clip_would_split_is_masked():
    assert masked(f"./login {RANDOM} and so on", 14) == "./login *** an..."


def test_a_command_that_fits_once_masked_is_not_called_clipped():
    assert masked(f"./login {RANDOM}", 14) == "./login ***"


@pytest.mark.parametrize(
    ("call", "kept"),
    [
        ("./flaky.sh", None),
        ("python3 -m pytest -q tests/test_oauth2.py::TestLogin --tb=short 2>&1 | tail -20", None),
        ("curl -s http://localhost:8080/api/v1/größe?page=2", None),
        ('{"address1":2,"limit":200,"orderId":"RF-1001","path":"userName","query":"rust lifetimes"}', None),
        ("cd ~/shop && terraform plan -out=tf.out | grep -c error && cat billing/rates.py", None),
        ("./flaky_run2", None),
        ("HOME=$PWD make e2e", None),
        ("make firmware && npm run storybook", None),
        ("DSN=swordfish python3 app.py", "DSN=*** python3 app.py"),
        ("htpasswd -b users ada hunter2", "htpasswd -b *** ada ***"),
        ("sword-fish\n", "***\n"),
        ("sqlplus scott/tiger@db.example.com", "sqlplus ***"),
        ("unlock -kswordfish --with correct horse battery", "unlock *** --with ***"),
        ("ssh db <<EOF\nswordfish\nEOF", "ssh db <<EOF\n***\nEOF"),
        ('{"pin":4711,"selector":"#login","value":"swordfish"}', '{"pin":***,"selector":"#login","value":"***"}'),
        ('{"query":"select \'swordfish\'"}', '{"query":"select \'***\'"}'),
        ("unlock --with=xKqPzWmb 4111111111111111", "unlock --with=***"),
        ('{"text":"a\\nTr0ub4dor","to":"ada"}', '{"text":"a\\n***","to":"ada"}'),
        ("echo" + " test" * 100, "echo" + " test" * 19 + " ***"),
    ],
)
def test_an_outline_has_the_program_and_its_plain_words(call, kept):
    assert outline(call, 100) == (kept or call)
