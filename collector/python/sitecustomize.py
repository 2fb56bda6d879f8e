"""Python runs this at start-up, because `ddptrace record` puts its folder on PYTHONPATH.

Any Python that the job starts will load it, so it keeps to syntax that all of them read.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 7):  # noqa: UP036
        import _ddptrace_imports

        _ddptrace_imports.watch_for_torch(_folder)
        if "DDPTRACE_ALONE" in os.environ:
            import _ddptrace_alone

            _ddptrace_alone.review()
except Exception:
    pass  # The recorder reports PyTorch without hooks; the job must not notice.

# Leave the path as the job expects it, and run the sitecustomize that this one hides.
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_ourselves = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as _error:
    if "sitecustomize" not in str(_error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _ourselves)
