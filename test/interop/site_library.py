"""A website/v1 site on the Python protocol package, which serves its card, data plane, extensions and tools."""
import logging
import socket
from datetime import datetime, timezone

import httpx
import uvicorn
from agentenv_protocol import AgentEnvEnvironment, DataPart, add_data, environment_card, extension, get_data, reset_data, tool
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import HTMLResponse, JSONResponse

WEBSITE = "urn:agentenv:website/v1"


@environment_card(name="library")
class Library(AgentEnvEnvironment):
    books = [{"id": 1, "title": "Tide tables"}]
    clock_url = ""

    def extension_params(self, uri):
        routes = [{"method": "GET", "path": "/api/books", "name": "list_books", "roles": None}]
        return {"domains": ["library.test"], "routes": routes} if uri == WEBSITE else {}

    @reset_data
    def reset(self):
        self.books = []

    @add_data
    def add(self, parts):
        self.books = self.books + [book for part in parts for book in part.data["books"]]

    @get_data
    def export(self):
        return [DataPart(data={"books": self.books})]

    @extension(WEBSITE, op="ready", method="GET")
    def ready(self):
        return {"ready": True}

    @extension("urn:agentenv:clock/v1")
    def sync_time(self, env_get_time_url: str):
        self.clock_url = env_get_time_url

    @tool()
    def count_books(self) -> int:
        return len(self.books)

    async def stamp(self, request, answer):
        response = await answer(request)
        now = datetime.now(timezone.utc).isoformat()
        if self.clock_url:
            async with httpx.AsyncClient(trust_env=False) as client:
                now = (await client.get(self.clock_url)).json()["virtual_time"]
        response.headers["X-Universe-Now"] = now
        return response


logging.disable(logging.INFO)
library = Library()
app = library.create_app().streamable_http_app()
app.router.redirect_slashes = False
app.add_route("/", lambda _: HTMLResponse("<h1>Library</h1>"))
app.add_route("/api/books", lambda _: JSONResponse(library.books))
app.add_middleware(BaseHTTPMiddleware, dispatch=library.stamp)

listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
