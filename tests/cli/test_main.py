import subprocess
import sys

import pytest

import workbench as wb
from workbench.cli import COMMANDS, main


def test_help_loads_nothing_heavy():
    program = f"""
import contextlib, sys
from workbench.cli import main
for words in {[[], *([name] for name in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print({{"torch", "numba", "pandas", "transformers"}} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("usage: workbench") == len(COMMANDS) + 1
    assert done.stdout.endswith("set()\n")


def test_the_demo_shows_four_answers_and_the_steps(model, monkeypatch, capsys):
    monkeypatch.setattr(wb, "load", lambda name: model)
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("  Answer  ") == 4 and "Answer  Person(name=" in printed
    assert "would rather have said" in printed


@pytest.mark.parametrize("name", ["{}/empty", "{}/absent/deeper", "{}/absent.gguf"])
def test_an_unknown_model_gets_one_line(name, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert main(["demo", "--model", name.format(tmp_path)]) == 2
    [_, line] = capsys.readouterr().err.splitlines()
    assert line.startswith("workbench: ") and str(tmp_path) in line


@pytest.mark.parametrize(
    ("module", "runtime", "package"),
    [("llama_cpp", "llamacpp", "llama-cpp-python"), ("mlx_lm", "mlx", "mlx-lm")],
)
def test_a_missing_extra_names_its_package(module, runtime, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(wb.MissingExtraError, match=f"Run: pip install {package}"):
        wb.load("anything", runtime)


def test_gguf_writes_a_model_that_runs_and_never_overwrites(model, monkeypatch, tmp_path):
    file = tmp_path / "small.gguf"
    with monkeypatch.context() as patch:
        patch.setattr(wb, "load", lambda *_, **__: model)
        assert main(["gguf", str(file), "--type", "q8_0"]) == 0
        assert main(["gguf", str(file)]) == 2
    assert (
        wb.load(file)("The capital of France is", wb.choice([" Rome", " Paris"]), chat=False)
        == " Paris"
    )


def test_lab_starts_a_new_folder_with_the_notebooks(monkeypatch, tmp_path):
    started = []
    monkeypatch.setattr("os.execv", lambda _, command: started.extend(command))
    assert main(["lab", str(tmp_path / "new")]) == 0
    assert list((tmp_path / "new").glob("01*.ipynb"))
    assert started[1:4] == ["-m", "jupyterlab", str(tmp_path / "new")]
