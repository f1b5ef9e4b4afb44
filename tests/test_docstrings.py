"""The API reference: docs/api.md lists every public name, and the examples in their docstrings hold."""

import doctest
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import luxfix
from luxfix.methods import registry
from luxfix.shown import Shown

INDEX = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
NAMES = re.findall(r"`(?:luxfix\.)?([\w.]+)`", "".join(re.findall(r"^\| `[^|]*", INDEX, re.MULTILINE)))
PUBLIC = {name: resolve_name(f"luxfix.{name}".replace(".", ":", "." not in name)) for name in NAMES}


def test_the_index_lists_every_name_in_the_package_root():
    assert set(luxfix.__all__) <= set(NAMES)


@pytest.mark.parametrize("name", [name for name in NAMES if inspect.isfunction(PUBLIC[name])])
def test_a_function_documents_its_parameters_and_has_an_example(name):
    text = inspect.getdoc(PUBLIC[name])
    parameters = text.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    listed = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", parameters, re.MULTILINE)))
    assert sorted(listed) == sorted(inspect.signature(PUBLIC[name]).parameters)
    assert ">>> " in text


@pytest.mark.slow
def test_the_examples_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    names = {"np": np, "pd": pd, "__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)```", INDEX, re.DOTALL)[1], names)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for name, public in (PUBLIC | {"Shown": Shown}).items():
        for example in doctest.DocTestFinder().find(public, name, globs=names):
            runner.run(example)
    assert runner.tries > len(luxfix.__all__)
    assert not runner.failures
