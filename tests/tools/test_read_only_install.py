import os
import shutil
import subprocess
import sys
from pathlib import Path

import dmhmm.trainer

#: Root ignores permissions, so the package's are simulated for both dmhmm and Numba: os.access
#: denies writing, and a file has the name of each __pycache__ directory.
SCRIPT = """
import os, sys
access = os.access
os.access = lambda path, mode: not str(path).startswith(sys.argv[1]) and access(path, mode)
sys.path.insert(0, sys.argv[1])
import numba
import dmhmm.trainer.export
from dmhmm.trainer.hmm import forward_backward
assert forward_backward.__file__.startswith(sys.argv[1])
kernels = [value for value in vars(forward_backward).values() if hasattr(value, "py_func")]
print(kernels[0].stats.cache_path)
"""


def test_trainer_imports_from_read_only_install_and_home(tmp_path):
    install, source = tmp_path / "install", Path(dmhmm.trainer.__file__).parents[1]
    for package in "formats", "decoder", "trainer":
        ignore = shutil.ignore_patterns("__pycache__", "*.h5")
        shutil.copytree(source / package, install / "dmhmm" / package, ignore=ignore)
    for directory in list(install.glob("**/")):
        (directory / "__pycache__").touch()
    (tmp_path / "home").touch()
    hidden = ("DMHMM_CACHE", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", SCRIPT, install]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(str(tmp_path / f"dmhmm-{os.getuid()}" / "numba"))
