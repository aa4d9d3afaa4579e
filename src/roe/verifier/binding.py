"""The binding of a verifier's file to its key, its encoder and its scheme."""

from __future__ import annotations

import json
import math
import reprlib
from dataclasses import asdict, dataclass

from roe._checks import Array
from roe.errors import DataError, InvalidKeyError, ParameterError, TemplateError
from roe.keys import Key
from roe.schemes import Scheme
from roe.schemes.checks import Behaviour
from roe.schemes.description import Description
from roe.templates import Template, enroll, rekey, verify
from roe.templates.format import Context
from roe.verifier.database import User


@dataclass(frozen=True)
class Binding:
    """Makes and opens the templates of one file. `encoder` is "" if nothing names one."""

    file_id: str
    key: Key
    encoder: str
    dim: int
    scheme: Scheme
    behaviour: Behaviour | None
    n_enroll: int

    def settings(self) -> dict[str, str]:
        """Return the settings to store. They reveal neither the key nor a scheme's secret."""
        description = Description(self.scheme)
        return {
            "id": self.file_id,
            "key check": self._check("verifier/key"),
            "encoder": self.encoder,
            "dim": str(self.dim),
            "scheme": description.stored.decode(),
            "scheme check": self._check("verifier/scheme", description.authenticated[0]),
            "behaviour": json.dumps(self.behaviour and asdict(self.behaviour)),
        }

    def check_key(self, stored: dict[str, str], place: object) -> None:
        """Refuse a file that is under another key."""
        if stored.get("key check") != self._check("verifier/key"):
            raise InvalidKeyError(
                f"The users in {place} are under another key. Open the verifier with the key that "
                "made the file, or with that of its last rekey."
            )

    def check(self, stored: dict[str, str], place: object) -> None:
        """Refuse a file that was made with another key, encoder or scheme."""
        own = self.settings()
        if missing := sorted(own.keys() - stored.keys()):
            raise DataError(f"{place} is damaged: its settings lack {missing}. Restore a backup.")
        self.check_key(stored, place)
        if (stored["encoder"], stored["dim"]) != (own["encoder"], own["dim"]):
            then, now = (
                f"{one['encoder'] or 'an unnamed encoder'} ({one['dim']} dimensions)"
                for one in (stored, own)
            )
            raise ParameterError(
                f"The users in {place} were enrolled with the encoder {then}, not {now}. Use that "
                "encoder and a point for it, or enrol everyone again in a new file."
            )
        if stored["scheme check"] != own["scheme check"] or not self._behaves_as(stored, place):
            alike = "the same class, with different weights, secrets or code"
            now = alike if stored["scheme"] == own["scheme"] else own["scheme"]
            raise ParameterError(
                f"The users in {place} were enrolled with the scheme {stored['scheme']}, and the "
                f"point is for {now}. Calibrate for the scheme of the file."
            )

    def check_recordings(self, count: int) -> None:
        """Refuse a template that averages more recordings than the threshold allows for."""
        if count > self.n_enroll:
            raise ParameterError(
                f"The point is for n_enroll={self.n_enroll}, and a stored template averages "
                f"{count} recordings, which raises impostors' scores. Calibrate with "
                f"n_enroll={count}."
            )

    def enroll(self, user: User, embeddings: Array) -> bytes:
        """Return a new template for a group of embeddings."""
        return enroll(embeddings, self.key, self.scheme, context=self._context(user)).to_bytes()

    def rekey(self, user: User, data: bytes, new_key: Key) -> bytes:
        """Return a template under another key."""
        template = Template(data, self.scheme)
        return rekey(template, self.key, new_key, context=self._context(user)).to_bytes()

    def score(self, user: User, probe: Array) -> float:
        """Return the mean of a probe's scores against a user's templates."""
        context = self._context(user)
        try:
            if not user.templates:
                raise TemplateError("The templates are missing.")
            templates = [Template(data, self.scheme) for data in user.templates.values()]
            scores = [
                verify(one, probe, self.key, threshold=0, context=context).score
                for one in templates
            ]
        except TemplateError as error:
            raise type(error)(
                f"The stored templates of {reprlib.repr(user.name)} are damaged, or were replaced "
                "from outside. Enrol this user again, with replace=True."
            ) from error
        self.check_recordings(max(one.n_enroll or 1 for one in templates))
        return math.fsum(scores) / len(scores)

    def _behaves_as(self, stored: dict[str, str], place: object) -> bool:
        try:
            record = json.loads(stored["behaviour"])
            behaviour = record and Behaviour.from_record(record)
        except (ValueError, TypeError, LookupError) as error:
            raise DataError(f"The settings in {place} are damaged. Restore a backup.") from error
        return not behaviour or behaviour.fits(self.scheme, self.dim)

    def _context(self, user: User) -> Context:
        return user.name, self.encoder, self.file_id, user.enrolment

    def _check(self, purpose: str, *labels: bytes) -> str:
        return self.key.derive(purpose, self.file_id, *labels).to_bytes().hex()
