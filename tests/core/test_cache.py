import json
import subprocess
import sys

import pytest

from adwhy import InputError
from adwhy.core import cache

WRITER_SCRIPT = """
import sys
from adwhy.core.cache import FeatureCache
for batch in range(int(sys.argv[2])):
    entries = {f"{sys.argv[1]} {batch} {index}": bytes([batch % 256]) * 30_000 for index in range(8)}
    FeatureCache("shared").write_entries(entries)
    print(batch, flush=True)
"""


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path))


def count_complete_batches(writer, batches):
    """Count the stored batches, and assert that each has all of its entries."""
    stored_batches = [
        dict(cache.FeatureCache("shared").read_entries([f"{writer} {batch} {index}" for index in range(8)]))
        for batch in batches
    ]
    for batch, entries in zip(batches, stored_batches, strict=True):
        assert list(entries.values()) in ([], [bytes([batch % 256]) * 30_000] * 8)
    return sum(map(bool, stored_batches))


def test_cache_evicts_oldest_entries_past_limit(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE_GB", "0.002")
    for number in range(400):
        cache.FeatureCache(f"backbone {number % 2}").write_entries({str(number): bytes(10_000)})
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2e6
    assert cache.FeatureCache("backbone 0").find_missing_keys(["0", "398", "399"]) == ["0", "399"]


def test_cache_rejects_non_numeric_limit(monkeypatch):
    monkeypatch.setenv("ADWHY_CACHE_GB", "lots")
    with pytest.raises(InputError) as error:
        cache.FeatureCache("any").write_entries({"key": b"value"})
    assert (error.value.message.code, error.value.message.parameters["value"]) == ("core.invalid_cache_size", "lots")


def test_cache_command_reports_usage_and_clears_only_cache(run_cli, tmp_path):
    cache.FeatureCache("any").write_entries({"one": bytes(1_000_000), "two": b""})
    (tmp_path / "notes.txt").write_text("mine")
    usage, cleared_usage = (json.loads(run_cli("cache", "--json", *flags)[1]) for flags in ((), ["--clear"]))
    assert (usage["entries"], cleared_usage["entries"]) == (2, 0)
    assert usage["bytes"] > 1e6 > 10 * sum(path.stat().st_size for path in tmp_path.iterdir())
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_cache_accepts_concurrent_writers():
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, name, "40"], stdout=subprocess.DEVNULL) for name in "ab"
    ]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert [count_complete_batches(name, range(40)) for name in "ab"] == [40, 40]


def test_killed_writer_leaves_no_partial_batch():
    with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, "a", "10000"], stdout=subprocess.PIPE) as writer:
        while int(writer.stdout.readline()) < 5:
            pass
        writer.kill()
    assert count_complete_batches("a", range(500)) >= 6


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on file size")
def test_full_disk_is_reported_and_keeps_existing_entries():
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
    process = subprocess.run(
        [sys.executable, "-c", limit_file_size + WRITER_SCRIPT, "a", "40"], capture_output=True, text=True
    )
    assert "free space on its disk" in process.stderr
    assert 0 < count_complete_batches("a", range(40)) == len(process.stdout.split()) < 40
