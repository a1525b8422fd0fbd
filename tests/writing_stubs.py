"""Stand-ins for the downloads of `write`, a generator that corrupts drafts, and an oracle of their facts."""

import json
import threading
import unicodedata
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import regex

COMMON_WORDS = frozenset(
    """a about all also an and
    animals are at be begin bold buy by can check club code color colors come costs day
    decide designed own studio
    do dry easy enjoy every feet find first for free friday from get good great has help here if in is it join keep last
    learn like look looking love made make makes meet members more need never no not now off on one only or order orders
    our out over people quiet rain really right says second see shelf shipping shop shows so spend store subscription
    summit take target test that the they this to today trip try two us very walk warm we when with work wrong you your
    yours yourself""".split()  # noqa: SIM905
)
_INSERTIONS = {
    "en": "not never no don't only free 20% $5 three half Acme Nike unless without guaranteed cheap great".split(),  # noqa: SIM905
    "ja": "ない ません 無料 半額 限定 のみ 三つ 500円 ユニクロ 山田商店 以外 とても".split(),  # noqa: SIM905
}
_WORD_PATTERN = regex.compile(r"\p{Han}+|\p{Katakana}[\p{Katakana}ー]*|\p{Hiragana}{1,3}|[\w'$%]+\s*|.", regex.DOTALL)
_FACT_PATTERN = regex.compile(
    r"\d+|[$%円]|\b(?:not|no|never|without|only|if|unless|free|off|half|one|two|three|guaranteed|cheap|acme|nike)\b"
    r"|n't|ない|ません|不要|無料|半額|オフ|限定|のみ|以[上下外]|まで|[一二三]つ|ユニクロ|山田商店"
)


def list_fact_cues(text):
    """An oracle that shares no code with the product."""
    return sorted(_FACT_PATTERN.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'")))


def has_same_facts(draft, text, facts=()):
    return list_fact_cues(text) == list_fact_cues(draft) and all(fact.lower() in text.lower() for fact in facts)


def corrupt_text(text, count, seed):
    """Return texts with one random word dropped, added, replaced or moved."""
    rng, words, texts = np.random.default_rng(seed), _WORD_PATTERN.findall(text), []
    language, space = ("ja", "") if regex.search(r"[\p{Han}\p{Hiragana}]", text) else ("en", " ")
    for operation in rng.integers(4, size=count):
        changed, index = list(words), rng.integers(len(words))
        new_word = str(rng.choice(_INSERTIONS[language])) + space
        changed[index : index + 1] = [[], [new_word, words[index]], [new_word], []][operation]
        if operation == 3:
            changed.insert(rng.integers(len(words)), words[index])
        texts.append("".join(changed).strip())
    return texts


class StubGenerator:
    """Returns `write_texts(draft)`, as a server would."""

    rewrites_whole_texts = True

    def __init__(self, write_texts=lambda draft: []):
        self.write_texts = write_texts

    def generate_texts(self, request, seed):
        return self.write_texts(request.text)

    def select_fluent_texts(self, draft, texts):
        return list(texts)


def replace_downloads(monkeypatch, backbone_directory, generator=None):
    """Without `generator`, the options still choose one."""
    monkeypatch.setattr("adwhy.tasks.write.writer.DEFAULT_BACKBONE", str(backbone_directory))
    monkeypatch.setattr("adwhy.tasks.write.writer.load_common_words", lambda: COMMON_WORDS)
    if generator:
        for module in ("tasks.write.task", "interfaces.web.copy_tools"):
            monkeypatch.setattr(f"adwhy.{module}.load_generator", lambda *_: generator)


@contextmanager
def serve_chat_api(build_response):
    """Yield the URL of a local server and its requests. `build_response(path, body)` returns a status and JSON."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            requests.append((self.path, self.headers.get("Authorization"), body))
            status, document = build_response(self.path, body)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        do_GET = do_POST  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
