import subprocess
import sys

SCRIPT = """
import sys
from dmhmm.tools.cli import main
sys.argv[1:] = ["export", "english", "--phrases", "phrases.txt", "-o", "app.dmb"]
try:
    main()
finally:
    print(sorted({"numba", "scipy"} & sys.modules.keys()))
"""


def test_phrase_export_imports_neither_numba_nor_scipy(tmp_path):
    (tmp_path / "phrases.txt").write_text("turn on the lights\nopen the window\n")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert (tmp_path / "app.dmb").stat().st_size > 0
    assert output.splitlines()[-1] == "[]"
