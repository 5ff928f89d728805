"""Times every command, through the command line and through Python, with peak memory.

    python benchmarks/wide.py FOLDER [CASE...]

A case is a key of `CASES`, `read` or `peers`, and the default is all of them. Graphs and runs are kept in FOLDER,
and a run that is there already is not fitted again. Run it on an idle machine.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import seconds_for, show

HERE = Path(__file__).resolve().parent
GENERATED = {"1m": 10**6, "10m": 10**7}
CASES = {
    **{f"{model}-world": f"--model {model}" for model in ("debate", "attnpath", "embedding", "vrn", "kagnet")},
    **{name: name for name in ("debate-r2d2-fb15k-237", "attnpath-wn18rr", "vrn-metaqa", "kagnet-commonsenseqa")},
    **{
        f"{model}-{size}": f"--model {model} --data {size}.tsv"
        for model in ("debate", "attnpath")
        for size in GENERATED
    },
}
ROWS, SINGLE = 2000, 20


def spawn(*arguments):
    """Seconds, gigabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as child:
        out = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert not status, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, out


def queries(run):
    """For each verb that the model has, the arguments of many queries from the validation split."""
    from kgrl.graph.noise import permutation
    from kgrl.models.checking import FactChecker
    from kgrl.models.choosing import Chooser
    from kgrl.models.linking import LinkPredictor

    data, model = run.data, run.model
    if isinstance(model, Chooser):
        return {"ask": [(each.text, each.choices) for each in data.choices.valid[:ROWS]]}
    if not isinstance(model, FactChecker):
        return {"ask": [(each.text,) for each in data.questions.valid[:ROWS]]}
    facts = data.valid.facts[model.learnt(data.valid.facts[:, 1])]
    entities, relations = data.entities.ids, data.relations.ids
    named = [(entities[h], relations[r], entities[t]) for h, r, t in facts[permutation(len(facts), 0)[:ROWS]].tolist()]
    open_ended = [(*each[:2], "?") for each in named[: ROWS // 10]]
    return {"check": named} | ({"complete": open_ended} if isinstance(model, LinkPredictor) else {})


def in_python(case):
    """In a process of its own. Leaves the commands for `on_the_command_line`."""
    from kgrl import load

    show(case, "Python: load", seconds_for(load, case))
    run, commands = load(case), {"test": [], "report": []}
    for verb, rows in queries(run).items():
        show(case, f"Python: first {verb}", seconds_for(getattr(run, verb), *rows[-1]))
        show(case, f"Python: one {verb}", median(seconds_for(getattr(run, verb), *row) for row in rows[:SINGLE]))
        asked = [dict(zip(("question", "choices"), row, strict=False)) if verb == "ask" else row for row in rows]
        Path(file := f"{case}.{verb}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in asked))
        show(case, f"Python: {verb} {len(rows):,} rows", seconds_for(getattr(run, f"{verb}_file"), file))
        choices = [f"--choice={each}" for each in rows[0][1]] if len(rows[0]) == 2 else None
        commands[verb] = [rows[0][0], *choices] if choices else rows[0]
        commands[f"{verb} --file"] = [file, "--json"]
        if verb == "check" and run.model.hides_facts:
            show(case, "Python: audit one relation", seconds_for(run.audit, relations=[rows[0][1]]))
            commands["audit --relation"] = [rows[0][1]]
    show(case, "Python: test", seconds_for(run.test))
    show(case, "Python: report", seconds_for(run.report))
    Path(f"{case}.json").write_text(json.dumps(commands))


def on_the_command_line(case):
    for command, arguments in json.loads(Path(f"{case}.json").read_text()).items():
        verb, *options = command.split()
        show(case, f"kgrl {command}", *spawn("-m", "kgrl_cli", verb, case, *options, *arguments))


def read():
    timing = (
        "import kgrl.data.files, sys, time; t = time.time(); kgrl.load_data(sys.argv[1]).graph; print(time.time() - t)"
    )
    for size in GENERATED:
        with TemporaryDirectory(dir=".") as cache:
            for step in ("read and index", "from the cache"):
                code = f"import os; os.environ['KGRL_CACHE'] = {cache!r}; {timing}"
                _, gigabytes, seconds = spawn("-c", code, generated(size))
                show(size, f"Python: {step}", float(seconds), gigabytes)


def peers():
    print(spawn(HERE / "embedding.py")[2], spawn(HERE / "kagnet.py", "speed", fit("kagnet-commonsenseqa"))[2], sep="")


def generated(size):
    if not (path := Path(f"{size}.tsv")).exists():
        spawn(HERE / "graphs.py", GENERATED[size], path)
    return path


def fit(case):
    if (size := case.rpartition("-")[2]) in GENERATED:
        generated(size)
    if not Path(case).exists():
        show(case, "kgrl fit", *spawn("-m", "kgrl_cli", "fit", *CASES[case].split(), "--out", case))
    return case


def main(folder, *cases):
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    show("", "import lightning", *spawn("-c", "import lightning.pytorch"))
    for case in cases or ("read", *CASES, "peers"):
        if case not in CASES:
            {"read": read, "peers": peers}[case]()
            continue
        print(spawn(HERE / "loops.py", fit(case))[2], end="")
        _, gigabytes, out = spawn(
            "-c", f"import sys; sys.path += [{str(HERE)!r}]; import wide; wide.in_python({case!r})"
        )
        print(f"{out}{case:24}{'Python: all of these':47}{gigabytes:7.2f} GB")
        on_the_command_line(case)


if __name__ == "__main__":
    main(*sys.argv[1:])
