"""Getting a file of weights from the Hugging Face hub's cache or, failing that, from the hub."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from roe.errors import ModelError

WRONG_FILE = "Delete it, and the file that it links to, and try again."


def download(repository: str, file: str, revision: str, loader: str) -> Path:
    """Return a file's path in the cache. `loader` names the class that also takes a path."""
    import huggingface_hub as hub

    url = f"{repository}/{file}"
    try:
        url = hub.hf_hub_url(repository, file, revision=revision)
        if isinstance(cached := hub.try_to_load_from_cache(repository, file, None, revision), str):
            return Path(cached)
        with _without_telemetry():
            _check_reachable("HEAD", url)
            return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the client's errors differ by version and by HTTP library
        raise ModelError(
            f"Cannot get the weights from the hub ({_cause(error)}). Download {url} "
            f"by other means, and pass its path: roe.{loader}.from_pretrained('{file}')."
        ) from error


def files_in(repository: str, suffix: str) -> list[str]:
    """Return a repository's files with a suffix: those in the cache or, if none are, the hub's."""
    import huggingface_hub as hub

    with _without_telemetry():
        with suppress(OSError, ValueError):
            # Asking for no file finds the folder, whichever of the files have been downloaded.
            folder = Path(
                hub.snapshot_download(repository, local_files_only=True, ignore_patterns="*")
            )
            if cached := sorted(folder.rglob(f"*{suffix}")):
                return [path.relative_to(folder).as_posix() for path in cached]
        try:
            hub.utils.validate_repo_id(repository)  # type: ignore[attr-defined]
            _check_reachable("GET", f"{hub.constants.ENDPOINT}/api/models/{repository}/tree/main")
            return [
                name for name in hub.HfApi().list_repo_files(repository) if name.endswith(suffix)
            ]
        except Exception as error:  # as above
            raise ModelError(
                f"{repository} is not a file here, and the hub does not list it "
                f"({_cause(error)}). Pass the path of an {suffix} file."
            ) from error


def _check_reachable(method: Literal["GET", "HEAD"], url: str) -> None:
    """Fail early if the hub is unreachable: its client would wait for minutes, or for ever."""
    import huggingface_hub as hub
    from huggingface_hub.utils import http_backoff  # type: ignore[attr-defined]

    with suppress(hub.errors.HfHubHTTPError):
        http_backoff(method, url, max_retries=2, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Keep the client from reporting what is installed, and from asking what to report."""
    from huggingface_hub import constants

    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def _cause(error: BaseException) -> str:
    """Return the HTTP status behind an error or, if there is none, the error's kind."""
    link: BaseException | None = error
    while link is not None:
        if status := getattr(getattr(link, "response", None), "status_code", None):
            return f"HTTP status {status}"
        link = link.__cause__
    return type(error).__name__
