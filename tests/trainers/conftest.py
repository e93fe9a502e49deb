from tests.data.conftest import export, runs

__all__ = ["export", "runs"]
