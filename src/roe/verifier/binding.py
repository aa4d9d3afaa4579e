"""The binding of a verifier's file to its key, its encoder and its scheme."""

from __future__ import annotations

import json
import math
import reprlib
from dataclasses import asdict, dataclass

from roe._checks import Array, described
from roe.errors import DataError, InvalidKeyError, ParameterError, TemplateError
from roe.keys import Key
from roe.schemes import Scheme
from roe.schemes.behaviour import Behaviour, SyntheticPairs
from roe.schemes.description import Description
from roe.schemes.identity import Identity
from roe.templates import Template, enroll, rekey, verify
from roe.templates.format import Context
from roe.verifier.tables import Tables, User

TEST_CODES = "test codes"
SAME_CLASS = "the same class of scheme, with different weights, secrets or code"


@dataclass(frozen=True)
class Binding:
    """Makes and opens the templates of one file. `encoder` is "" if nothing names one."""

    place: str  # the file's name, for messages
    file_id: str
    key: Key
    encoder: str
    dim: int
    scheme: Scheme
    behaviour: Behaviour | None
    n_enroll: int

    def settings(self) -> dict[str, str]:
        """Return the settings to store. They reveal neither the key nor a scheme's secret."""
        return {
            "id": self.file_id,
            "key check": self._check("verifier/key"),
            "encoder": self.encoder,
            "dim": str(self.dim),
            "scheme": Description(self.scheme).stored.decode(),
            "scheme check": self._scheme_check(),
            "behaviour": json.dumps(self.behaviour and asdict(self.behaviour)),
        }

    def test_codes(self) -> dict[str, str]:
        """Return a custom scheme's extra setting: stored codes whose scores must not change."""
        if self.behaviour is None:
            return {}
        return {TEST_CODES: json.dumps(self._test_pairs(self.behaviour).record())}

    def check_key(self, tables: Tables) -> None:
        """Refuse a file that is under another key, or a scheme whose attributes have changed."""
        if tables.setting("key check") != self._check("verifier/key"):
            raise InvalidKeyError(
                f"The users in {self.place} are under another key. Open the verifier with the key "
                "that made the file, or with that of its last rekey."
            )
        if tables.setting("scheme check") != self._scheme_check():
            other = self._identity(tables).difference(self.scheme, self.dim)
            raise self._other_scheme(other or SAME_CLASS)

    def check(self, tables: Tables) -> None:
        """Refuse a file that was made with another key, encoder or scheme."""
        own = self.settings()
        stored = {name: tables.setting(name) for name in own}
        if missing := sorted(name for name in own if stored[name] is None):
            raise DataError(f"{self.place} is damaged: it lacks {missing}. Restore a backup.")
        self.check_key(tables)
        if (stored["encoder"], stored["dim"]) != (own["encoder"], own["dim"]):
            then, now = (
                f"{one['encoder'] or 'an unnamed encoder'} ({one['dim']} dimensions)"
                for one in (stored, own)
            )
            raise ParameterError(
                f"The users in {self.place} were enrolled with the encoder {then}, not {now}. Use "
                "that encoder and a point for it, or enrol everyone again in a new file."
            )
        if other := self._difference(tables):
            raise self._other_scheme(other)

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

    def _difference(self, tables: Tables) -> str | None:
        """Describe the file's scheme, if the scheme in use gives different scores."""
        try:
            record = json.loads(tables.setting("behaviour") or "")
            behaviour = record and Behaviour.from_record(record)
            codes = json.loads(tables.setting(TEST_CODES) or "null")  # format 1 has none
            if other := self._identity(tables, behaviour).difference(self.scheme, self.dim):
                return other
            fits = not (behaviour and codes) or self._test_pairs(behaviour).fit(codes)
            return None if fits else SAME_CLASS
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise DataError(
                f"The scheme cannot be checked against {self.place}: {described(error)}. Either "
                "its code has changed, or the file is damaged."
            ) from error

    def _test_pairs(self, behaviour: Behaviour) -> SyntheticPairs:
        key = self.key.derive("verifier/test codes", self.file_id)
        return SyntheticPairs(behaviour, self.scheme, key, self.dim)

    def _identity(self, tables: Tables, behaviour: Behaviour | None = None) -> Identity:
        return Identity((tables.setting("scheme") or "").encode(), behaviour=behaviour)

    def _other_scheme(self, difference: str) -> ParameterError:
        return ParameterError(
            f"The users in {self.place} were enrolled for {difference}. Use the file's scheme as "
            "it was, and a point for it."
        )

    def _scheme_check(self) -> str:
        return self._check("verifier/scheme", Description(self.scheme).authenticated[0])

    def _context(self, user: User) -> Context:
        return user.name, self.encoder, self.file_id, user.enrolment

    def _check(self, purpose: str, *labels: bytes) -> str:
        return self.key.derive(purpose, self.file_id, *labels).to_bytes().hex()
