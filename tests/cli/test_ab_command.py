import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxbandit as jb


def test_ab(command):
    status, printed = command("ab --rates 10%,12% --visitors 2,000 --batch 1e3 --runs 200 --out here")
    expected = jb.ab.plan(rates=[0.1, 0.12], visitors=2000, batch=1000, runs=200)
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_csv("here/plan.csv", index_col="design"), expected)
    assert {"traffic.png", "trade-off.png", "plan.html"} < {path.name for path in Path("here").iterdir()}
    assert "a fixed split loses 20 conversions" in " ".join(printed.split())


def test_ab_from_a_file(command):
    Path("past.csv").write_text("Page;Visitors;Conversions\n=$a$ [red];1.000;100\nControl;1.000;90\n")
    status, printed = command("ab --from past.csv --variant-column page --visitors 900 --batch 300 --delay 1 --runs 99")
    assert (status, printed.splitlines()[1]) == (0, "=$a$ [red]: 10% in 1,000 past visitors; 78% likely to be best")
    assert pd.read_csv("results/ab/traffic.csv").columns.tolist() == ["design", "visitors", "Control", "'=$a$ [red]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rates 10,12", "write 10% as 0.1"),
        ("--rates 10,12%", "--rates takes numbers such as"),
        ("--rates 0,10;0,12", "with a point for decimals"),
        ("--rates 10,5%,12%", "with a point for decimals"),
        ("--rates ten,twelve", "--rates takes numbers such as"),
        ("", "give one of --rates, --means or --from"),
        ("--from missing.csv", "missing.csv: cannot read it"),
        ("--baseline 1200 --stds 1,500 --lift 20", "could be one number or two; write 1500"),
        ("--baseline 50 --stds 9 --lift 2%", "for a percentage, use --relative-lift"),
        ("--rates 0.1,0.2 --control B", "--control describes a file"),
    ],
)
def test_a_bad_plan_gets_one_message(options, message, command):
    assert message in command(f"ab --visitors 100 --batch 10 {options}")[0]
    assert not Path("results").exists()


def test_the_readout_that_a_plan_names_applies_its_rule(command):
    _, printed = command("ab --baseline 10% --lift 2% --less-is-better --split 60/40 --daily-visitors 1,000 --runs 200")
    line = " ".join(printed.split()).partition("run: jaxbandit ")[2].partition(" With ")[0]
    assert line == "readout FILE --split 0.6,0.4 --less-is-better"
    Path("FILE").write_text("test,variant,users,orders\n1,A,6000,600\n1,=B [red],4000,300\n2,A,5,5\n2,B,5,5\n")
    status, printed = command(f"{line} --where test=1 --out table.csv")
    assert (status, "=B [red] is better than the control." in printed, "not split" in printed) == (0, True, False)
    assert pd.read_csv("table.csv", index_col="variant")["lift"].to_dict() == pytest.approx(
        {"A": 0, "'=B [red]": -0.025}
    )
    assert "already exists" in command(f"{line} --where test=1 --out table.csv")[0]
    assert "holds the data" in command(f"{line} --where test=1 --out FILE --overwrite")[0]


def test_a_readout_does_not_wait_for_jax(tmp_path):
    (tmp_path / "a.csv").write_text("variant,users,orders\nA,60,6\nB,40,3\n")
    line = [sys.executable, "-X", "importtime", "-m", "jaxbandit", "readout", tmp_path / "a.csv"]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr.split()
    assert {"pandas", "jax", "matplotlib"}.intersection(imported) == {"pandas"}
