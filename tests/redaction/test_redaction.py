"""Secrets go and everything else stays. Keys are put together here, so that no file holds one."""

import base64
import json
import random
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_orm.redaction import redact


def noise(length):
    return ("q7Zk2" * length)[:length]


def fence(word):
    return f"-----{word} RSA {'private key'.upper()}-----"


KEY, GONE = "sk-" + noise(48), "[REDACTED openai-key]"
PEM = "\n".join([fence("BEGIN"), noise(64), noise(64), "Zk2=", fence("END")])
UUID = "123e4567-e89b-42d3-a456-426614174000"
COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
KEYS = [
    ("openai-key", KEY),
    ("openai-key", "sk-proj-" + "_".join([noise(9)] * 9)),
    ("openai-key", "sk-" + UUID),
    ("anthropic-key", "sk-ant-api03-" + noise(95)),
    ("openrouter-key", "sk-or-v1-" + "0f" * 32),
    ("aws-key", "AKIA" + noise(16).upper()),
    ("google-key", "AIza" + noise(35)),
    ("google-token", "ya29." + noise(90)),
    ("github-token", "ghp_" + noise(36)),
    ("github-token", f"github_pat_{noise(22)}_{noise(59)}"),
    ("gitlab-token", "glpat-" + noise(20)),
    ("slack-token", f"xoxb-{'12' * 6}-{noise(24)}"),
    ("stripe-key", "sk_live_" + noise(24)),
    ("elevenlabs-key", "sk_" + "0f" * 24),
    ("groq-key", "gsk_" + noise(52)),
    ("hindsight-key", "hsk-" + noise(32)),
    ("huggingface-token", "hf_" + noise(34)),
    ("npm-token", "npm_" + noise(36)),
    ("tavily-key", "tvly-dev-" + noise(32)),
    ("xai-key", "xai-" + noise(80)),
    ("sendgrid-key", f"SG.{noise(22)}.{noise(43)}"),
    ("encrypted-token", "gAAAAA" + noise(120) + "=="),
    ("jwt", f"eyJ{noise(30)}.eyJ{noise(50)}.{noise(43)}"),
    ("discord-token", f"M{noise(25)}.{noise(6)}.{noise(38)}"),
    ("private-key", PEM),
    ("openai-key", f"sk-sp-H.{noise(7)}.{noise(4)}.{noise(40)}"),
    ("openai-key", f"sk-{noise(4)}\n{noise(40)}"),
    ("gitlab-token", f"glcbt-64_{noise(20)}"),
    ("gitlab-token", f"glrtr-{noise(30)}.01.{noise(9)}"),
    ("gitlab-token", "GR1348941" + noise(20)),
    ("1password-token", f"ops_eyJ{noise(100)}+{noise(5)}/{noise(150)}=="),
    ("zai-key", f"{COMMIT[:32]}.{noise(16)}"),
]
# The text around a secret, the secret, and its kind.
PLACED = [
    ("export ACME_API_KEY=@@ && run", "value", "api-key"),
    ("DB_PASSWORD=@@\nPORT=1", "a&b,c;d(", "password"),
    ("ACME_TOKEN=@@", "value", "token"),
    ("Here is my API key: @@, thanks", noise(20), "api-key"),
    ("FAL_KEY=@@", f"{UUID}:{noise(32)}", "secret"),
    ("SERVICE_TOKEN = '@@'", noise(12), "token"),
    ("aws_secret_access_key = @@", "/" + noise(39), "secret"),
    ('config {"password": "@@", "user": "ann"}', 'two \\" words', "password"),
    ("{'clientSecret': '@@'}", "plain", "secret"),
    ('os.environ["ACME_API_KEY"] = "@@"', "plain", "api-key"),
    ('so "password":\n  "@@"', "plain", "password"),
    ("db:\n  password: @@\n  port: 1", "swordfish", "password"),
    ("password=@@ user=ann", "étranger", "password"),
    ("Server=db;Password=@@;Port=1", "swordfish", "password"),
    ("login --password @@ --verbose", "hunter2", "password"),
    ("curl -H 'x-api-key: @@' x", noise(20), "api-key"),
    ('curl -H "Authorization: Bearer @@" x', noise(20), "bearer-token"),
    ("authorization: basic @@", "YTpi", "bearer-token"),
    ("Send Bearer @@.", noise(20), "bearer-token"),
    ("postgresql://ann:@@@db:5432/app", "p@ss:wörd", "url-password"),
    ("redis://:@@@cache", "1234", "url-password"),
    ("https://@@@example.invalid/a.git", COMMIT, "url-token"),
    ("https://example.invalid/?a=1&access_token=@@&b=2", noise(10), "token"),
    ("https://hooks.slack.com/services/@@", f"T0/B0/{noise(24)}", "slack-webhook"),
    ("/bot123456789:@@/getMe", noise(35), "telegram-token"),
    ("AWS_BEARER_TOKEN_BEDROCK=@@", noise(30), "token"),
    ("SECRET_KEY_BASE=@@", COMMIT, "secret"),
    ("OPENAI_API_KEY_2=@@", "value", "api-key"),
    ("API_KEYS=@@", "first,second", "api-key"),
    ("DB_PASSWORD_PROD=@@", "swordfish", "password"),
    ("GITHUB_TOKEN_CI=@@", "value", "token"),
    ("BASIC_AUTH=@@", "ann:swordfish", "secret"),
    ('AUTH_HEADER="@@"', "Basic YTpi", "secret"),
    ("DB_PW=@@", "1234", "password"),
    ("db_pass=@@", "fish", "password"),
    ("DB_PASSWORD=@@", "it's", "password"),
    ("[db]\npassword = @@\nport = 1", "supersecret", "password"),
    ('{"secret_value": "@@"}', "plain", "secret"),
    ('{"bearer": "@@"}', "swordfish", "token"),
    ('{"api_keys": ["", "@@"], "next": ["stays"]}', "plain", "api-key"),
    ("hermes config set GLM_API_KEY @@ && hermes", "value", "api-key"),
    ("hermes config set model.api_key '@@'", "two words", "api-key"),
    ("setx ACME_TOKEN @@", noise(12), "token"),
    ("openai_key=@@", noise(20), "secret"),
    ("Authorization: Negotiate @@", noise(20), "token"),
    ("https://example.invalid/back?code=@@&state=1", noise(20), "secret"),
    ("postgres://ann:@@@db/app", "a/b", "database-password"),
    ("auth=@@", "swordfish", "secret"),
    ("first\n 7|token=@@\nlast", "my.pass.word", "token"),
    ("run PW = @@ now", "Zq7", "password"),
    ("DB_PASSWORD=@@ ./run", "a;b=c", "password"),
    ("api_key: @@", "<Zq7xKp>", "api-key"),
    ("then next_page_token=@@", noise(20), "secret"),
    ("{'pageToken': '@@'}", noise(20), "secret"),
    ('{"token": "@@"}', "swordfish", "token"),
    ("Authorization: Custom @@", "swordfish", "secret"),
    ("/back?api%5Fkey=@@#top", "fish", "secret"),
    ("/back#code=@@&state=1", "fish", "secret"),
    ("https://@@@example.invalid", "swordfish", "url-token"),
    ("see //ann:@@@example.invalid", "fish", "url-password"),
    ("Use @@ here", "sk-" + "my-own-gateway", "openai-key"),
    ("@@", f"{fence('BEGIN')}\nZk2=\n{fence('END')}", "private-key"),
    ("Call +@@.", "15555550100", "phone-number"),
    ("Use @@.", f"ghp_{noise(5)}\u200b{noise(31)}", "github-token"),
    ("OPENAI_API_KEY=@@", KEY, "openai-key"),
    ("\x1b[1;32m@@\x1b[0m", KEY, "openai-key"),
    ("a%3D@@", KEY, "openai-key"),
    ("密钥@@", KEY, "openai-key"),
    ("@@\n[output cut short]", f"{fence('BEGIN')}\n2|{noise(64)}\n3|{noise(64)}", "private-key"),
    ("curl -u ann:@@ https://example.invalid", "fish", "password"),
    ("curl -sSLuann:@@", "a:b/c", "password"),
    ('curl -H "A: b; c" \\\n  -d \'{\n}\' --user "ann:@@" x', "two words", "password"),
    ("curl.exe --proxy-user=ann:'@@' x", "two words", "password"),
    ("curl x -u @@: | jq", noise(20), "password"),
    ('run(["curl", "-s", "-u", "ann:@@", url])', "fish", "password"),
    ('{"command": ["redis-cli", "-a", "@@", "ping"]}', "fish", "password"),
    ("http -a ann:@@ example.invalid", "fish", "password"),
    ("mysqldump -u root -p@@ app", "fish", "password"),
    ("sshpass -p '@@' ssh -p 22 host", "fish", "password"),
    ("redis-cli -h cache -a @@ ping", "fish", "password"),
    ("docker login -u ann -p @@", "fish", "password"),
    ("smbclient //host/share -U ann%@@", "fish", "password"),
    ("GET /\nCookie: @@\nHost: x", 'theme=dark; sid="fish"; a=b==', "cookie"),
    ("< set-cookie: @@; HttpOnly", "sid=fish", "cookie"),
    ('curl -H "Cookie: @@" x', "a=; sid=fish", "cookie"),
    ("curl -b '@@' x", "a=1; sid=fish", "cookie"),
    ("wget --cookie @@ x", "sid=fish", "cookie"),
    ('{"Set-Cookie": ["@@"], "Host": "x"}', "sid=fish; Path=/", "cookie"),
    ("document.cookie = '@@'", "sid=fish", "cookie"),
    ("[('Cookie', '@@')]", "sid=fish", "cookie"),
    ("SITE_COOKIE=@@", noise(20), "cookie"),
    ("get(url, cookies={'sid': '@@'}, json={'a': 'b'})", "fish", "cookie"),
    ('{"cookies": [{"name": "sid", "value": "@@", "path": "/"}], "a": "b"}', "fish", "cookie"),
    ("example.invalid\tFALSE\t/\tTRUE\t0\tsid\t@@\n", "fish", "cookie"),
    ("<pwd>@@</pwd>", "hunter42", "password"),
    ('<wsse:Password Type="text">\n  @@\n</wsse:Password>', "two words", "password"),
    ("<clientSecret><![CDATA[@@]]></clientSecret>", "a<b", "secret"),
    ("<api-key><value>@@</value></api-key>", "fish", "api-key"),
    ("<SessionToken>@@</SessionToken>", noise(30), "token"),
    ('<add value="@@" key="ApiKey"/>', "fish", "api-key"),
    ('<entry key="db.password">@@</entry>', "fish", "password"),
    ("<name>s3.secret.key</name>\n<value>@@</value>", "fish", "secret"),
    ("<key>Password</key><string>@@</string>", "fish", "password"),
    ("mysql://ann:@@@db/app", "123/fish", "database-password"),
    ("POSTGRESQL://ann:@@@db/app?user=a@b", "/fish", "database-password"),
    ("mssql+pyodbc://ann:@@@db:1433/app", "a@b/c?d", "database-password"),
    ("jdbc:clickhouse://ann:@@@db,rediss://cache:1/0", "a/b", "database-password"),
    ("jdbc:oracle:thin:ann/@@@db:1521", "fish", "database-password"),
    ("https://ann:@@@search:9200", "a/b", "url-password"),
    *(("first\n@@\nlast", key, kind) for kind, key in KEYS),
]
HARMLESS = [
    f"commit {COMMIT}, request {UUID}, sha256:{COMMIT}{COMMIT[:24]}",
    f"agent:main:telegram:dm:123456789:{UUID}",
    "/home/ann/task-management-application-2026/sk-learn-compatible-estimators.md",
    f"risk-{COMMIT} task_{COMMIT}",
    "hf_hub_download_with_retries(npm_config_registry_url, am_i_the_only_one_here)",
    "The password: it is long. A token: a piece of a word. Bearer instruments are paid to the bearer.",
    "def login(password: str, api_key: Optional[str] = None): connect(password=pw, token=self.token)",
    "if password == other2: api_key = os.environ['ACME_API_KEY']",
    "ACME_API_KEY=$OTHER DB_PASSWORD=${DB} A_SECRET= B_SECRET=<yours> PWD=/home/ann A_PRIVATE_KEY=~/.ssh/id",
    "self.password = answer\nrun(\n  api_key=self.api_key,\n  token=token)\npassword: str\ncredentials:\n  user: ann",
    "self.api_key = api_key\naccess_token = load(path)\nprompt_tokens=usage.get('input', 0),",
    "auth=true\ntoken: 4096\nAUTH_TIMEOUT=30s,RETRIES=2\nuse_secret=no\nTOKEN_FILE=~/.token\nAPI_KEY=\nPORT=80",
    "max_tokens=4096 SORT_KEY=name Authorization: Bearer $TOKEN",
    f'{{"token": "the", "key": "{UUID}", "next_page_token": "{noise(20)}", "password": "", "secret": 12345678}}',
    '{ "a" : 1.0e3, "url": "http:\\/\\/x", "b": "\\u0041", "prompt": "Your password=", "c": "d" }',
    "ssh://git@example.invalid:22/a http://localhost:8080?to=a@b postgresql://ann:{password}@db",
    "MAX_TOKEN=4096 TESTS_PASS=12 HAS_PASSWORD=1 CONTEXT_TOKEN=128000 PASSWORD_MIN_LENGTH=1024 AUTHOR=Smith",
    "SSH_AUTH_SOCK=/tmp/ssh-XqZk27bQ/1",
    '{"has_password": "yes", "password_strength": "weak", "api_key_env": "OPENAI_API_KEY", "tokens": "123456789"}',
    '{"session_key": "agent:main:slack:dm:D024BE91L", "token_expires_at": "2026-06-01T12:00:00.123456Z"}',
    "tokenizer: Qwen2TokenizerFast\nsecretary: Smith\nfirst pass: something\nexit code=137 bypass=always",
    "hermes config set model.default gpt-4.1; hermes config set GLM_API_KEY <value>; run --max-tokens 4096",
    f"{COMMIT[:32]}.sqlite3 ops_team_weekly_report_2026 1e+1234567 2026-06-01T12:00+0100 ssh://deploy@x.invalid",
    "curl -u ann x; curl -u ann:$PASSWORD x && docker run -u 1000:1000 x",
    "curl x\nmysql -p app | mkdir -pv a; git checkout -b a=b",
    "Cookie: a small file. cookies = response.cookies; Cookie: sid=$SID\ncookie_name=sessionid cookies: enabled",
    'Give <password> here.</p> <token>the</token> <author>Ann</author> <label id="password">Password</label>',
    "<password>${env.PASSWORD}</password><password/><maxTokens>4096</maxTokens><key>Name</key><code>a1b2c3d4e5</code>",
    "http://localhost:3000/@ann http://host:$PORT/@ann postgres://db:5432/app?user=a@b file://C:/a@b",
    f"Keys begin with {fence('BEGIN')} and end with {fence('END')}.",
]


