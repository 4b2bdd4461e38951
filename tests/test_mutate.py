"""Mutants against the same mistakes made in the source, compiled and run on the real processor."""

import csv
import functools
import hashlib
import io
import json
import re
import subprocess

import pytest

from injector.golden import Golden
from injector.inject import emit, inject
from injector.mutation.operators import Operator
from tests.campaigns import rows_of
from tests.programs import BUILT, GUESTS, build
from tracer.binary.flow import FlowGraph
from tracer.files import replacing
from tracer.record import record
from tracer.trace.tables import INDIRECT_JUMP

pytestmark = pytest.mark.usefixtures("analysed_once")

SOURCE = (GUESTS / "ledger.c").read_text().split("\n")
PLAIN = ("-O0", "-static", "-fstack-protector-strong")

# The line's mark, the operator, the site, the edit to that line, and some of our words for it.
MISTAKES = [
    ("call", "missing-call", 1, "audit(amount);", "", "the call to audit() is left out"),
    ("balance", "missing-assignment", 1, "account->balance = sum;", "", "the assignment to account->balance is"),
    ("fees", "missing-assignment", 1, "fees = 5;", "", "the assignment to fees is left out"),
    ("count", "missing-assignment", 1, "rounds++;", "", "the assignment to rounds is left out"),
    ("case", "wrong-value", 1, "= 9", "= 10", "fees is assigned 10 instead of 9"),
    ("limit", "missing-if", 1, "if (sum > account->limit)", "", "`if (sum > account->limit)` is left out, so"),
    ("usage", "missing-if", 1, "if (argc > 5)", "", "`if (argc > 5)` is left out, so"),
    ("wide", "missing-if", 1, "if (width > 2.0)", "", "`if (width > 2.0)`"),
    ("or", "missing-if-body", 1, "amount == 1 || sum < 0", "0", "is left out with its statements"),
    ("break", "missing-if-body", 1, "text[n] == ' '", "0", "is left out with its statements"),
    ("odd", "missing-else", 1, None, None, "the `else` of `if ((sum & 1) != 0)`"),
    ("and", "missing-clause", 1, "amount > 4 && ", "", "the clause `amount > 4` is left out"),
    ("mixed", "missing-clause", 4, " || c > 1", "", "the clause `c > 1` is left out"),
    ("nested", "missing-clause", 3, "b > 2 || ", "", "the clause `b > 2` is left out"),
    ("while", "missing-clause", 1, "n < most && ", "", "the clause `n < most` is left out"),
    ("until", "wrong-comparison", 1, "n < 9", "n <= 9", "`n <= 8` becomes `n <= 9`"),
    ("nested", "wrong-comparison", 1, "a > 0", "a >= 0", "`a > 0` becomes `a >= 0`"),
    ("width", "wrong-arithmetic", 1, "high - low", "high + low", "`high - low` becomes `high + low`"),
    ("count", "wrong-arithmetic", 1, "rounds++", "rounds--", "`rounds + 1` becomes `rounds - 1`"),
    ("argument", "wrong-argument", 2, "12", "13", "scale() is passed 13 instead of 12, for factor"),
    ("argument", "wrong-argument", 1, "(fees", "(0", "scale() is passed 0 instead of fees, for amount"),
    ("call", "wrong-argument", 1, "amount", "sum", "audit() is passed sum instead of amount"),
]


def line_of(mark):
    [number] = [n for n, line in enumerate(SOURCE, 1) if f"/* {mark} */" in line]
    return number


def fault(mark, operator, site=1):
    return f"mutate:at=ledger.c:{line_of(mark)},operator={operator},site={site}"


def natively(program):
    run = subprocess.run([program], capture_output=True, env={})
    return run.returncode, run.stdout


def edited(line, old, new, bits, flags):
    lines = list(SOURCE)
    assert lines[line - 1].count(old) == 1
    lines[line - 1] = lines[line - 1].replace(old, new)
    text = "\n".join(lines)
    source = BUILT / f"ledger-{hashlib.sha256(text.encode()).hexdigest()[:12]}-{bits}{flags[0]}.c"
    BUILT.mkdir(parents=True, exist_ok=True)
    with replacing(source) as file:  # another process may be compiling it
        file.write(text.encode())
    return build(source, bits, *flags)


def mistaken(mark, old, new):
    """The exit status and output with one of MISTAKES in the source, which are the same on any processor."""
    edit = (line_of(mark), old, new) if old else (line_of("else"), "audit(6);", "")
    return natively(edited(*edit, 64, PLAIN))


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    @functools.cache
    def of(bits=64, flags=PLAIN, source="ledger.c"):
        return record(tmp_path_factory.mktemp("golden") / "golden", [str(build(source, bits, *flags))])

    return of


