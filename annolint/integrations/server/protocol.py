"""The requests that the server answers."""

from __future__ import annotations

import asyncio
import contextlib
import gc

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from annolint import __version__
from annolint.errors import AnnolintError
from annolint.integrations.server.buffer import FIX_ALL, Buffer

# Long enough for keystrokes that queued up during one check to be answered by one more.
_SETTLE_SECONDS = 0.01


def create_server() -> LanguageServer:
    # pygls cuts lines at U+2028 too, so incremental edits could land on the wrong line.
    server = LanguageServer(
        "annolint", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full
    )
    pending: dict[str, asyncio.TimerHandle] = {}

    def buffer(uri: str) -> Buffer:
        text = server.workspace.get_text_document(uri).source
        return Buffer(uri, to_fs_path(uri) or "untitled.py", text, server.workspace.position_codec)

    def publish(uri: str) -> None:
        del pending[uri]
        version = server.workspace.get_text_document(uri).version
        params = types.PublishDiagnosticsParams(uri, buffer(uri).diagnostics(), version)
        server.text_document_publish_diagnostics(params)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def refresh(params: types.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        if uri not in pending:
            pending[uri] = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, publish, uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def clear(params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        if timer := pending.pop(uri, None):
            timer.cancel()
        server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    kinds = types.CodeActionOptions([types.CodeActionKind.QuickFix, FIX_ALL])

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)
    def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        def wanted(kind: str) -> bool:
            return any(kind.startswith(asked) for asked in params.context.only or [""])

        opened = buffer(params.text_document.uri)
        actions: list[types.CodeAction] = []
        with contextlib.suppress(AnnolintError):  # The diagnostics already show it.
            if wanted(types.CodeActionKind.QuickFix):
                lines = range(params.range.start.line, params.range.end.line + 1)
                actions += opened.quick_fixes(lines)
            if wanted(FIX_ALL) and (actions or params.context.only):
                actions += opened.fix_all()
        return actions

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        with contextlib.suppress(AnnolintError):
            return buffer(params.text_document.uri).hover(params.position)
        return None

    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(["#", "【"]))
    def complete(params: types.CompletionParams) -> types.CompletionList:
        items: list[types.CompletionItem] = []
        with contextlib.suppress(AnnolintError):
            items += buffer(params.text_document.uri).completions(params.position)
        return types.CompletionList(items=items, is_incomplete=bool(items))

    return server


def serve() -> None:
    server = create_server()
    # The protocol's many types would otherwise be searched for garbage during every check.
    gc.freeze()
    server.start_io()
