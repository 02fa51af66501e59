"""The web application: its routes, and what all pages and all actions have in common."""

import hashlib
import secrets
from collections import OrderedDict
from functools import partial
from typing import Any

import anyio
from attrs import Factory, define
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from host_core import HostError, PluginContext, ToolError
from mcpl_host_console.directory import DirectoryCache
from mcpl_host_console.live import Changes
from mcpl_host_console.parameters import BadRequest, Parameters, link, read_form, with_query
from mcpl_host_console.rendering import Times, load_templates
from mcpl_host_console.screens import access, inbox, memory, message, overview, rooms, search, usage
from mcpl_host_console.security import log_failure
from mcpl_host_console.views import Action, Notice, Screen, Submission, Visit, sentence

SCREENS: dict[str, Screen] = {
    "overview": overview.show,
    "rooms": rooms.show_list,
    "room": rooms.show_room,
    "message": message.show_message,
    "context": message.show_context_now,
    "inbox": inbox.show,
    "draft": inbox.show_draft,
    "search": search.show,
    "forget": search.show_what_would_go,
    "memory": memory.show,
    "usage": usage.show,
    "access": access.show,
}
"""Each page answers GET, and has the template of the same name."""

ACTIONS: dict[str, Action] = {
    "pause": overview.pause,
    "resume": overview.resume,
    "cancel": overview.cancel,
    "reload": overview.reload,
    "speak": rooms.speak,
    "approve": inbox.approve,
    "deny": inbox.deny,
    "send": inbox.send,
    "dismiss": inbox.dismiss,
    "erase": search.erase,
    "panel": memory.act,
}
"""Each action answers POST, and redirects to a page that shows its notice."""

POLL_SECONDS = 25
REMEMBERED_FORMS = 500

_EXPECTED = (BadRequest, HostError, ToolError, ValueError)


@define
class _Outcome:
    """What became of one form. A second copy of the form waits for the lock, and shares this."""

    lock: anyio.Lock = Factory(anyio.Lock)
    notice: Notice | None = None


class Console:
    """Serves one agent's pages and actions."""

    def __init__(self, context: PluginContext, changes: Changes) -> None:
        self.templates = load_templates()
        self._context = context
        self._changes = changes
        self._directory = DirectoryCache(context.control, changes.announce)
        self._outcomes: OrderedDict[str, _Outcome] = OrderedDict()

    def app(self, root: str) -> Starlette:
        routes = [
            Route(root, partial(self._show, "overview")),
            Route(f"{root}changes", self._wait_for_a_change),
            *(Route(root + name, partial(self._show, name)) for name in SCREENS),
            *(Route(root + name, partial(self._act, name), methods=["POST"]) for name in ACTIONS),
            Mount("/static", StaticFiles(packages=[("mcpl_host_console", "static")])),
        ]
        handlers = dict.fromkeys((HTTPException, *_EXPECTED), partial(self._show_error, root))
        app = Starlette(routes=routes, exception_handlers=dict(handlers.items()))
        app.router.redirect_slashes = False
        return app

    async def _show(self, name: str, request: Request) -> Response:
        # The version is read first, so that a change during the reads below is not missed.
        version, query = self._changes.version, _query_of(request)
        days = usage.days_in(query) if name == "usage" else 1
        status = await self._context.control.status(days=days, brief=True)
        directory = await self._directory.get()
        visit = Visit(context=self._context, query=query, status=status, directory=directory)
        outcome = self._outcomes.get(query.text("notice"))
        lasting = Parameters(query.changed(notice=None, keep=None))
        here = with_query(name, lasting.changed())
        common: dict[str, Any] = {
            "page": name,
            "query": lasting,
            "status": status,
            "directory": directory,
            "times": Times(self._context.now(), self._context.timezone),
            "inbox_count": len(inbox.pending(status)) + len(inbox.open_drafts(status)),
            "notice": outcome and outcome.notice,
            "version": version,
            "once": secrets.token_hex(12),
            "action": partial(link, back=here),
            "here": lambda **changes: with_query(name, lasting.changed(**changes)),
        }
        html = self.templates.get_template(f"{name}.html").render(
            {**common, **await SCREENS[name](visit)}
        )
        return HTMLResponse(html, background=BackgroundTask(self._directory.refresh_if_old))

    async def _act(self, name: str, request: Request) -> Response:
        """Carries out a form once, however often a double click or a reload sends it."""
        query, form = _query_of(request), await read_form(request)
        page, _, back = query.text("back").partition("?")
        page, back_query = page if page in SCREENS else "overview", Parameters(back)
        form.required("once")
        key = hashlib.sha256(ascii((name, query.pairs, form.pairs)).encode()).hexdigest()[:24]
        outcome = self._outcomes.setdefault(key, _Outcome())
        while len(self._outcomes) > REMEMBERED_FORMS:
            self._outcomes.popitem(last=False)
        async with outcome.lock:
            if outcome.notice is None:
                submission = Submission(context=self._context, query=query, form=form)
                outcome.notice = await _carry_out(name, submission)
                if name in ("erase", "reload"):
                    self._directory.clear()
                self._changes.announce()
        return RedirectResponse(with_query(page, back_query.changed(notice=key)), 303)

    async def _wait_for_a_change(self, request: Request) -> Response:
        is_open = await self._changes.wait(_query_of(request).text("after"), POLL_SECONDS)
        return Response(status_code=204 if is_open else 503)

    def _show_error(self, root: str, request: Request, error: Exception) -> Response:
        status, text, headers = 400, sentence(error), None
        if isinstance(error, HTTPException):
            status, headers = error.status_code, error.headers
            text = "There is no such page." if status == 404 else sentence(error.detail)
        elif isinstance(error, BadRequest):
            status = error.status
        elif isinstance(error, HostError):
            status = 409
        # Static files need no cookie, so their errors must not reveal the root.
        home = root if request.scope["path"].startswith(root) else "/"
        page = self.templates.get_template("error.html")
        return HTMLResponse(page.render(problem=text, home=home), status, headers)


async def _carry_out(name: str, submission: Submission) -> Notice:
    unsent = submission.form.text("text")
    try:
        return await ACTIONS[name](submission)
    except _EXPECTED as error:
        return Notice(sentence(error), "bad", unsent)
    except Exception as error:
        log_failure(f"the action {name}", error)
        text = f"That failed with {type(error).__name__}, and may have been partly done."
        return Notice(text, "bad", unsent)


def _query_of(request: Request) -> Parameters:
    return Parameters(request.scope["query_string"].decode(errors="replace"))