@pytest.fixture(scope="module")
def campaign(golden, tmp_path_factory):
    @functools.cache
    def of(bits=64, flags=PLAIN):
        path = tmp_path_factory.mktemp("campaign") / "runs.db"
        return path, {row.fault: row for row in rows_of(golden(bits, flags), path, model="mutate")}

    return of


def test_every_operator_is_tried():
    assert {mistake[1] for mistake in MISTAKES} == set(Operator)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(("mark", "operator", "site", "old", "new", "words"), MISTAKES)
def test_a_mutant_does_what_the_mistake_in_the_source_does(
    golden, campaign, tmp_path, bits, mark, operator, site, old, new, words
):
    expected, original = mistaken(mark, old, new), natively(build("ledger.c", bits, *PLAIN))
    row = campaign(bits)[1][fault(mark, operator, site)]
    assert expected != original and row.outcome == ("sdc" if expected[0] == original[0] else "crash")
    assert words in row.change and (row.source, row.operator) == (f"ledger.c:{line_of(mark)}", operator)
    faulty = inject(golden(bits), tmp_path / "faulty", [row.fault])
    assert faulty.summary.trial.outcome == row.outcome and row.change in faulty.summary.trial.faults[0].effect
    emit(golden(bits), tmp_path / "emitted", [row.fault])
    assert (faulty.summary.ending.status, faulty.outputs["stdout"]) == expected == natively(tmp_path / "emitted")


@pytest.mark.parametrize(("bits", "flags"), [(32, ("-O2",)), (64, ("-O2", "-static"))])
def test_optimised_code_has_only_mutants_that_match_the_source(golden, campaign, tmp_path, bits, flags):
    rows = campaign(bits, flags)[1]
    assert {row.operator for row in rows.values()} == {"missing-call", "wrong-argument"}
    for mark, operator, old, new in [
        ("call", "missing-call", "audit(amount);", ""),
        ("argument", "wrong-argument", "12", "13"),
    ]:
        faulty = inject(golden(bits, flags), tmp_path / "faulty", [rows[fault(mark, operator)].fault])
        assert (0, faulty.outputs["stdout"]) == natively(edited(line_of(mark), old, new, bits, flags))


@pytest.mark.parametrize("bits", [32, 64])
def test_only_what_the_programmer_wrote_is_mutated(campaign, bits):
    found = {}
    for row in campaign(bits)[1].values():
        found.setdefault(int(row.source.split(":")[1]), set()).add(row.operator)
    for number, line in enumerate(SOURCE, 1):
        operators = found.get(number, set())
        assert bool(operators & {"missing-if", "missing-else"}) == (" if (" in line), line
        assert ("missing-clause" in operators) == ("&&" in line or "||" in line), line
        assert ("missing-call" in operators) == bool(re.search(r"[ :] (audit|post|put\w+|printf)\(", line)), line
        assert not operators or not re.match(r"}$|__attribute|.*switch", line), line
    assert found[line_of("choice")] == found[line_of("until")] == {"wrong-comparison"}


def test_a_mutant_that_is_not_reached_is_inactive(campaign):
    rows = campaign()[1]
    assert {row.source for row in rows.values() if row.outcome == "inactive"} == {
        f"ledger.c:{line_of('unreached') + n}" for n in (0, 1)
    }


@pytest.mark.parametrize(("bits", "flags"), [(32, PLAIN), (64, ("-O2", "-static"))])
def test_shortcuts_and_fault_files_give_the_same_rows(golden, campaign, tmp_path, bits, flags):
    rows = list(campaign(bits, flags)[1].values())
    assert rows_of(golden(bits, flags), tmp_path / "slow.db", model="mutate", shortcuts=False) == rows
    (tmp_path / "faults").write_text("\n".join(row.fault for row in rows))
    assert rows_of(golden(bits, flags), tmp_path / "listed.db", fault_file=tmp_path / "faults") == rows


def test_repeats_and_several_mistakes(golden, tmp_path):
    def rounds(*faults):
        return int(inject(golden(), tmp_path / "faulty", faults).outputs["stdout"].split()[-4])

    skipped = fault("count", "missing-assignment")
    assert [rounds(skipped + more) for more in ("", ",hit=2", ",every=2", ",every=1,times=4")] == [0, 5, 3, 2]
    assert rounds(fault("count", "wrong-arithmetic"), fault("for", "wrong-value")) == -4


def test_a_graph_says_why_no_mutant_is_from_a_variable(campaign, tracer):
    assert "strike code and no variable" in tracer("graph", campaign()[0], "--from", "main::*", "--sample", 3, status=2)


