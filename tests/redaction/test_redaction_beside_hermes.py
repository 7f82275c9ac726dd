"""Whatever generated secret Hermes' own redactor hides, ours hides whole."""

import itertools
import json
import os
import random
import string
import subprocess

import pytest

from hermes_orm.redaction import redact

from ..hermes import hermes_python  # noqa: F401

LETTERS = string.ascii_letters + string.digits
NAMES = """
    AWS_BEARER_TOKEN_BEDROCK SECRET_KEY_BASE OPENAI_API_KEY_2 API_KEYS DB_PASSWORD_PROD GITHUB_TOKEN_CI BASIC_AUTH DB_PW
    MYTOKEN PGPASSWORD SMTP_PASSWD AUTH AUTH_HEADER GOOGLE_CREDENTIALS_JSON KEY SIGNING_KEY_OLD MYSECRETVALUE PASS TOKEN
    db_pass openai_key password secret token auth credential apikey apiKey clientSecret authtoken id_token private_key
    secret_value raw_secret secret_input key_material bearer spring.datasource.password app.api.key auth.value
    s3.secret-key token_value x-goog-api-key x-access-token Proxy-Authorization jwt
    next_page_token PAGE_TOKEN pageToken token_url AUTH_TYPE secret_name password_hint app.auth.user credentials
""".split()  # noqa: SIM905
ASSIGNMENTS = (
    *("{}={}", "export {}='{}'", '{}="{}" ./run', "{} = {}", "12|{}={}", "a=1&{}={}&b=2", "{}={}&b=2"),
    *("{}: {}", "top:\n  {}: {}  # ours\nnext: 1", 'so {{"{}": "{}"}}', "{{'{}': '{}'}}", "{{'{}': b'{}'}}"),
    "curl -H '{}: {}' x",
)
PLACES = (
    *(f"Authorization: {scheme}{{}}" for scheme in ("", "Bearer ", "Basic ", "Negotiate ", "SSWS ")),
    *(f"{scheme}://ann:{{}}@db/app" for scheme in ("postgres", "mysql", "mongodb+srv", "redis", "amqp", "https")),
    *(f"https://x.invalid/?a=1&{name}={{}}" for name in ("code", "session", "signature", "key", "X-Amz-Signature")),
    "https://{}@x.invalid/a.git",
)

# The prefixes come from Hermes, so a new one there fails this test until we know it.
PREFIXES = "import json, agent.redact as r; print(json.dumps(r._PREFIX_SUBSTRINGS))"
REDACT = """
import json, sys, agent.redact as r
print(json.dumps([r.redact_sensitive_text(t, force=True, redact_url_credentials=True) for t in json.load(sys.stdin)]))
"""


def generated(prefixes, seed):
    """Pairs of a text and the secret in it."""
    chance = random.Random(seed)

    def noise(length, alphabet=LETTERS):
        return "".join(chance.choices(alphabet, k=length))

    def values():
        yield from (noise(16), noise(32, "0123456789abcdef"), noise(24, string.ascii_letters))
        yield from (noise(40, LETTERS + "-_"), noise(42, LETTERS + "+/") + "==", f"{noise(10)}!#{noise(10)}")
        yield from ("swordfish", "correct-horse-battery", "my.own.words", "$ixtyFour", "p@ss,w0rd;x=(7)y", "étrangère")

    for name, form in itertools.product(NAMES, ASSIGNMENTS):
        yield from ((form.format(name, value), value) for value in values())
    for place in PLACES:
        yield from ((place.format(value), value) for value in values())
    for prefix in prefixes:
        prefix = {"xox": "xoxb-", "xapp-": "xapp-1-", "SG": "SG."}.get(prefix, prefix)
        bodies = [noise(12), noise(16, string.ascii_uppercase + string.digits), noise(40), noise(120, LETTERS + "-_")]
        bodies += ["swordfishes"]
        bodies += [f"{noise(30)}.{noise(2)}.{noise(9)}", f"{noise(5)}\u200b{noise(30)}", f"{noise(5)}\n{noise(30)}"]
        yield from ((f"Use {prefix}{body}, please.", body) for body in bodies)
    for _ in range(10):
        token, phone, zai = noise(chance.randrange(30, 50)), noise(10, string.digits), noise(16)
        yield f"bot{noise(9, string.digits)}:{token}", token
        yield f"Call +1{phone}.", phone
        yield f"It is {noise(32, '0123456789abcdef')}.{zai}", zai
        yield from ((f"It is eyJ{'.'.join([token] * parts)}", token) for parts in (1, 2, 3))


def shows(text, secret):
    """Whether any eight characters of the secret are left in a row. Hermes keeps up to six."""
    return any(secret[start : start + 8] in text for start in range(len(secret) - 7))


@pytest.mark.slow
def test_we_hide_what_hermes_hides(hermes_python, tmp_path):  # noqa: F811
    def ask_hermes(script, given=None):
        environment = {**os.environ, "HERMES_HOME": str(tmp_path)}
        options = {"input": json.dumps(given), "env": environment, "capture_output": True, "text": True}
        return json.loads(subprocess.run([hermes_python, "-c", script], check=True, **options).stdout)

    cases = list(generated(ask_hermes(PREFIXES), seed=1))
    theirs = ask_hermes(REDACT, [text for text, _ in cases])
    hidden = [(text, secret) for (text, secret), clean in zip(cases, theirs, strict=True) if not shows(clean, secret)]
    assert len(hidden) > 1500
    assert [text for text, secret in hidden if shows(redact(text), secret)] == []
    assert [text for text, secret in hidden if shows(redact(json.dumps({"output": text})), secret)] == []