def encoded(value, times):
    for _ in range(times):
        value = json.dumps({"output": value})
    return value


@pytest.mark.parametrize("times", [0, 1, 2, 3])
@pytest.mark.parametrize(("around", "secret", "kind"), PLACED, ids=[kind for *_, kind in PLACED])
def test_a_secret_becomes_its_marker_however_often_it_is_encoded(around, secret, kind, times):
    expected = encoded(around.replace("@@", f"[REDACTED {kind}]", 1), times)
    assert redact(encoded(around.replace("@@", secret, 1), times)) == expected
    assert redact(expected) == expected


@pytest.mark.parametrize(("kind", "key"), KEYS, ids=[kind for kind, _ in KEYS])
def test_json_that_was_cut_short_loses_its_keys_too(kind, key):
    assert redact(json.dumps(f"a\n{key}\nb")[:-1]) == f'"a\\n[REDACTED {kind}]\\nb'


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_text_without_secrets_comes_back_identical(text, times):
    assert redact(encoded(text, times)) == encoded(text, times)


def test_an_image_is_left_alone():
    image = base64.b64encode(random.Random(1).randbytes(1_000_000)).decode()
    url = f"data:image/png;base64,{image[:400]}/gAAAAA{noise(200)}+eyJ{image[400:]}"
    assert redact(url) == url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'\0json:[{{"text": "{KEY}"}}]', f'\0json:[{{"text": "{GONE}"}}]'),
        ('\0json:["password=", "a", "\\u0073' + KEY[1:] + '"]', f'\0json:["password=", "a", "{GONE}"]'),
        (f'{{ "{KEY}" :1.50, "é": "é {KEY}" }}', f'{{ "{GONE}" :1.50, "é": "é {GONE}" }}'),
        ('{"password": "a\\"b\\\\", "n": 1}', '{"password": "[REDACTED password]", "n": 1}'),
        ('["ftp:\\/\\/ann:abc@x"]', '["ftp://ann:[REDACTED url-password]@x"]'),
        (f'["é\\ud800 {KEY}"]', f'["\\u00e9\\ud800 {GONE}"]'),
        ("[" * 5000 + KEY, "[" * 5000 + GONE),
    ],
    ids=["structured", "hidden", "layout", "named", "slashes", "surrogate", "deep"],
)
def test_json_changes_only_in_the_strings_that_held_a_secret(text, expected):
    assert redact(text) == expected


