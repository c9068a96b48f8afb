"""Only the app's own page, on this computer, may speak to it."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "SAMEORIGIN",
}


class Guard:
    """Any website can send requests to loopback, or point a name of its own at it."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app
        if scope["type"] != "lifespan" and not self._allows(scope):
            app = PlainTextResponse("The app answers only its own page, on this computer.", 403)
        await app(scope, receive, with_headers)

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host")
        own = f"http://{host}"
        # A link on another site may open the first page, which holds no data.
        linked = scope["path"] == "/" and headers.get("sec-fetch-mode") == "navigate"
        ours = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return host in self.hosts and headers.get("origin", own) == own and (ours or linked)
