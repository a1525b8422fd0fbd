"""Give a new file or directory the permissions of the one that it replaces."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

STAGING_MODE = 0o777 if sys.platform == "win32" else 0o700
"""On Windows, mode 0o700 (which `tempfile` uses) sets an owner-only ACL that files inherit and keep after a rename."""


def copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and ACL of `source`, if it exists, and of its entries to their namesakes."""
    if not source.exists() or source.is_dir() != destination.is_dir():
        return
    if destination.is_dir():
        for entry in destination.iterdir():
            copy_permissions(source / entry.name, entry)
    with suppress(OSError):  # FAT and some network file systems store no permissions.
        _copy_access_control(source, destination)


if sys.platform == "win32":
    import ctypes

    _DACL_SECURITY_INFORMATION = 4
    _MAX_DESCRIPTOR_SIZE = 1 << 17
    """In bytes; an ACL has at most 64 KiB."""

    def _copy_access_control(source: Path, destination: Path) -> None:
        advapi32, descriptor = ctypes.windll.advapi32, ctypes.create_string_buffer(_MAX_DESCRIPTOR_SIZE)
        required_size = ctypes.byref(ctypes.c_ulong())
        if advapi32.GetFileSecurityW(
            str(source), _DACL_SECURITY_INFORMATION, descriptor, len(descriptor), required_size
        ):
            advapi32.SetFileSecurityW(str(destination), _DACL_SECURITY_INFORMATION, descriptor)

else:

    def _copy_access_control(source: Path, destination: Path) -> None:
        status = source.stat()
        for user_id, group_id in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # Changing the group needs membership, and changing the owner needs root.
                os.chown(destination, user_id, group_id)
        shutil.copystat(source, destination)  # Includes extended attributes, which hold the ACL on Linux.
        os.utime(destination)
        if destination.stat().st_gid != status.st_gid:  # The group's access must not pass to another group.
            destination.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
