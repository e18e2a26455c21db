"""The file of a saved model: netCDF, followed by a digest of its bytes."""

import hashlib
import io
from pathlib import Path

import xarray as xr

import bayesmlp
from bayesmlp.outputs import HDF5, FilePath, replacing

FORMAT_VERSION = 5
_FIRST_WITH_DIGEST = 3
_MARK = b"\nbayesmlp sha256 "  # netCDF's readers ignore what follows their own content
_DIGEST_BYTES = 32


def write_tree(path: FilePath, tree: xr.DataTree) -> None:
    """Write a file that only its owner can read."""
    tree.attrs |= {"bayesmlp_format": FORMAT_VERSION, "bayesmlp_version": bayesmlp.__version__}
    # In memory first: on a full disk, HDF5's own writing would crash Python.
    content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path, private=True) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.write(_MARK + hashlib.sha256(content).digest())


def read_tree(path: FilePath) -> xr.DataTree:
    """The whole file, unless it is foreign, damaged or of a newer format."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no saved model {path}.")
    try:
        content = file.read_bytes()  # HDF5 itself would refuse a file that another program has open
    except OSError as error:
        raise ValueError(
            f"{path} cannot be read ({error.strerror}). It may be locked by another program."
        ) from None
    foreign = ValueError(f"{path} is not a bayesmlp model. `save` and `bayesmlp fit` write them.")
    damaged = ValueError(f"{path} is truncated or damaged. Copy or save it again.")
    if sealed := content.endswith(_MARK, 0, -_DIGEST_BYTES):
        content, digest = content[: -len(_MARK) - _DIGEST_BYTES], content[-_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            raise damaged
    if not HDF5.startswith(content[: len(HDF5)]):
        raise foreign
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="sort") as tree:
            version = tree.attrs.get("bayesmlp_format")
            if version in range(1, FORMAT_VERSION + 1 if sealed else _FIRST_WITH_DIGEST):
                return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError):
        raise damaged from None
    if version is None:
        raise foreign
    if version <= FORMAT_VERSION:
        raise damaged
    raise ValueError(
        f"{path} has format {version}, from a newer bayesmlp; this one reads formats up to "
        f"{FORMAT_VERSION}. Upgrade bayesmlp."
    )
