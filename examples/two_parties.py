"""Run a two-party service through enrolment, a lock-out, a theft and the recovery from it.

    python examples/two_parties.py

It needs the "split" extra. The key holder listens on a loopback HTTP port, and knows the service by
a token. In production it runs on another machine, behind mutual TLS, and counts in a Redis that
neither loses nor evicts them: redis-server --appendonly yes --maxmemory-policy noeviction.
"""

import http.client
import secrets
import tempfile
import threading
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

import roe
from roe.errors import AuthenticationError, HolderError, TooManyAttemptsError

TOTAL = "60/hour"  # lower than the default, because this service has few users


class HolderServer(ThreadingHTTPServer):
    """The key holder's machine. It answers one client, until the alarm cuts that client off."""

    def __init__(self, newest_key_file, *previous_key_files):
        super().__init__(("127.0.0.1", 0), HolderRequest)
        self.token = secrets.token_hex()
        self.is_cut_off = False
        self.holder = roe.split.KeyHolder(
            roe.Key.load(newest_key_file),
            previous=[roe.Key.load(path) for path in previous_key_files],
            total=TOTAL,
            on_limit=self.on_limit,
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def on_limit(self, error):
        """One locked user is routine. Attempts on everyone at once are an alarm."""
        if error.scope == "total":
            self.is_cut_off = True
            print(f"  ALARM at the holder: over {TOTAL}. The service's token no longer works.")

    def server_close(self):
        """Stop listening."""
        self.shutdown()
        super().server_close()


class HolderRequest(BaseHTTPRequestHandler):
    """Passes the body of a POST to the holder."""

    def do_POST(self):
        """Reply with the holder's answer, or with an error status."""
        message = self.rfile.read(int(self.headers["Content-Length"]))
        has_token = secrets.compare_digest(self.headers.get("Token", ""), self.server.token)
        if self.server.is_cut_off or not has_token:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            reply = self.server.holder.answer(message)
        except HolderError as error:
            print(f"  The holder refused a message: {error}")
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        """Keep no log: with the database, it would show who logged in when."""


def connect(address, token):
    """Return `ask`: the function that takes the service's messages to the holder."""

    def ask(message):
        with closing(http.client.HTTPConnection(*address, timeout=30)) as connection:
            connection.request("POST", "/", message, {"Token": token})
            response = connection.getresponse()
            if response.status != HTTPStatus.OK:
                raise ConnectionError(f"HTTP {response.status}")
            return response.read()

    return ask


class Service:
    """The machine that hears the users. It has a key, the templates, and access to the holder."""

    def __init__(self, key, ask, point, templates):
        self.key = key
        self.ask = ask
        self.point = point
        self.templates = templates  # bytes by name, as in a database

    def context(self, name):
        """Name the user, the encoder and the number of the enrolment."""
        return name, self.point.encoder, 1

    def enroll(self, name, embedding):
        """Store a user's template."""
        template = roe.split.enroll(embedding, self.key, self.ask, context=self.context(name))
        self.templates[name] = template.to_bytes()

    def verify(self, name, probe):
        """Return whether the probe is that user's voice."""
        stored = self.templates[name]
        return roe.split.verify(
            stored, probe, self.key, self.ask, threshold=self.point, context=self.context(name)
        )

    def rotate(self, new_key):
        """Move every template to both new keys. If this is interrupted, run it again."""
        for name, stored in self.templates.items():
            moved = roe.split.rekey(
                stored, self.key, self.ask, context=self.context(name), new_key=new_key
            )
            self.templates[name] = moved.to_bytes()
        self.key = new_key


def log_everyone_in(service, voices):
    """Verify each user's last recording."""
    accepted = sum(service.verify(name, voice[-1]) for name, voice in voices.items())
    print(f"  {accepted} of {len(voices)} users are accepted.")


def lock_out(service, name, strangers):
    """Try strangers' voices on one user until the holder refuses."""
    for number, probe in enumerate(strangers, start=1):
        try:
            accepted = service.verify(name, probe)
        except TooManyAttemptsError as error:
            print(f"  Attempt {number}: locked for {round(error.retry_after / 60)} minutes.")
            return
        print(f"  Attempt {number}: {'accepted' if accepted else 'rejected'}.")


def question_the_holder(thief, probes):
    """Ask about every user in turn. stolen_service.py measures what such answers give away."""
    answers = 0
    for probe in probes:
        for name in thief.templates:
            try:
                thief.verify(name, probe)
                answers += 1
            except TooManyAttemptsError:
                continue
            except HolderError as error:
                print(f"  The thief got {answers} answers of one bit each. Then: {error}")
                return


def recover(service, keys):
    """Cut the thief's access, rotate both keys, and destroy the old ones."""
    roe.Key.generate().save(keys / "holder-2.key")
    roe.Key.generate().save(keys / "service-2.key")
    with HolderServer(keys / "holder-2.key", keys / "holder-1.key") as server:
        service.ask = connect(server.server_address, server.token)
        print("  1. The rebuilt service has a new token, which the thief lacks.")
        service.rotate(roe.Key.load(keys / "service-2.key"))
        print("  2. Both keys are rotated. The old templates are overwritten.")

    # Check against the key files that will remain, and not against what is in memory.
    holder_key_id = roe.split.KeyHolder(roe.Key.load(keys / "holder-2.key")).key_id
    service_key = roe.Key.load(keys / "service-2.key")
    for name, stored in service.templates.items():
        template = roe.split.SplitTemplate(stored)
        has_service_key = template.is_under(service_key, context=service.context(name))
        if template.holder_key_id != holder_key_id or not has_service_key:
            raise SystemExit(f"{name} is still under an old key. Run the rotation again.")
    (keys / "holder-1.key").unlink()
    (keys / "service-1.key").unlink()
    print("  3. Every template is under the new keys, and the old keys are destroyed.")


def main(keys):
    """Tell the story, with the key files in the folder `keys`."""
    data = roe.datasets.builtin("campp")
    names = np.unique(data.speakers)[:16].tolist()
    voices = {name: data.embeddings[data.speakers == name] for name in names}
    others = data[~np.isin(data.speakers, names)]
    point = roe.calibrate(others, roe.split.Masked())
    roe.Key.generate().save(keys / "holder-1.key")
    roe.Key.generate().save(keys / "service-1.key")

    with HolderServer(keys / "holder-1.key") as server:
        print("Enrolment")
        ask = connect(server.server_address, server.token)
        service = Service(roe.Key.load(keys / "service-1.key"), ask, point, {})
        for name, voice in voices.items():
            service.enroll(name, voice[0])
        log_everyone_in(service, voices)

        print("Repeated failures on one user, who has logged in once this hour")
        lock_out(service, names[0], others.embeddings)

        print("Theft of the service's key, templates and token")
        thief = Service(service.key, service.ask, point, dict(service.templates))
        question_the_holder(thief, others.embeddings)

    print("Recovery")
    recover(service, keys)
    with HolderServer(keys / "holder-2.key") as server:
        service.ask = connect(server.server_address, server.token)
        log_everyone_in(service, voices)

        print("Later, the thief reaches the holder again")
        thief.ask = service.ask
        try:
            thief.verify(names[0], others.embeddings[0])
        except AuthenticationError:
            print("  The stolen templates are useless: the holder's key for them is gone.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
