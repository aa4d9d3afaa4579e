"""Getting a file of weights from the Hugging Face hub, or from its cache."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from roe.errors import ModelError

TIMEOUT = 8  # seconds for the hub to answer
WRONG_FILE = "Delete it, and the file that it links to, and try again."


def download(repository: str, file: str, revision: str, loader: str) -> Path:
    """Return a file's path in the cache. `loader` names the class that also takes a path."""
    import huggingface_hub as hub

    fetch = partial(hub.hf_hub_download, repository, file, revision=revision)
    url = hub.hf_hub_url(repository, file, revision=revision)
    try:
        try:
            return Path(fetch(local_files_only=True))
        except FileNotFoundError:
            hub.get_hf_file_metadata(url, timeout=TIMEOUT)  # fails at once, where fetch would retry
            return Path(fetch())
    except Exception as error:  # the client's errors differ by version and by HTTP library
        raise ModelError(
            f"Cannot get the weights from the hub ({type(error).__name__}). Download {url} "
            f"by other means, and pass its path: roe.{loader}.from_pretrained('{file}')."
        ) from error


def files_in(repository: str, suffix: str) -> list[str]:
    """Return a repository's files with a suffix or, if the hub does not answer, the cache's."""
    import huggingface_hub as hub

    try:
        return [name for name in hub.list_repo_files(repository) if name.endswith(suffix)]
    except Exception as error:  # as above
        try:
            folder = Path(hub.snapshot_download(repository, local_files_only=True))
        except (OSError, ValueError):
            raise ModelError(
                f"{repository} is not a file here, and the hub does not list it "
                f"({type(error).__name__}). Pass the path of an {suffix} file."
            ) from error
        return [path.relative_to(folder).as_posix() for path in folder.rglob(f"*{suffix}")]
