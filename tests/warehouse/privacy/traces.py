"""Looks for text in all that a warehouse holds."""

import json
import subprocess
from glob import glob
from pathlib import Path

from sqlalchemy import make_url


def everything(url):
    """The bytes of a SQLite file with those beside it, or a dump of PostgreSQL."""
    url = make_url(url)
    if url.get_backend_name() == "sqlite":
        return b"".join(Path(file).read_bytes() for file in glob(f"{url.database}*") if "-shm" not in file)
    dump = max(glob("/usr/lib/postgresql/*/bin/pg_dump"), default="pg_dump")
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    return subprocess.run([dump, address], check=True, capture_output=True).stdout


def traces(url, *sought):
    """Those of some texts that are still anywhere in a warehouse."""
    found = everything(url)
    spellings = {text: (text, text.casefold(), json.dumps(text)[1:-1]) for text in sought}
    return [text for text, forms in spellings.items() if any(form.encode() in found for form in forms)]
