import pytest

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
        ('{{"user":"a","password":"{}"}}', None),
        ("echo {}", "sk-" + "a1" * 12),
        ("git clone https://{}@example.test/a", "ghp_" + "x" * 36),
        ("echo {}", "AKIA" + "X" * 16),
        ("echo {}", "eyJ" + "a" * 12 + ".bbbb.cccc"),
        ("./login {}", RANDOM),
        ("echo '{}'", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_key_is_masked_and_the_rest_is_kept(command, secret):
    expected = command.format("***").replace('"***"', "***").replace("'***'", "***")
    assert masked(command.format(secret or "hunter2")).replace("'***'", "***") == expected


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
    ],
)
def test_an_ordinary_command_is_left_whole(command):
    assert masked(command) == command


def test_a_key_that_the_clip_would_split_is_masked():
    assert masked(f"./login {RANDOM} and so on", 14) == "./login *** an..."


def test_a_command_that_fits_once_masked_is_not_called_clipped():
    assert masked(f"./login {RANDOM}", 14) == "./login ***"
