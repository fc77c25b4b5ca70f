"""A missing server, program or package skips a test on a laptop and fails it in CI."""

import importlib
import os
import shutil

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing", pytrace=False)
    pytest.skip(f"{what} is missing", allow_module_level=True)


def program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(names[0])


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(name)
