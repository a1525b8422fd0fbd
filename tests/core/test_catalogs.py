"""The English and Japanese catalogs agree with each other and with the source."""

import ast
import re
import tomllib
from collections import Counter
from pathlib import Path
from string import Formatter

import pytest
from jinja2 import Environment, nodes

import adwhy

SOURCE_DIRECTORY = Path(adwhy.__file__).parent
CATALOG_DIRECTORIES = {
    path.parent.relative_to(SOURCE_DIRECTORY).as_posix(): path for path in sorted(SOURCE_DIRECTORY.rglob("locales"))
}
CODE_FUNCTIONS = ("Message", "translate")
ENTRY_KEYS = {"text", "hint", "cli_hint", "python_hint", "web_hint", "report_hint"}


def load_catalog(package, language):
    path = CATALOG_DIRECTORIES[package] / f"{language}.toml"
    catalog = tomllib.loads(path.read_text(encoding="utf-8"))
    namespace = path.parents[1].name
    return {
        f"{namespace}.{key}": {"text": entry} if isinstance(entry, str) else entry for key, entry in catalog.items()
    }


def list_placeholders(template):
    for _, name, format_spec, _ in Formatter().parse(template):
        if name is not None:
            yield re.split(r"[.\[]", name)[0]
            yield from list_placeholders(format_spec)


def list_parameters(entry):
    return {name for template in entry.values() for name in list_placeholders(template)} - {"option", "command"}


def list_python_usages(path):
    """Yield (code or code prefix, parameter names or None where they are not literal)."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value, None
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in CODE_FUNCTIONS and node.args:
            names = {keyword.arg for keyword in node.keywords}
            if isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {"*"} if None in names else names


def list_template_usages(path):
    tree = Environment().parse(path.read_text(encoding="utf-8"))
    yield from ((node.value, None) for node in tree.find_all(nodes.Const) if isinstance(node.value, str))
    for call in tree.find_all(nodes.Call):
        if getattr(call.node, "name", "") in CODE_FUNCTIONS and isinstance(call.args[0], nodes.Const):
            yield call.args[0].value, {"*"} if call.dyn_kwargs else {keyword.key for keyword in call.kwargs}


@pytest.fixture(scope="module")
def usages():
    list_usages_by_suffix = {".py": list_python_usages, ".html": list_template_usages, ".md": list_template_usages}
    paths = (path for path in SOURCE_DIRECTORY.rglob("*") if path.suffix in list_usages_by_suffix)
    return [usage for path in paths for usage in list_usages_by_suffix[path.suffix](path)]


@pytest.fixture(scope="module")
def english_entries():
    return {code: entry for package in CATALOG_DIRECTORIES for code, entry in load_catalog(package, "en").items()}


@pytest.mark.parametrize("package", CATALOG_DIRECTORIES)
def test_catalogs_have_equal_codes_hints_and_parameters(package):
    english, japanese = (load_catalog(package, language) for language in ("en", "ja"))

    assert english.keys() == japanese.keys()
    assert [code for code in english if english[code].keys() != japanese[code].keys()] == []
    assert [code for code in english if not {"text"} <= english[code].keys() <= ENTRY_KEYS] == []
    assert [code for code in english if list_parameters(english[code]) != list_parameters(japanese[code])] == []


@pytest.mark.parametrize("package", CATALOG_DIRECTORIES)
def test_japanese_catalog_has_no_untranslated_sentence(package):
    templates = (template for entry in load_catalog(package, "ja").values() for template in entry.values())
    assert [text for text in templates if text.isascii() and re.search(r"[a-z]+ [a-z]+ [a-z]+", text)] == []


@pytest.mark.parametrize("package", CATALOG_DIRECTORIES)
@pytest.mark.parametrize("language", ["en", "ja"])
def test_only_cli_hints_spell_out_flags(package, language):
    flagged_codes = [
        code
        for code, entry in load_catalog(package, language).items()
        for key, template in entry.items()
        if key != "cli_hint" and re.search(r"(?<![\w-])--[a-z]", template)
    ]
    assert flagged_codes == []


@pytest.mark.parametrize("package", CATALOG_DIRECTORIES)
def test_every_code_is_used(package, usages):
    """A code may also be built from a prefix, as in `f"forecast.action_{action}"`."""
    strings = {text for text, _ in usages}
    prefixes = tuple(text for text in strings if re.fullmatch(r"\w+\.\w+_", text))
    assert [code for code in load_catalog(package, "en") if code not in strings and not code.startswith(prefixes)] == []


def test_every_call_names_a_code_and_supplies_its_parameters(usages, english_entries):
    calls = [(code, names) for code, names in usages if names is not None]

    assert [code for code, _ in calls if code not in english_entries] == []
    assert [
        code for code, names in calls if "*" not in names and not list_parameters(english_entries[code]) <= names
    ] == []


def test_packages_with_one_name_share_no_code():
    counts = Counter(code for package in CATALOG_DIRECTORIES for code in load_catalog(package, "en"))
    assert [code for code, count in counts.items() if count > 1] == []
