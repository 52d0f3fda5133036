"""These tests use the modelc package that is installed. `make python-test` builds and installs it first."""

import functools
from pathlib import Path

import pytest

import model_sets
import modelc

pytest.register_assert_rewrite("checks")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder with road frames/")


@pytest.fixture(scope="session")
def data(pytestconfig):
    return pytestconfig.option.data or pytest.skip("needs --data")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny(NAME) is that set of tiny stand-ins."""
    folder = tmp_path_factory.mktemp("tiny")
    return functools.cache(lambda name: model_sets.stand_ins(folder, name, tiny=True))


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """built(WRITE, OPTION=...) is an artifact, built once, of the ModelSet that WRITE(folder) gives."""

    @functools.cache
    def build(write, **options):
        folder = tmp_path_factory.mktemp("artifact")
        models = write(folder)
        options |= {f"{role}_onnx": path for role, path in models.files.items()}
        warp_to = models.warp_size if "dm" in models.files else None
        modelc.compile(output=folder / "model.mdlc", frame_skip=models.frame_skip, warp_to=warp_to, **options)
        return folder / "model.mdlc"

    return build


@pytest.fixture(scope="session")
def stand_in(built, tiny):
    """stand_in(NAME) is the artifact of tiny(NAME)."""
    return functools.cache(lambda name: built(lambda _: tiny(name)))
