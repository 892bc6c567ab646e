"""The cache of machine code, in a tiny package that has a copy of our decorator."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sklearn_margins import _runtime

pytestmark = pytest.mark.slow

SOURCES = {
    "__init__.py": "",
    "helper.py": """
from ._runtime.compile import compiled
@compiled
def step(x):
    return x + 1
""",
    "caller.py": """
from ._runtime.compile import compiled
from .helper import step
@compiled
def twice(x):
    return step(step(x))
""",
}
PROGRAM = """
{before_import}
from tiny.caller import twice
{after_import}
print(twice({argument}), "loaded" if twice.stats.cache_hits else "compiled")
"""


def start(root, before_import="", after_import="", argument=0, **variables):
    home = str(root / "home")
    variables = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""} | variables
    program = PROGRAM.format(
        before_import=before_import, after_import=after_import, argument=argument
    )
    command, environment = [sys.executable, "-B", "-c", program], os.environ | variables
    return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.strip()


def run(root, **options):
    return finish(start(root, **options))


def cached(root):
    return sorted(path for path in root.rglob("compiled-*/*") if path.is_file())


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    root = tmp_path_factory.mktemp("warmed")
    (root / "tiny" / "_runtime").mkdir(parents=True)
    for name in ("__init__.py", "compile.py", "code_cache.py", "numba_internals.py"):
        shutil.copy(Path(_runtime.__file__).with_name(name), root / "tiny" / "_runtime")
    for name, text in SOURCES.items():
        (root / "tiny" / name).write_text(text)
    assert run(root) == "2 compiled"
    return root


@pytest.fixture
def root(warmed, tmp_path):
    """At another path and with other times, as in an image."""
    return shutil.copytree(warmed, tmp_path / "copy", copy_function=shutil.copy)


def test_an_upgrade_of_a_helper_replaces_the_code_and_its_files(root):
    helper, before = root / "tiny" / "helper.py", cached(root)
    times = helper.stat()
    helper.write_text(helper.read_text().replace("+ 1", "+ 2"))
    os.utime(helper, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run(root) == "4 compiled"
    assert len(cached(root)) == len(before) == 2
    assert not set(cached(root)) & set(before)


def test_a_process_that_outlives_an_upgrade_leaves_no_stale_code(root):
    upgrade = f"open('tiny/helper.py', 'w').write({SOURCES['helper.py'].replace('+ 1', '+ 2')!r})"
    assert run(root, after_import=upgrade, argument=0.5) == "2.5 compiled"
    assert run(root, argument=0.5) == "4.5 compiled"


@pytest.mark.parametrize("damage", ["emptied", "one bit", "swapped"])
def test_a_damaged_cache_is_repaired(root, damage):
    paths = cached(root)
    contents = [bytearray(path.read_bytes()) for path in paths]
    for content in contents:
        if damage == "emptied":
            content.clear()
        elif damage == "one bit":
            content[len(content) // 4] ^= 1
    for path, content in zip(paths, contents[:: -1 if damage == "swapped" else 1], strict=True):
        path.write_bytes(content)
    assert [run(root), run(root)] == ["2 compiled", "2 loaded"]


def test_a_full_disk_costs_a_recompile_and_leaves_nothing(root):
    pytest.importorskip("resource")
    shutil.rmtree(root / "tiny" / "__pycache__")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(root, after_import=full) == "2 compiled"
    assert not cached(root)


def test_a_warm_cache_is_used_where_nothing_can_be_written(root):
    # Root ignores permissions, so the refusal comes from an audit hook.
    read_only = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError
sys.addaudithook(refuse)
"""
    assert run(root, before_import=read_only) == "2 loaded"


def test_other_users_can_read_the_cache(root):
    (root / "plain").touch()
    assert {path.stat().st_mode for path in cached(root)} == {(root / "plain").stat().st_mode}


@pytest.mark.skipif(os.name == "nt", reason="the user's cache cannot be moved")
def test_the_users_cache_serves_an_unwritable_package(root):
    shutil.rmtree(root / "tiny" / "__pycache__")
    (root / "tiny" / "__pycache__").touch()
    assert [run(root), run(root)] == ["2 compiled", "2 loaded"]


def test_processes_that_compile_at_once_share_the_chosen_folder(root):
    chosen, arguments = root / "chosen", (0, 0, 0.5)
    for process in [start(root, argument=x, NUMBA_CACHE_DIR=str(chosen)) for x in arguments]:
        finish(process)
    assert len(cached(chosen)) == 4
    found = [run(root, argument=x, NUMBA_CACHE_DIR=str(chosen)) for x in (0, 0.5)]
    assert found == ["2 loaded", "2.5 loaded"]


def test_a_later_process_compiles_nothing_of_the_real_package():
    program = """
from numba.core import event
from sklearn.datasets import load_digits
from sklearn_margins import MaxMarginSVC
X, y = load_digits(return_X_y=True)
with event.install_recorder("numba:compile") as recorder:
    MaxMarginSVC().fit(X, y).predict(X)
print(len(recorder.buffer))
"""
    counts = [subprocess.check_output([sys.executable, "-c", program]) for _ in range(2)]
    assert int(counts[1]) == 0
