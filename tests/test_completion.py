"""Shell completion: what is offered, and that asking costs little."""

import os
import subprocess
import sys

import click
import pytest

from injector.spaces.models import SPACES
from tests.manual import commands
from tests.programs import ROOT

PATHS = ("TRACE", "RESULTS", "GOLDEN", "FAULTY", "BEFORE", "AFTER", "FILE", "DIR", "FOLDER", "ELF", "-- PROGRAM")


@pytest.fixture
def offered(tracer, monkeypatch):
    def ask(line, shell="bash"):
        words = line.split(" ")
        monkeypatch.setenv("_TRACER_COMPLETE", f"{shell}_complete")
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", words[-1] if shell == "fish" else str(len(words) - 1))
        return tracer().strip().split("\n")

    return ask


def test_models_and_keys(offered):
    assert offered("tracer campaign golden --model ") == [f"plain,{model}" for model in SPACES]
    assert offered("tracer detectors runs.db --model m") == ["plain,mem", "plain,mutate"]
    assert offered("tracer report runs.db --by li") == ["plain,line"]
    assert offered("tracer report runs.db --by field,fi") == ["plain,field,file_offset"]
    assert offered("tracer graph runs.db --by f") == ["plain,function"]


def test_files_are_offered_wherever_help_names_one_and_nowhere_else(offered):
    for command in commands().values():
        context = click.Context(command)
        for parameter in command.params:
            wants_path = parameter.make_metavar(context).startswith(PATHS)
            kinds = {item.type for item in parameter.shell_complete(context, "")}
            assert bool(kinds & {"file", "dir"}) == wants_path, (command.name, parameter.name)
    assert offered("tracer record -o golden -- ./th") == ["file,./th"]


@pytest.mark.parametrize(("shell", "answer"), [("zsh", ["plain", "encoding", "_"]), ("fish", ["plain,encoding"])])
def test_other_shells(offered, tracer, monkeypatch, shell, answer):
    assert offered("tracer campaign golden --model en", shell) == answer
    monkeypatch.setenv("_TRACER_COMPLETE", f"{shell}_source")
    assert f"_TRACER_COMPLETE={shell}_complete" in tracer()


def test_an_unknown_shell_is_refused(tracer, monkeypatch):
    monkeypatch.setenv("_TRACER_COMPLETE", "csh_source")
    assert "not csh_source" in tracer(status=2)


def test_bash_gets_its_answers_without_a_slow_import(tmp_path):
    (tmp_path / "tracer").write_text(f'#!/bin/sh\nexec "{sys.executable}" -X importtime -m tracer_cli "$@"\n')
    (tmp_path / "tracer").chmod(0o755)
    script = """
        eval "$(_TRACER_COMPLETE=bash_source tracer)"
        ask() {
            COMPREPLY=() COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _tracer_completion tracer && echo "${COMPREPLY[@]}"
        }
        ask tracer ''
        ask tracer report runs.db --by ali
    """
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [" ".join(commands()), "alignment"]
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & {"numba", "numpy", "unicorn", "qiling"}
