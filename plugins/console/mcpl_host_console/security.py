"""Decides which requests reach the console, and adds the security headers to every response."""

import hmac
import logging
import re
import secrets
import traceback
from collections.abc import Iterable
from ipaddress import ip_address

from jinja2 import Environment
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcpl_host_console.parameters import BadRequest, read_form

log = logging.getLogger("mcpl_host.console")

COOKIE = "mcpl_console"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # With `no-referrer`, a browser would send `Origin: null` with the console's own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")


class Credentials:
    """The token, and the cookie and the path that are derived from it.

    A browser sends a host's cookies to all of its ports. So the console lives under `root`, a path
    that cannot be guessed, and its cookie is limited to that path. A page on another port then
    never receives the cookie, and two consoles do not overwrite each other's.
    """

    def __init__(self, token: str) -> None:
        self.token = token
        self.cookie = self._derive("cookie")
        self.root = f"/{self._derive('path')[:20]}/"
        self._single_use: str | None = None

    def new_single_use_token(self) -> str:
        self._single_use = secrets.token_urlsafe(24)
        return self._single_use

    def redeem(self, token: str) -> bool:
        """Returns whether a token is right. A single-use token is spent by this."""
        if self._single_use and _equal(token, self._single_use):
            self._single_use = None
            return True
        return _equal(token, self.token)

    def _derive(self, purpose: str) -> str:
        return hmac.new(_as_bytes(self.token), purpose.encode(), "sha256").hexdigest()


class Guard:
    """ASGI middleware that checks the host name, the origin and the cookie, and signs people in."""

    def __init__(
        self, app: ASGIApp, credentials: Credentials, names: Iterable[str], templates: Environment
    ) -> None:
        self._app = app
        self._credentials = credentials
        self._names = {"localhost", *(_name_in(each) for each in names)} - {None}
        self._page = templates.get_template("sign_in.html")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            handler = await self._intercept(Request(scope, receive)) or self._app
            await handler(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            log_failure("a request", error)
            if not has_started:
                failure = self._refusal(500, "The console has failed. Its output says where.")
                await failure(scope, receive, send_with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        """Returns the answer to a request, or None if it may go on to the application."""
        path, root = request.scope["path"], self._credentials.root
        if not self._is_own_name(request.headers.get("host", "")):
            return self._refusal(
                400, "The console does not answer to this host name. Add it with --allow-host."
            )
        is_read = request.method in ("GET", "HEAD")
        if is_read and path.startswith("/static/"):
            return None
        if not (is_read and path == "/") and not _is_from_own_page(request, is_read):
            return self._refusal(403, "This request did not come from the console's own pages.")
        if path == "/":
            return await self._sign_in(request, is_read)
        is_inside = _equal(path[: len(root)], root)
        if not (is_inside and _equal(request.cookies.get(COOKIE, ""), self._credentials.cookie)):
            return self._ask_for_token()
        if path == f"{root}sign-out" and request.method == "POST":
            response = RedirectResponse("/", 303)
            response.delete_cookie(COOKIE, path=root)
            return response
        return None

    async def _sign_in(self, request: Request, is_read: bool) -> Response:
        """Exchanges the token for the cookie, and leaves the address that has the token."""
        try:
            fields = request.query_params if is_read else await read_form(request)
        except BadRequest as error:
            return self._refusal(error.status, str(error))
        if (token := fields.get("token")) is None:
            return self._ask_for_token()
        if not self._credentials.redeem(token.strip()):
            return self._ask_for_token("That token is wrong, or is from an earlier run.")
        root = self._credentials.root
        response: Response = RedirectResponse(root, 303)
        if request.headers.get("sec-fetch-site") in ("same-site", "cross-site"):
            # A redirect would still count as coming from the site that had the link.
            response = HTMLResponse(self._page.render(destination=root))
        is_secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        cookie = self._credentials.cookie
        response.set_cookie(
            COOKIE, cookie, path=root, secure=is_secure, httponly=True, samesite="strict"
        )
        return response

    def _is_own_name(self, host: str) -> bool:
        """Any port will do, for a tunnel. So will any IP address, as DNS cannot rebind one."""
        if (name := _name_in(host)) in self._names:
            return True
        try:
            ip_address(name or "")
        except ValueError:
            return False
        return True

    def _ask_for_token(self, problem: str = "") -> Response:
        return HTMLResponse(self._page.render(asks=True, problem=problem), 401)

    def _refusal(self, status: int, problem: str) -> Response:
        return HTMLResponse(self._page.render(problem=problem), status)


def log_failure(what: str, error: BaseException) -> None:
    """Logs where an error was raised. Its message is left out, because it may quote a chat."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", what, type(error).__name__, frames.rstrip())


def _is_from_own_page(request: Request, is_read: bool) -> bool:
    """Whether a request came from the console's own origin, or is a read that the user began."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return False
    if (origin := request.headers.get("origin")) is None:
        return is_read
    host = request.headers["host"].lower()
    return origin.lower() in (f"http://{host}", f"https://{host}")


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found[1] or found[2] if found else None


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(_as_bytes(given), _as_bytes(secret))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
