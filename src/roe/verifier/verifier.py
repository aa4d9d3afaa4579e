"""The class that chains embedding, `enroll`, `verify` and `rekey` over stored users."""

from __future__ import annotations

import dataclasses
import math
import reprlib
import secrets
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_path, some, whole
from roe._work import with_progress
from roe.calibration.adaptation import Adaptation
from roe.calibration.operating_point import OperatingPoint, scheme_of
from roe.encoders.protocol import Encoder, as_encoder
from roe.errors import (
    InvalidKeyError,
    LockedError,
    ParameterError,
    TemplateError,
    TwoVoicesError,
    UnknownUserError,
)
from roe.keys import Key, as_key
from roe.templates.verification import Decision, threshold_for
from roe.verifier.binding import TEST_CODES, Binding
from roe.verifier.database import Database
from roe.verifier.embedding import Embedder
from roe.verifier.tables import Tables, User, UserStatus
from roe.verifier.voices import USERS_TRIED, warn_of_look_alikes


class Verifier:
    """A speaker verification system: it enrols users, stores their templates and decides attempts.

    Up to ``point.n_enroll`` recordings are averaged into each protected template, and a user's
    score is the mean over their templates. An attempt is accepted if that score reaches the point's
    threshold, so no decision depends on any other user.

    Every change is one transaction. Threads may share a verifier, and processes its file.
    ``name in users``, ``len(users)`` and ``list(users)`` tell who is enrolled, and ``users[name]``
    gives a `UserStatus`.

    Parameters
    ----------
    key : Key
        The service's secret. Save it apart from the file: without it, nobody can log in.
    point : OperatingPoint
        From ``calibrate(data).adapt(sample)``. It sets the scheme and the threshold.
    encoder : Encoder, optional
        The encoder that the point was calibrated for. Without it, "recordings" are embeddings.
    path : str or path, optional
        An SQLite file, which is created if it is new: on POSIX systems, for its owner alone. It is
        refused if it was made with another key, encoder or scheme. By default the users are kept
        in memory.
    max_failures : int or None
        After this many failures in a row, a user is locked until `unlock`, whatever limit the file
        is opened with later. None locks nobody new.

    Examples
    --------
    >>> data = roe.datasets.builtin("campp")
    >>> point = roe.calibrate(data[80:], n_enroll=3).adapt(data[:80])  # ten people like the users
    >>> users = roe.Verifier(roe.Key.from_seed(0), point)
    >>> users.enroll("alice", data.embeddings[:3])
    >>> users.verify("alice", data.embeddings[7]), users.verify("alice", data.embeddings[8])
    (Decision(accepted=True), Decision(accepted=False))
    """

    def __init__(
        self,
        key: Key,
        point: OperatingPoint,
        encoder: Encoder | None = None,
        path: PathLike | None = None,
        max_failures: int | None = 10,
    ) -> None:
        voice_limit = _adaptation_of(point).voice_limit
        self._point = point
        self._embedder = Embedder(encoder, point.dim, voice_limit)
        self._max_failures = (
            math.inf if max_failures is None else whole(max_failures, "max_failures", 1)
        )
        file = None if path in (None, ":memory:") else as_path(path)
        self._binding = Binding(
            place=str(file or "memory"),
            file_id=secrets.token_bytes(16).hex(),
            key=as_key(key),
            encoder=_encoder_id(point, encoder),
            dim=point.dim,
            scheme=scheme_of(point),
            behaviour=point.behaviour,
            n_enroll=point.n_enroll,
        )
        self._threshold()  # refuses a scheme that has changed, before a file is made for it
        self._database = Database(file)
        with self._database.transaction(write=True) as tables:
            self._open(tables)

    def enroll(
        self, name: str, recordings: Any, sample_rate: float | None = None, *, replace: bool = False
    ) -> None:
        """Enrol a user.

        Parameters
        ----------
        name : str
            Compared exactly, and stored in the clear.
        recordings : recording, or list of them
            Anything that an encoder's ``embed`` takes. Without an encoder, embeddings of shape
            (dim,) or (n, dim). They are averaged in groups of up to ``point.n_enroll``.
        sample_rate : float, optional
            Needed for samples, as in ``embed``.
        replace : bool
            Whether to enrol an existing user again. That revokes their templates and unlocks them.

        Raises
        ------
        TwoVoicesError
            If the recordings seem to hold two people. A recording is searched for a second voice
            if it has 4 s of speech or more.

        Warns
        -----
        UserWarning
            If so many other users would accept this voice that the sample given to `adapt` cannot
            have been like them. The user is enrolled all the same. This is for the operator alone.
        """
        name = _as_name(name)
        x, _ = self._embedder.enrolment(recordings, sample_rate)
        with self._tables(write=False) as tables:
            binding = self._binding
            others = tables.latest_users(USERS_TRIED, besides=name)
        scores = _scores(binding, others, x[0])
        user = User(name, secrets.token_bytes(16).hex().upper(), {})
        with self._tables(write=True) as tables:
            self._binding.check(tables)
            is_enrolled = tables.user(name) is not None
            if is_enrolled and not replace:
                raise ParameterError(
                    f"{reprlib.repr(name)} is enrolled already. Use add for more recordings, or "
                    "pass replace=True to revoke the old ones."
                )
            if is_enrolled:
                tables.remove_user(name)
                tables.rewrite()
            tables.add_user(user)
            self._store(tables, user, x)
        warn_of_look_alikes(scores.values(), self._point)

    def add(
        self, name: str, recordings: Any, sample_rate: float | None = None, *, force: bool = False
    ) -> None:
        """Add recordings to a user, which makes rejections rarer.

        They are stored only if `verify` would accept every one. The call counts as one attempt.

        Parameters
        ----------
        name, recordings, sample_rate
            As in `enroll`.
        force : bool
            For an operator who has checked in another way who is speaking. The recordings are not
            compared with the user's templates, and no attempt is counted. A lock stays.

        Raises
        ------
        TwoVoicesError
            As in `enroll`, and if `verify` would reject a recording.
        UnknownUserError, LockedError, TemplateError
            As in `verify`.
        """
        x, labels = self._embedder.enrolment(recordings, sample_rate)
        with self._database.reserved():
            checked = None
            if not force:
                checked, decisions = self._attempt(name, x)
                if not all(decisions):
                    rejected = labels[[one.accepted for one in decisions].index(False)]
                    raise TwoVoicesError(
                        f"{rejected} does not sound like the voice enrolled as "
                        f"{reprlib.repr(name)}, so nothing was added. If you have checked in "
                        "another way who is speaking, pass force=True."
                    )
            with self._tables(write=True) as tables:
                self._binding.check(tables)
                user = _enrolled(tables, name)
                if checked and checked.enrolment != user.enrolment:
                    raise ParameterError(f"{reprlib.repr(name)} was enrolled anew. Call add again.")
                self._store(tables, user, x)

    def verify(self, name: str, recording: Any, sample_rate: float | None = None) -> Decision:
        """Decide whether a recording is a user's voice.

        The attempt counts as a failure before it is scored, and until it is accepted. A recording
        that cannot be embedded, such as silence, raises an error and does not count.

        Parameters
        ----------
        name, recording, sample_rate
            As in `enroll`, but one recording.

        Returns
        -------
        Decision

        Raises
        ------
        UnknownUserError, LockedError
            If nobody has the name, or the user is locked.
        TemplateError
            If the user's templates are damaged. Enrol them again.
        """
        probe = self._embedder.probe(recording, sample_rate)
        _, (decision,) = self._attempt(name, probe[None])
        return decision

    def find(
        self, recording: Any, sample_rate: float | None = None, *, progress: bool = True
    ) -> list[str]:
        """Return the users for whom `verify` would accept a recording, the best match first.

        A stranger matches someone about as often as the false match rate times the number of
        users: with 0.1 % and 100 users, one time in ten. And this counts no attempt, so it locks
        nobody. Do not use it to log people in. Locked and damaged users are never returned.

        Parameters
        ----------
        recording, sample_rate
            As in `verify`.
        progress : bool
            Whether to show a progress bar, once the work has taken a few seconds.
        """
        probe = self._embedder.probe(recording, sample_rate)
        threshold = self._threshold()
        with self._tables(write=False) as tables:
            binding = self._binding
            users = tables.unlocked_users(self._max_failures)
        scores = _scores(binding, with_progress(users, "Searching", progress), probe)
        accepted = [name for name in scores if scores[name] >= threshold]
        return sorted(accepted, key=scores.__getitem__, reverse=True)

    def remove(self, name: str) -> None:
        """Remove a user. The whole file is written again, so that no byte of theirs is left.

        Parameters
        ----------
        name : str
            An enrolled user.
        """
        with self._tables(write=True) as tables:
            tables.remove_user(_enrolled(tables, name).name)
            tables.rewrite()

    def unlock(self, name: str) -> None:
        """Forget a user's failures.

        Parameters
        ----------
        name : str
            An enrolled user.
        """
        with self._tables(write=True) as tables:
            tables.clear_failures(_enrolled(tables, name))

    def rekey(self, new_key: Key, *, progress: bool = True) -> None:
        """Move every template to another key. No score or decision changes.

        Save the new key first, and keep the old one until this returns: if the process is killed,
        the whole file is under one of the two. Other processes must then open the file again.
        Destroy old copies of the file, which the old key still opens.

        Parameters
        ----------
        new_key : Key
            The key to open the file with from now on.
        progress : bool
            Whether to show a progress bar, once the work has taken a few seconds.
        """
        damaged = set()
        with self._database.reserved():
            if as_key(new_key) == self._binding.key:
                raise InvalidKeyError(
                    "The new key is the one in use, so nothing would be revoked. Pass a key from "
                    "roe.Key.generate()."
                )
            moved = dataclasses.replace(self._binding, key=new_key)
            with self._tables(write=True) as tables:
                self._binding.check(tables)
                for user in with_progress(tables.users(), "Changing the key", progress):
                    for row, old in user.templates.items():
                        try:
                            new = self._binding.rekey(user, old, new_key)
                        except TemplateError:
                            damaged.add(user.name)
                        else:
                            tables.replace_template(row, new)
                tables.set_settings(moved.settings() | moved.test_codes())
                tables.rewrite()
            self._binding = moved
        if damaged:
            warnings.warn(
                "Damaged templates cannot be moved, and are still under the old key. Remove these "
                f"users, or enrol them again:{some(sorted(damaged))}",
                stacklevel=2,
            )

    def backup(self, path: PathLike) -> None:
        """Write a consistent copy of the users, even while other processes change them.

        To restore them, copy the backup to the verifier's path, and open it with the same key. On
        POSIX systems, only the backup's owner can read it. A backup keeps the users who are removed
        later, so destroy old backups.

        Parameters
        ----------
        path : str or path
            An earlier file of this name is replaced once the copy is whole, unless it is another
            verifier's backup and has users whom this one lacks.
        """
        self._database.backup(as_path(path))

    def close(self) -> None:
        """Close the verifier, as leaving a ``with`` block does. A file already has every change."""
        self._database.close()

    def __getitem__(self, name: str) -> UserStatus:
        with self._tables(write=False) as tables:
            return tables.status(_enrolled(tables, name), self._max_failures)

    def __contains__(self, name: object) -> bool:
        with self._tables(write=False) as tables:
            return _is_name(name) and tables.user(_as_name(name)) is not None

    def __len__(self) -> int:
        with self._tables(write=False) as tables:
            return tables.count()

    def __iter__(self) -> Iterator[str]:
        with self._tables(write=False) as tables:
            return iter(tables.names())

    def __enter__(self) -> Verifier:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Verifier({self._binding.scheme!r}, in {self._database})"

    def _open(self, tables: Tables) -> None:
        """Make the tables, or check them and bring them up to date."""
        if tables.is_blank():
            self._database.make_private()
            tables.create(self._binding.settings())
        tables.check()
        self._binding = dataclasses.replace(self._binding, file_id=tables.setting("id") or "")
        self._binding.check(tables)
        tables.migrate()
        if self._binding.behaviour and tables.setting(TEST_CODES) is None:
            tables.set_settings(self._binding.settings() | self._binding.test_codes())
        self._binding.check_recordings(tables.most_recordings())
        tables.lock(self._max_failures)

    @contextmanager
    def _tables(self, *, write: bool) -> Iterator[Tables]:
        """Begin a transaction, unless the file's key or the scheme's attributes have changed."""
        with self._database.transaction(write=write) as tables:
            self._binding.check_key(tables)
            yield tables

    def _threshold(self) -> float:
        """Return the threshold on scores, unless a custom scheme has changed since calibration."""
        binding = self._binding
        return threshold_for(self._point, binding.scheme, binding.dim, 1, ("-", binding.encoder))

    def _attempt(self, name: str, probes: Array) -> tuple[User, list[Decision]]:
        """Count a failure, decide each probe, and forget the failures if all are accepted."""
        threshold = self._threshold()
        # Other threads wait. Otherwise an owner's concurrent attempts could add up to a lock.
        with self._database.reserved():
            with self._tables(write=True) as tables:
                user = _enrolled(tables, name)
                number = tables.count_attempt(user, self._max_failures)
            if number is None:
                failures = self[name].failures
                raise LockedError(
                    f"{reprlib.repr(name)} is locked after {failures} failures in a row. Check who "
                    "they are in another way, and call unlock."
                )
            scores = [self._binding.score(user, probe) for probe in probes]
            decisions = [Decision(score, score >= threshold) for score in scores]
            if all(decisions):
                # The key is not checked again: a rekey meanwhile must not undo the success.
                with self._database.transaction(write=True) as tables:
                    tables.clear_failures(user, until=number)
        return user, decisions

    def _store(self, tables: Tables, user: User, x: Array) -> None:
        for group in np.array_split(x, math.ceil(len(x) / self._point.n_enroll)):
            tables.add_template(user, self._binding.enroll(user, group), len(group))


