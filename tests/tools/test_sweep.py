import csv
import io
import re
from dataclasses import replace

import pytest

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.formats.lexicon import read_lexicon
from dmhmm.formats.phrases import build_word_loop
from dmhmm.tools.sweep import EXPERIMENTS, Point, experiments, find_pareto_front, sweep
from dmhmm.tools.sweep.peers import Peer, read_peers
from dmhmm.tools.sweep.points import format_csv
from dmhmm.tools.sweep.report import format_report

POINT = Point("stages", "tables", "tune", 1, 0.1, 0.05, 0.15, 0, 0, 1000, True, None, 50, 0.001)


@pytest.fixture(scope="module")
def sweep_result(demo_corpus, tmp_path_factory):
    """Every experiment, with few settings, trained and scored on the demo's ten test voices."""
    output, corpus = tmp_path_factory.mktemp("sweep"), demo_corpus / "test"
    few = {
        "BITS": (2, 5),
        "RATIOS": (0.9,),
        "LEAF_RATIOS": (0.5,),
        "INFORMATION_LOSSES": (0.1,),
        "FLASH_FRACTIONS": (0.7, 0.01),
        "_ITERATIONS": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, values in few.items():
            patch.setattr(experiments, name, values)
        grammar, lexicon = read_jsgf(demo_corpus / "commands.gram"), demo_corpus / "lexicon.txt"
        points = sweep([corpus], corpus, grammar, output, lexicon=lexicon, recipe="quick")
    return points, output


def select_points(points, experiment):
    return [point for point in points if point.experiment == experiment]


def test_sweep_writes_csv_and_self_contained_report(sweep_result):
    points, output = sweep_result
    rows = list(csv.DictReader(io.StringIO((output / "sweep.csv").read_text())))
    assert tuple(dict.fromkeys(row["experiment"] for row in rows)) == EXPERIMENTS
    assert [float(row["wer"]) for row in rows] == pytest.approx([p.wer for p in points], rel=1e-5)
    assert sum(row["best"] == "True" for row in rows) == len(find_pareto_front(points))
    links = re.findall(r'(?:src|href)="(.{5})', (output / "report.html").read_text("utf-8"))
    assert links == ["data:"] * (1 + len(EXPERIMENTS))


def test_sweep_runs_thesis_recipe_and_warns_once(demo_corpus, tmp_path, caplog):
    corpus, lexicon = demo_corpus / "test", demo_corpus / "lexicon.txt"
    acceptor = build_word_loop([*read_lexicon(lexicon), "unlisted"])
    points = sweep(
        [corpus],
        corpus,
        acceptor,
        tmp_path,
        lexicon=lexicon,
        recipe="thesis",
        experiments=["stages"],
    )
    by_stage = {point.setting: point for point in points}
    sizes = [by_stage[stage].size_bytes for stage in ("discretise", "merge_leaves", "pool_rows")]
    assert sizes[0] > sizes[1] > sizes[2]
    assert points[-1].wer < 0.2
    assert caplog.text.count("no pronunciation: unlisted") == 1


def test_sweep_reflects_stages_and_bit_counts(sweep_result):
    stages, (few, many) = (
        select_points(sweep_result[0], "stages"),
        select_points(sweep_result[0], "bits"),
    )
    assert not stages[0].integer and stages[-1].integer
    assert stages[-1].wer < 0.2
    assert many.size_bytes > 3 * few.size_bytes


def test_clustering_increases_entropy_and_reduces_size(sweep_result):
    baseline, *clustered = select_points(sweep_result[0], "clustering")
    assert (baseline.x, baseline.entropy_increase, baseline.change_high) == (0, 0, 0)
    assert len({point.series for point in clustered}) == 8
    assert clustered[0].x == pytest.approx(0.9, abs=0.01)
    assert all(p.entropy_increase > 0 and p.size_bytes < baseline.size_bytes for p in clustered)


def test_sweep_meets_budgets_and_skips_infeasible_ones(sweep_result):
    baseline, shrunk = select_points(sweep_result[0], "budget")
    assert shrunk.size_bytes <= 0.7 * baseline.size_bytes + 0.5


def test_find_pareto_front_drops_dominated_points():
    measurements = [(30, 0.05), (10, 0.2), (10, 0.3), (20, 0.2), (25, 0.1), (40, 0.06)]
    points = [replace(POINT, size_bytes=size, wer=wer) for size, wer in measurements]
    points.append(replace(POINT, size_bytes=5, wer=0.0, integer=False))
    assert [(p.size_bytes, p.wer) for p in find_pareto_front(points)] == [
        measurements[n] for n in (1, 4, 0)
    ]


def test_report_and_csv_escape_user_text():
    text = r'=1+<b a="x">$\bad{$'
    point = replace(POINT, setting=text)
    page = format_report([point], [Peer(text, 9000, 0.1)], {"Trained on": text}, [text])
    assert "<b " not in page and page.count("&lt;b a=") == 4
    assert next(csv.DictReader(io.StringIO(format_csv([point]))))["setting"] == f"'{text}"


def test_read_peers_accepts_spreadsheet_export(tmp_path):
    path = tmp_path / "peers.csv"
    path.write_bytes("\ufeffPeers\r\nWER;Name;Bytes\r\n7,5%;Å b;9000\r\n\r\n0.25;c;10\r\n".encode())
    assert read_peers(path) == [Peer("Å b", 9000, 0.075), Peer("c", 10, 0.25)]
    path.write_text("name,bytes,wer\na,10,7.2\nb,10,1%\nc,0,1%\nd\n")
    with pytest.raises(InputError, match=r"(?s)line 2.*line 4.*line 5"):
        read_peers(path)


@pytest.mark.parametrize(
    ("names", "word", "cause"), [(["bit"], "on", "choose from stages"), (["bits"], "zork", "zork")]
)
def test_sweep_rejects_invalid_input_without_output(demo_corpus, tmp_path, names, word, cause):
    corpus, closed = demo_corpus / "test", replace(build_word_loop([word]), closed=True)
    settings = {"lexicon": demo_corpus / "lexicon.txt", "recipe": "quick", "experiments": names}
    with pytest.raises(InputError, match=cause):
        sweep([corpus], corpus, closed, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
