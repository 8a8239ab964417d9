"""library.ts on the Python protocol package, which has no store: the books are in a dict."""
import json
import os
from datetime import datetime, timezone

import uvicorn
from agentenv_protocol import AgentEnvEnvironment, DataPart, add_data, environment_card, get_data, reset_data
from starlette.responses import JSONResponse


@environment_card(name="library")
class Library(AgentEnvEnvironment):
    with open(os.environ["SEED"]) as seed:
        books = {book["id"]: book for book in json.load(seed)["books"]}

    @reset_data
    def reset(self):
        self.books = {}

    @add_data
    def add(self, parts):
        self.books.update({book["id"]: book for part in parts for book in part.data["books"]})

    @get_data
    def export(self):
        return [DataPart(data={"books": list(self.books.values())})]

    async def get_book(self, request):
        book = self.books.get(request.path_params["id"])
        headers = {"X-Universe-Now": datetime.now(timezone.utc).isoformat()}
        return JSONResponse(book or {"error": "no such book"}, 200 if book else 404, headers)


library = Library()
app = library.create_app().streamable_http_app()
app.add_route("/api/books/{id:int}", library.get_book)
uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error", access_log=False)
