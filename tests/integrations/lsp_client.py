import json
import subprocess
import sys
import threading
from pathlib import Path


class Client:
    """A language client that speaks the protocol to `annolint server` over its pipes."""

    def __init__(self, encodings=("utf-16",)):
        command = [sys.executable, "-m", "annolint", "server"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # A server that stops answering must fail the test, not hang it.
        self.watchdog = threading.Timer(60, self.process.kill)
        self.watchdog.start()
        self.serial = 0
        capabilities = {"general": {"positionEncodings": list(encodings)}}
        self.request("initialize", processId=None, rootUri=None, capabilities=capabilities)
        self.send("initialized")

    def send(self, method, serial=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        body = json.dumps(message | ({"id": serial} if serial else {})).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self, key, value):
        while True:
            headers = dict(line.split(b":") for line in iter(self.header, b""))
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            if message.get(key) == value:
                return message

    def header(self):
        return self.process.stdout.readline().strip()

    def request(self, method, **params):
        self.serial += 1
        self.send(method, self.serial, **params)
        return self.receive("id", self.serial)["result"]

    def diagnostics(self):
        return self.receive("method", "textDocument/publishDiagnostics")["params"]["diagnostics"]

    def open(self, name, text):
        self.document = {"uri": Path(name).absolute().as_uri()}
        item = self.document | {"languageId": "python", "version": 1, "text": text}
        self.send("textDocument/didOpen", textDocument=item)
        return self.diagnostics()

    def change(self, text):
        item = self.document | {"version": 2}
        self.send("textDocument/didChange", textDocument=item, contentChanges=[{"text": text}])
        return self.diagnostics()

    def ask(self, feature, line, character):
        position = {"line": line, "character": character}
        return self.request(
            f"textDocument/{feature}", textDocument=self.document, position=position
        )
