"""`editact serve`: EditAct between any agent and its model's server."""

from editact.config.plugins import require

require("proxy", "the proxy", "aiohttp", "fastapi", "prometheus_client", "uvicorn", "zstandard")
