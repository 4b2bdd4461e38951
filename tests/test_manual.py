"""The manual and `--help` are true: their commands run, print what is shown, and link to what exists."""

import argparse
import itertools
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from unittest import mock

import click
import pytest

from tests.manual import PAGES, Step, commands, follow, inlines_of, run_line, shows, steps_of, tokens_of
from tests.programs import ROOT
from tracer_cli.main import tracer

# The only commands that are not run, by how they start. Those of ours are still parsed.
NOT_RUN = {
    "make ": "it installs, runs these tests, or takes minutes",
    ". .venv/bin/activate": "it needs what make installs",
    "python -m benchmarks.": "it takes minutes",
    "dask ": "it starts a cluster",
    "tracer campaign golden -o cluster.db": "it needs that cluster",
    "tracer control ": "it needs a running campaign, as in test_experiments.py",
    "_TRACER_COMPLETE=": "it writes to the home folder; test_completion.py runs the same",
}
README, OTHER_PAGES = PAGES[0], PAGES[1:]
FIRST_FILES = ("thermostat", "golden", "faulty", "runs.db")
COMPILER = "12.2.0"  # whose code the shown output is of. With another, commands only have to succeed


def name_of(page):
    return str(page.relative_to(ROOT))


def is_run(step):
    return not (step.language == "sh" and step.text.startswith(tuple(NOT_RUN)))


def carry_out(steps, folder):
    follow([*filter(is_run, steps)], folder, run_line("gcc -dumpfullversion").strip() == COMPILER)


def help_examples():
    return [line.strip() for one in (tracer, *commands().values()) for line in one.epilog.splitlines()[2:]]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A clone in which the README has been followed."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("examples", "tests/guests"):
        shutil.copytree(ROOT / name, folder / name)
    carry_out(steps_of(README), folder)
    return folder


def test_the_picture_is_the_graph_that_the_readme_draws(first_run):
    drawn, kept = (
        sorted(re.findall(r"<text[^>]*>([^<]*)", path.read_text()))
        for path in (first_run / "graph.svg", ROOT / "docs" / "thermostat.svg")
    )
    assert "coldest" in kept
    assert [re.sub(r"[\d,.]+", "N", text) for text in drawn] == [re.sub(r"[\d,.]+", "N", text) for text in kept]


def pages_to_run(pattern):
    pages = [page for page in PAGES if page.match(pattern) and any(map(is_run, steps_of(page)))]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pages_to_run("docs/*.md")
def test_a_page(page, first_run, tmp_path):
    """It starts from the README's files, and leaves them as they are for a reader's next page."""
    for name in ("examples", "tests"):
        (tmp_path / name).symlink_to(first_run / name)
    for name in FIRST_FILES:
        shutil.copy(first_run / name, tmp_path)
    carry_out(steps_of(page), tmp_path)
    for name in FIRST_FILES:
        assert (tmp_path / name).read_bytes() == (first_run / name).read_bytes(), name


@pages_to_run("examples/*/README.md")
def test_a_walk_through(page, tmp_path):
    carry_out(steps_of(page), shutil.copytree(ROOT / "examples", tmp_path / "examples") / page.parent.name)


def test_the_examples_in_help(first_run, tmp_path):
    assert all(f"tracer {name} " in command.epilog for name, command in commands().items())
    for source in (first_run / "thermostat", ROOT / "examples" / "thermostat" / "readings.txt"):
        shutil.copy(source, tmp_path)
    shutil.copy(first_run / "runs.db", tmp_path / "hardened.db")
    carry_out([Step("sh", line) for line in help_examples()], tmp_path)


def test_shown_output_is_really_compared():
    printed = "Recorded 97,223 steps\n3 sdc,  1 crash at 0x401000\n"
    assert shows("Recorded 12,345 steps\n3 sdc, 1 crash at 0x8000", printed) and shows("...\n3 sdc...", printed)
    assert not any(shows(wrong, printed) for wrong in ("... 4 sdc ...", "3 sdc ...", "... 3 sdc", "...crash...sdc..."))


def parse_benchmark(module, arguments):
    """Start it, and stop it once it has read its arguments."""
    if "parse_args()" not in (ROOT / f"{module.replace('.', '/')}.py").read_text():
        assert all(not word.startswith("-") for word in arguments)
        return

    def parse_and_stop(parser):
        assert parser.parse_known_args(arguments)[1] == []
        raise InterruptedError

    with mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop), pytest.raises(InterruptedError):
        runpy.run_path(str(ROOT / f"{module.replace('.', '/')}.py"), run_name="__main__")


def test_commands_that_are_not_run_are_parsed():
    lines = {step.text for page in PAGES for step in steps_of(page) if not is_run(step)}
    lines |= {line for line in help_examples() if not is_run(Step("sh", line))}
    assert all(any(line.startswith(start) for line in lines) for start in NOT_RUN)
    spans = {span.content for page in PAGES for span in inlines_of(page) if span.type == "code_inline"}
    for line in lines | {span for span in spans if span.startswith(("make ", "python -m benchmarks."))}:
        match shlex.split(line, comments=True):
            case ["tracer", name, *arguments]:
                commands()[name].make_context(name, arguments)
            case ["python", "-m", module, *arguments]:
                parse_benchmark(module, arguments)
            case ["make", *_] as words:
                subprocess.run([*words, "--dry-run", f"PYTHON={sys.executable}"], cwd=ROOT, check=True)
            case _:
                subprocess.run(["bash", "-nc", line], check=True)


def options_of(command):
    """The spellings of each."""
    parameters = command.get_params(click.Context(command))
    return [one.opts + one.secondary_opts for one in parameters if isinstance(one, click.Option)]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def test_a_command_in_running_text_has_the_options_that_it_is_given():
    for page in PAGES:
        for span in inlines_of(page):
            name, _, rest = span.content.removeprefix("tracer ").partition(" ")
            if span.type == "code_inline" and name in commands():
                assert options_in(rest) <= {*itertools.chain(*options_of(commands()[name]))}, (page, span.content)


@pytest.mark.parametrize("name", commands())
def test_every_option_is_on_a_page_that_its_command_links_to(name):
    index = ROOT / "docs" / "commands.md"
    [row] = [line for line in index.read_text().splitlines() if line.startswith(f"| [`{name}`]")]
    linked = [index, *(index.with_name(page) for page in re.findall(r"\(([\w-]+\.md)", row))]
    documented = options_in("".join(page.read_text() for page in linked))
    assert [spellings for spellings in options_of(commands()[name]) if not documented & {*spellings}] == []


def test_code_and_files_that_are_named_exist():
    packages = "tracer|propagate|injector|tracer_cli|benchmarks|tests"
    for span in {span.content for page in PAGES for span in inlines_of(page) if span.type == "code_inline"}:
        if dotted := re.match(rf"({packages})(\.\w+)+", span):
            pkgutil.resolve_name(dotted[0])
        elif re.fullmatch(rf"({packages}|examples)/[a-z_/.\d]+", span):
            assert (ROOT / span).exists(), span


def anchors_of(page):
    headings = (text.content for start, text in itertools.pairwise(tokens_of(page)) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for token in inlines_of(page):
        if (link := token.attrs.get("href") or token.attrs.get("src")) and not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    for page in (*PAGES, ROOT / "CHANGELOG.md", ROOT / "traces" / "README.md"):
        for target, anchor in links_of(page):
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page, target, anchor)


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links_of(README)}
    assert [page for page in OTHER_PAGES if not linked & {page, page.parent}] == []
