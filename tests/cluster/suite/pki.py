"""Certificates that last a day, made with openssl."""

from dataclasses import dataclass
from pathlib import Path

from .process import Word, run, scratch_dir


@dataclass(frozen=True)
class Pair:
    cert: Path
    key: Path


def authority(name: str) -> Pair:
    return _request(name, "-addext", "keyUsage=keyCertSign")


def issue(ca: Pair, name: str) -> Pair:
    """For a user, or a server, of this name."""
    extensions = ["basicConstraints=CA:FALSE", "extendedKeyUsage=clientAuth,serverAuth", f"subjectAltName=DNS:{name}"]
    return _request(
        name, "-CA", ca.cert, "-CAkey", ca.key, *(word for text in extensions for word in ("-addext", text))
    )


def _request(name: str, *flags: Word) -> Pair:
    folder = scratch_dir()
    pair = Pair(folder / "tls.crt", folder / "tls.key")
    key: list[Word] = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pair.key]
    run("openssl", "req", "-x509", "-days", "1", "-subj", f"/CN={name}", "-out", pair.cert, *key, *flags)
    return pair