def test_a_private_key_with_a_string_for_each_line_goes_too():
    lines = json.loads(redact(json.dumps([*PEM.splitlines(keepends=True), "after"])))
    assert lines[1:] == [*["[REDACTED private-key]"] * 3, fence("END"), "after"]


def test_containers_are_searched_and_other_values_pass():
    others = [None, 1, 2.5, True, date(2026, 1, 1), b"\xff\x00"]
    value = {KEY: 1, KEY + "x": 2, "password": "pw", 3: [(KEY, b"\xff " + KEY.encode()), others]}
    assert redact(value) == {
        GONE: 1,
        f"{GONE} 2": 2,
        "password": "[REDACTED password]",
        3: [(GONE, b"\xff " + GONE.encode()), others],
    }
    assert value["password"] == "pw"


def test_cookies_in_a_mapping_lose_their_values():
    gone = "[REDACTED cookie]"
    value = {"cookies": [{"name": "sid", "value": "fish"}], "headers": {"cookie": "sid=fish"}}
    assert redact(value) == {"cookies": [{"name": "sid", "value": gone}], "headers": {"cookie": gone}}


PIECES = [*"\"'\\\n :=,@é", "password", "A_TOKEN=", "Bearer ", "x://a:", "ab12", fence("BEGIN"), f" {KEY} "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(deadline=None)
@given(st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner) | inner.map(json.dumps)))
def test_any_json_stays_valid_and_loses_its_keys(value):
    clean = redact(json.dumps(value))
    assert type(json.loads(clean)) is type(value)
    assert KEY not in clean
