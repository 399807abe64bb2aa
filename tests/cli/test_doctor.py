import subprocess

import pytest

import jaxbandit as jb
from jaxbandit.cli import doctor


def fake_nvidia_smi(monkeypatch, answer):
    def check_output(command, **_):
        if answer is None:
            raise FileNotFoundError(command[0])
        return answer

    monkeypatch.setattr(subprocess, "check_output", check_output)


def test_doctor(command, monkeypatch):
    fake_nvidia_smi(monkeypatch, None)
    status, printed = command("doctor")
    assert status == 0
    assert all(
        text in printed for text in ["(cpu): auto takes fused", "million pulls a second", "OK: the engines agree"]
    )


def test_doctor_fails_when_the_engines_differ(command, monkeypatch):
    simulate = jb.simulate
    monkeypatch.setattr(jb, "simulate", lambda *pair, engine, **_: simulate(*pair, steps=9, runs=9, seed=len(engine)))
    status, printed = command("doctor")
    assert (status, "FAILED" in printed) == (1, True)


@pytest.mark.parametrize(
    ("answer", "hidden", "advice"),
    [
        ("580.65.06, NVIDIA H100\n", False, 'pip install ".[cuda13]"'),
        ("550.54, NVIDIA A10\n550.54, NVIDIA A10\n", False, 'pip install ".[cuda12]"'),
        ("580.65.06, NVIDIA H100\n", True, "CUDA_VISIBLE_DEVICES hides it"),
        ("No devices were found\n", False, "No NVIDIA GPU"),
        (None, False, "No NVIDIA GPU"),
    ],
)
def test_advice_on_an_unused_gpu(answer, hidden, advice, monkeypatch):
    fake_nvidia_smi(monkeypatch, answer)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "" if hidden else "0")
    assert advice in doctor._gpu_advice()


@pytest.mark.gpu
def test_doctor_on_a_gpu(command):
    status, printed = command("doctor")
    assert (status, "Out of time" in printed, "LinUCB" in printed) == (0, False, True), printed