def test_weights_are_the_shares_of_operators(campaign, tracer, tmp_path):
    path, rows = campaign()

    def rate(operator):
        outcomes = [row.outcome for row in rows.values() if row.operator == operator and row.outcome != "inactive"]
        return outcomes.count("sdc") / len(outcomes)

    weights = "--weights", "missing-else=3,wrong-comparison=1"
    [whole] = json.loads(tracer("report", path, *weights, "--json"))["campaigns"]
    expected = 0.75 * rate("missing-else") + 0.25 * rate("wrong-comparison")
    assert whole["weighted"]["rates"]["sdc"] == pytest.approx(expected) and whole["trials"] == len(rows)
    assert f"{expected:.2%}" in tracer("report", path, *weights, "--html", tmp_path / "page.html", "--graph-sample", 0)
    page = (tmp_path / "page.html").read_text()
    assert "weighted rate" in page and f">{expected:.1%}<" in page and "missing-else 75.0%" in page and "mutate" in page
    types = {one["group"]: one for one in json.loads(tracer("report", path, *weights, "--by", "odc_type", "--json"))}
    assert set(types) == {"algorithm", "assignment", "checking", "interface"} and "weighted" not in types["interface"]
    assert types["checking"]["weighted"]["rates"]["sdc"] == pytest.approx(rate("wrong-comparison"))
    for bad, words in [("call=1", "use missing-call,"), ("missing-if=-1", "from 0 up"), ("missing-if=0", "above 0")]:
        assert words in tracer("report", path, "--weights", bad, status=2)


def test_the_other_commands_take_mutants(golden, campaign, tracer, tmp_path):
    path, rows = campaign()
    exported = list(csv.DictReader(io.StringIO(tracer("export", path))))
    assert [(row["fault"], row["odc_type"]) for row in exported] == [(row.fault, row.odc_type) for row in rows.values()]
    number = rows[fault("fees", "missing-assignment")].row
    assert "is left out" in tracer(
        "inject", golden().path, "-o", tmp_path / "faulty", "--replay", path, "--row", number
    )
    signature = json.loads(tracer("diff", golden().path, tmp_path / "faulty", "--json"))["signature"]
    assert "fees" in [one["location"] for one in signature]
    tracer(
        "campaign", golden().path, "-o", tmp_path / "post.db", "--model", "mutate", "--target", "post", "--sample", 12
    )
    assert "audits" in [
        node["location"] for node in json.loads(tracer("graph", tmp_path / "post.db", "--json"))["nodes"]
    ]
    for option in (["--error", "bit=1"], ["--trigger", "hit=1"]):
        command = "campaign", golden().path, "-o", tmp_path / "none.db", "--model", "mutate", *option
        assert "no errors or triggers" in tracer(*command, status=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (fault("call", "missing-goto"), "use missing-call, missing-assignment,"),
        (fault("until", "missing-if"), "it has wrong-comparison"),
        (fault("and", "missing-clause", 3), "site=2 (the clause `sum <= 39`"),
        (fault("and", "missing-clause", 0), "counts from 1"),
        ("mutate:step=5,operator=missing-call", "give at=file.c:LINE"),
        (f"{fault('fees', 'wrong-value')};{fault('fees', 'missing-assignment')}", "the same instruction"),
    ],
)
def test_impossible_mutants_are_refused(golden, tracer, tmp_path, text, words):
    assert words in tracer("inject", golden().path, "-o", tmp_path / "faulty", text, status=2)


@pytest.mark.parametrize(("bits", "flags"), [(32, ("-O0",)), (32, ("-O2", "-fno-pie", "-no-pie")), (64, ("-O2",))])
def test_the_flow_graph_has_the_loops_and_cases_of_the_source(golden, bits, flags):

    run = Golden(golden(bits, flags))

    def graph(name):
        _, start, size = run.program.symbol_at(run.program.resolve(name))
        made = FlowGraph(run.program.executable.read, run.isa, start, [(start, start + size)])
        assert {address for address in run.executed if start <= address < start + size} <= set(made.instructions)
        return made

    [switch] = [block for block in graph("kind").blocks.values() if block.last.flow == INDIRECT_JUMP]
    assert len(switch.successors) == 6
    assert len(graph("main").loops) == (3 if "-O0" in flags else 2)  # the optimiser unrolls the first
    assert not graph("grade").loops


@pytest.mark.parametrize("bits", [32, 64])
def test_a_compilers_idioms_are_not_taken_for_the_source(golden, bits):
    run, found = Golden(golden(bits, ("-O0",), "idioms.c")), {}
    for mutant in run.mutants.within(run.program.own_code()):
        found.setdefault(mutant.source.line, set()).add(mutant.operator.partition("-")[2])
    marked = [(n, line.partition("//")) for n, line in enumerate((GUESTS / "idioms.c").read_text().split("\n"), 1)]
    expected = {(n, code.strip()): set(operators.split()) for n, (code, mark, operators) in marked if mark}
    assert len(expected) > 30 and {(n, code): found.get(n, set()) for n, code in expected} == expected