def _scores(binding: Binding, users: Iterable[User], probe: Array) -> dict[str, float]:
    """Return a probe's score against each user whose templates can be used."""
    scores = {}
    for user in users:
        with suppress(TemplateError):
            scores[user.name] = binding.score(user, probe)
    return scores


def _adaptation_of(point: object) -> Adaptation:
    """Return a point's adaptation, or show how to get a point that has one."""
    if not isinstance(point, OperatingPoint):
        raise ParameterError(
            "A verifier needs the whole OperatingPoint from roe.calibrate(data).adapt(sample), "
            f"not a {type(point).__name__}."
        )
    if point.adaptation is None:
        age = "" if point.reference else "This point is from before roe 0.5.0. Calibrate again. "
        raise ParameterError(
            f"{age}A verifier needs a point that is adapted to its users, because strangers sound "
            "more alike on some channels than on others. Embed about ten people who are recorded "
            "as your users will be, and pass point.adapt(sample). If you calibrated on such "
            "recordings, they are the sample."
        )
    return point.adaptation


def _is_name(name: object) -> bool:
    """Tell whether this is text that SQLite can store, which a lone surrogate is not."""
    return isinstance(name, str) and name != "" and name.encode(errors="ignore").decode() == name


def _as_name(name: object) -> str:
    if not _is_name(name):
        shown = ascii(name[:40]) if isinstance(name, str) else type(name).__name__
        raise ParameterError(f"A user's name is valid text that is not empty, not {shown}.")
    return str.__str__(name)


def _enrolled(tables: Tables, name: object) -> User:
    if (user := tables.user(_as_name(name))) is None:
        raise UnknownUserError(f"Nobody is enrolled as {reprlib.repr(name)}.")
    return user


def _encoder_id(point: OperatingPoint, encoder: Encoder | None) -> str:
    """Return the encoder's id, or "" if nothing names one. Refuse any but the point's encoder."""
    if encoder is None:
        return point.encoder or ""
    encoder = as_encoder(encoder)
    if point.encoder not in (None, encoder.id) or point.dim != encoder.dim:
        raise ParameterError(
            f"The point was calibrated for {point.encoder or 'an unnamed encoder'} ({point.dim} "
            f"dimensions), and this encoder is {encoder.id} ({encoder.dim} dimensions). Calibrate "
            "on embeddings from this encoder."
        )
    return str(encoder.id)
