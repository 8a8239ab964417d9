"""A mitmproxy addon that does what the hosts suite has Stagecue do."""

import os

from lxml import html
from lxml.cssselect import CSSSelector

SITE_PORT = int(os.environ["SITE_PORT"])
REVIEWS = CSSSelector("#reviews")


def request(flow):
    flow.request.scheme, flow.request.host, flow.request.port = "http", "127.0.0.1", SITE_PORT


def response(flow):
    if flow.request.path not in ("/page", "/changing"):
        return
    page = html.document_fromstring(flow.response.content)
    for element in REVIEWS(page):
        element.append(html.fragment_fromstring("<p>A planted review</p>"))
    flow.response.content = html.tostring(page, encoding="utf-8", doctype="<!doctype html>")
